//! Takes a request through the log, the faults, the CSRF check and authentication to its handler.

use std::time::Instant;

use axum::Router;
use axum::extract::Request;
use axum::http::Version;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::json;

use super::http::{Call, Reply};
use super::state::{LoggedRequest, Shared, State};
use super::tokens::{Token, name_of};
use super::{
    Generation, Switch, cluster_api, clusters, dashboard, ext_tokens, local_api, login,
    object_sync, oidc_provider, principals, saml, schemas, settings, v3_tokens,
};

pub(super) fn router(state: Shared) -> Router {
    Router::new().fallback(move |request: Request| {
        let state = state.clone();
        async move { serve(&state, &Call::read(request).await).await.0 }
    })
}

async fn serve(shared: &Shared, call: &Call) -> Reply {
    let fault = {
        let mut state = shared.lock();
        state.requests.push(LoggedRequest {
            method: call.method().to_owned(),
            path: call.target().to_owned(),
            token: call.bearer().map(|bearer| name_of(&bearer).to_owned()),
            arrived: Instant::now(),
            is_http2: call.head.version == Version::HTTP_2,
        });
        state.take_fault(call)
    };
    let handle = async {
        object_sync::read_for(shared, call).await;
        let segments = call.segments();
        let reply = match segments[..] {
            ["api" | "apis", ..] => local_api::serve(shared, call, &segments).await,
            ["k8s", "clusters", "local", "api" | "apis", ..] => {
                local_api::serve(shared, call, &segments[3..]).await
            }
            ["k8s", "clusters", id, ..] => cluster_api::proxy(shared, call, id).await,
            ["verify-auth"] => dashboard::verify(shared, call).await,
            _ => route(&mut shared.lock(), call),
        };
        object_sync::write(shared).await;
        reply
    };
    let reply = match fault {
        Some(fault) => fault.apply(call, handle).await,
        None => handle.await,
    };
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&shared.lock().now());
    reply.with_header("date", &date.expect("a printable date"))
}

fn route(state: &mut State, call: &Call) -> Reply {
    let segments = call.segments();
    match (call.method(), &segments[..]) {
        (_, ["v3-public", ..]) if state.is_on(Switch::NoV3Public) => Reply::no_route(),
        (_, ["v1-public" | "v1", ..]) if !state.since(Generation::V2_13) => Reply::no_route(),
        (_, ["v3" | "v3-public", ..]) if fails_csrf_check(call) => {
            Reply::api_error(422, "InvalidCSRFToken", "Invalid CSRF token")
        }

        ("GET", ["ping"]) => Reply::text(200, "pong"),
        ("GET", ["cacerts"]) => {
            let mut pem = state.setting(settings::CACERTS).to_owned();
            if !pem.is_empty() && !pem.ends_with('\n') {
                pem.push('\n');
            }
            Reply::new(200, "text/plain", pem)
        }
        ("GET", ["v3", "settings", "cacerts"]) => settings::get(state, settings::CACERTS),
        ("GET", ["rancherversion"]) => {
            let version = state.generation.version();
            let body = json!({"Version": version, "GitCommit": "0a1b2c3", "RancherPrime": "false"});
            Reply::untyped(200, body.to_string())
        }

        ("GET", ["v3-public", "authProviders"]) => login::list_v3(state),
        ("GET", ["v1-public", "authproviders"]) => login::list_v1(state),
        ("POST", ["v3-public", collection, id]) if call.is_action("login") => {
            login::log_in_v3(state, call, collection, id)
        }
        ("POST", ["v1-public", "login"]) => login::log_in_v1(state, call),
        (_, ["v3-public", "authTokens", id]) => saml::result_v3(state, call, id),
        (_, ["v1-public", "authtokens", id]) => saml::result_v1(state, call, id),
        ("GET", ["dashboard", "auth", "login"]) => match call.query("requestId") {
            Some(request_id) => saml::finish_login(state, call, request_id),
            None => dashboard::login_page(state, call),
        },
        ("GET", ["dashboard", "auth", "setup"]) => dashboard::setup_page(state, call),
        (_, ["oidc", rest @ ..]) => oidc_provider::route(state, call, rest),
        ("GET", [] | ["dashboard", ..]) => Reply::html(200, "Rancher"),

        (_, ["v3" | "v1" | "ext", ..]) => {
            match state.authenticate(call).or_else(|| oidc_provider::authenticate(state, call)) {
                Some(caller) => route_authenticated(state, call, &caller)
                    .with_header("x-api-cattle-auth", "true"),
                None if segments[0] == "ext" => ext_tokens::forbidden(
                    "User \"system:cattle:error\" cannot list resource \"tokens\" in API group \
                     \"ext.cattle.io\" at the cluster scope",
                ),
                None => Reply::must_authenticate().with_header("x-api-cattle-auth", "false"),
            }
        }
        _ => Reply::no_route(),
    }
}

fn route_authenticated(state: &mut State, call: &Call, caller: &Token) -> Reply {
    let segments = call.segments();
    match (call.method(), &segments[..]) {
        ("POST", path)
            if state.dashboard.forces_single_logout
                && (call.is_action("logout") || path == ["v1", "logout"]) =>
        {
            Reply::api_error(500, "ServerError", "single logout is forced")
        }
        (_, ["v3", "tokens", rest @ ..]) => v3_tokens::route(state, call, caller, rest),
        ("POST", ["v1", "logout"]) => v3_tokens::log_out(state, caller),
        (_, ["ext", "apis", "ext.cattle.io", "v1", "tokens", rest @ ..]) => {
            ext_tokens::route(state, call, caller, rest)
        }
        ("GET", ["v3"]) => schemas::api_root(state),
        ("GET", ["v3", "principals"]) => principals::list(state, &caller.user),
        ("GET", ["v3", "users"]) => principals::own_user(state, &caller.user),
        ("GET", ["v3", "schemas"]) => schemas::list(state),
        ("GET", ["v3", "settings", "k8s-version"]) => schemas::kubernetes_version(),
        ("GET", ["v3", "settings"]) => settings::list(state, call),
        ("GET", ["v3", "settings", name]) => settings::get(state, name),
        ("PUT", ["v3", "settings", name]) => settings::refuse_update(state, name),
        ("GET", ["v3", "clusters"]) => clusters::list(state, call, caller),
        (_, ["v3", "clusters" | "cluster", id]) => clusters::one(state, call, caller, id),
        (_, ["v3", ..]) => Reply::api_error(404, "NotFound", "failed to find schema"),
        _ => Reply::no_route(),
    }
}

fn fails_csrf_check(call: &Call) -> bool {
    let agent = call.header("user-agent").unwrap_or_default().to_lowercase();
    let echoed = call.cookie("CSRF").is_some_and(|value| call.header("x-api-csrf") == Some(value));
    agent.contains("mozilla") && call.method() != "GET" && !echoed
}
