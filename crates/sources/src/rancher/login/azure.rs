//! Azure AD logins: an ID token from Azure, as a public client, which Rancher takes as proof.

use std::net::{Ipv4Addr, SocketAddr};

use kubecred_protocol::{Kind, Problem, variables};
use serde_json::{Value, json};

use super::providers::Provider;
use crate::Person;
use crate::http::{Route, Trust};
use crate::oauth::{Authorization, Callback, Client, Visit, secure_url};
use crate::rancher::api::Api;
use crate::rancher::arguments::Wanted;
use crate::rancher::tokens::Token;

enum Flow {
    DeviceCode,
    /// With the callback's port. Azure takes any port on localhost, so 0 will do.
    AuthCode(u16),
}

pub async fn log_in(
    api: &Api,
    provider: &Provider,
    wanted: &Wanted,
    person: &dyn Person,
) -> Result<Token, Problem> {
    let (flow, entry) = (Flow::of(wanted)?, &provider.entry);
    let unlisted = || {
        Problem::lasting(format!("{} does not say where to log in to Azure AD", api.server))
            .hint("that needs Rancher 2.8.6 or later; log in with an API key and --token-stdin")
    };
    let endpoint = |name: &str| secure_url(&entry[name]).ok_or_else(unlisted);
    let client = Client {
        id: entry["clientId"].as_str().ok_or_else(unlisted)?.to_owned(),
        secret: None,
        secret_in_form: false,
        token_url: endpoint("tokenUrl")?,
        route: Route::new(Trust::System, api.route.network.clone()),
        // A company's CA may stand before Azure too, but --skip-verify is about Rancher alone.
        other_trust: Some(api.route.trust.clone()).filter(|it| matches!(it, Trust::Authorities(_))),
    };
    let listed = entry["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let scope = listed.collect::<Vec<_>>().join(" ");
    let parameters = [("scope", if scope.is_empty() { "openid profile email" } else { &scope })];
    let advice = format!(
        "run `kubecred login {}` again; {}",
        api.server,
        match flow {
            Flow::DeviceCode => "if your tenant blocks device codes, add --auth-flow authcode",
            Flow::AuthCode(_) => "if the browser is on another machine, add --auth-flow devicecode",
        }
    );
    let place = format!("{} with Azure AD", api.server);
    let patience = person.patience();
    let visit = Visit { person, place: &place, opens_browser: true, patience, advice: &advice };
    let grant = match flow {
        Flow::DeviceCode => {
            client.by_device_code(&endpoint("deviceAuthUrl")?, &parameters, &visit).await
        }
        Flow::AuthCode(port) => {
            let callback = Callback::listen(&[SocketAddr::from((Ipv4Addr::LOCALHOST, port))]).await;
            let callback = callback
                .map_err(|it| it.hint("free that port, or change CATTLE_OAUTH_CALLBACK_PORT"))?;
            let request = Authorization {
                endpoint: &endpoint("authUrl")?,
                redirect: &format!("http://localhost:{}", callback.port()),
                uses_pkce: true,
                parameters: &parameters,
            };
            client.by_callback(&request, callback, &visit).await
        }
    };
    let grant = grant.map_err(|problem| match problem.kind {
        Kind::UnknownAuthority => {
            problem.hint("add that CA to the system's, or name it in SSL_CERT_FILE")
        }
        _ => problem,
    })?;
    let proof = grant.id_token.ok_or_else(|| {
        Problem::lasting("Azure AD gave no ID token").hint("ask a Rancher administrator")
    })?;
    let token = api.log_in(provider, json!({"id_token": proof.expose()}), &proof).await;
    token.map_err(|problem| match problem.kind {
        Kind::PasswordRejected => Problem::lasting(problem.message)
            .hint("use an account of the tenant that this Rancher is set up for"),
        _ => problem,
    })
}

impl Flow {
    fn of(wanted: &Wanted) -> Result<Self, Problem> {
        let variable = |name| wanted.call.variable(name).map(str::trim);
        let named = wanted.entrance.auth_flow.as_deref().or(variable(variables::RANCHER_AUTH_FLOW));
        match named.map(str::to_lowercase).as_deref() {
            None | Some("devicecode") => Ok(Self::DeviceCode),
            Some("authcode") => {
                let port = variable(variables::RANCHER_CALLBACK_PORT).unwrap_or("0");
                port.parse().map(Self::AuthCode).map_err(|_| {
                    Problem::lasting(format!("CATTLE_OAUTH_CALLBACK_PORT is `{port}`"))
                        .hint("set it to a port number, or unset it to use any free port")
                })
            }
            Some(other) => Err(Problem::lasting(format!("CATTLE_OAUTH_AUTH_FLOW is `{other}`"))
                .hint("set it to devicecode or authcode")),
        }
    }
}
