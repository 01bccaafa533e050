//! The two ways into a cluster: Rancher's proxy, and the authorized cluster endpoint.

use axum::Router;
use axum::extract::Request;
use serde_json::json;

use super::backend::GROUPS;
use super::clusters::forbidden;
use super::http::{Call, Reply};
use super::state::{Shared, State};
use super::tokens::{Token, name_of};
use super::{Cluster, Generation, User, ext_tokens};

/// `/k8s/clusters/<id>/...`
pub(super) async fn proxy(shared: &Shared, call: &Call, id: &str) -> Reply {
    let target = call.target().strip_prefix(&format!("/k8s/clusters/{id}")).unwrap_or("/");
    let (caller, cluster) = {
        let mut state = shared.lock();
        let Some(caller) = state.authenticate(call) else {
            return refusal(&state, call, id, target).with_header("x-api-cattle-auth", "false");
        };
        (caller, state.clusters.get(id).map(|entry| entry.cluster.clone()))
    };
    let reply = match cluster.filter(|cluster| cluster.admits(&caller.user)) {
        None => Reply::proxy_error(403, "Forbidden", &forbidden(id, &caller.user.id)),
        Some(cluster) => match call.segments()[2..] {
            // Rancher itself runs in `local`, so even a token scoped to it reaches this API.
            ["local", "apis", "ext.cattle.io", "v1", "tokens", ref rest @ ..] => {
                local_ext_tokens(shared, &cluster, call, target, &caller, rest).await
            }
            _ => answer(&cluster, call, target, &caller.user).await,
        },
    };
    reply.with_header("x-api-cattle-auth", "true")
}

/// If the double runs in a real API server, that server holds the ext tokens and applies RBAC.
async fn local_ext_tokens(
    shared: &Shared,
    cluster: &Cluster,
    call: &Call,
    target: &str,
    caller: &Token,
    path: &[&str],
) -> Reply {
    let store = {
        let mut state = shared.lock();
        let is_forwarded = call.method() != "POST" && ext_tokens::outage(&state).is_none();
        match state.object_store.clone().filter(|_| is_forwarded) {
            Some(store) => store,
            None => return ext_tokens::route(&mut state, call, caller, path),
        }
    };
    let (user_id, mut target) = (caller.user.id.clone(), target.to_owned());
    let review = tokio::task::spawn_blocking(move || store.is_administrator(&user_id));
    if !review.await.expect("ask the lab") && path.is_empty() {
        // Rancher lists only their own ext tokens for everyone else.
        target.push(if target.contains('?') { '&' } else { '?' });
        target.extend(["labelSelector=cattle.io/user-id=", &caller.user.id]);
    }
    answer(cluster, call, &target, &caller.user).await
}

/// The authorized endpoint of one cluster.
pub(super) fn endpoint_router(shared: Shared, id: String) -> Router {
    Router::new().fallback(move |request: Request| {
        let (shared, id) = (shared.clone(), id.clone());
        async move {
            let call = Call::read(request).await;
            let admitted = {
                let state = shared.lock();
                let user = copied_token(&state, &call, &id).map(|token| token.user.clone());
                user.zip(state.clusters.get(&id).map(|entry| entry.cluster.clone()))
            };
            match admitted {
                Some((user, cluster)) => answer(&cluster, &call, call.target(), &user).await.0,
                None => unauthorized().0,
            }
        }
    })
}

/// The caller's token, if the cluster's lagging copy of it is good.
fn copied_token<'a>(state: &'a State, call: &Call, cluster_id: &str) -> Option<&'a Token> {
    let bearer = call.bearer()?;
    let name = name_of(&bearer);
    let token = state.tokens.get(name).or_else(|| state.deleted_tokens.get(name))?;
    let copied_up_to = state.now() - state.ace_delay;
    let accepted = token.matches(&bearer)
        && token.cluster.as_deref() == Some(cluster_id)
        && (!token.ext || state.since(Generation::V2_13))
        && token.issued <= copied_up_to
        && token.revoked.is_none_or(|revoked| revoked > copied_up_to)
        && !token.is_expired(state.now())
        && !state.deactivated.contains(&token.user.id);
    accepted.then_some(token)
}

fn refusal(state: &State, call: &Call, id: &str, target: &str) -> Reply {
    if id == "local" && target.starts_with("/api") {
        call.bearer().map_or_else(|| Reply::text(401, "Unauthorized\n"), |_| unauthorized())
    } else if state.generation == Generation::V2_8 {
        Reply::must_authenticate()
    } else {
        Reply::proxy_error(403, "Forbidden", &forbidden(id, "system:unauthenticated"))
    }
}

fn unauthorized() -> Reply {
    Reply::kubernetes_error(401, "Unauthorized", "Unauthorized")
}

async fn answer(cluster: &Cluster, call: &Call, target: &str, user: &User) -> Reply {
    if let Some(backend) = &cluster.backend {
        return backend.forward(call, target, user).await;
    }
    let path = target.split_once('?').map_or(target, |(path, _query)| path);
    match (call.method(), path.trim_end_matches('/')) {
        ("GET", "/version") => {
            Reply::json(200, &json!({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}))
        }
        ("GET", "/api") => Reply::json(200, &json!({"kind": "APIVersions", "versions": ["v1"]})),
        ("GET", "/apis") => {
            Reply::json(200, &json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": []}))
        }
        ("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews") => {
            let review = json!({
                "apiVersion": "authentication.k8s.io/v1",
                "kind": "SelfSubjectReview",
                "metadata": {},
                "status": {"userInfo": {"username": user.id, "groups": GROUPS}},
            });
            Reply::json(201, &review)
        }
        _ => {
            let message = "the server could not find the requested resource";
            Reply::kubernetes_error(404, "NotFound", message)
        }
    }
}
