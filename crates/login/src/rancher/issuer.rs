//! The `issuer` flow: the person approves a client of Rancher's own OIDC provider in their usual
//! browser, and kubecred creates the login's token with the access token.
//!
//! The dashboard session behind that access token is the person's own, so it is left alone.

use kubecred_api::oauth::{Issuer, random_string};
use kubecred_api::rancher::RancherClient;
use kubecred_protocol::{Details, Error, ErrorKind, Login, Result, Secret};
use kubecred_sources::oidc::{DEFAULT_CALLBACK_PORTS, client_secret};
use kubecred_sources::rancher::ProviderFlags;

use super::api::oidc_provider::{OidcProviderState, oidc_provider_state};
use super::callback_port;
use super::session::{create_first_token, login_after_browser_flow};
use crate::LoginContext;
use crate::client_secret::prompt_for_client_secret;
use crate::oauth::{AuthorizationRequest, BrowserLogin};

/// The key of the client's id in a login's details.
const CLIENT_DETAIL: &str = "client";
const OTHER_FLOWS: &str = "use `--auth-flow window` or `--auth-flow paste`";

pub async fn log_in(
    rancher: &RancherClient,
    flags: &ProviderFlags,
    mut details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    let client_id = flags.oidc_client_id.as_ref().or(context.defaults.details.get(CLIENT_DETAIL));
    let client_id = client_id.ok_or_else(|| {
        Error::permanent("--auth-flow issuer needs the id of an OIDC client")
            .hint("add --oidc-client-id ID, with the id that your Rancher administrator gave you")
    })?;
    let access_token = get_access_token(rancher, client_id, flags, context).await?;
    let token =
        create_first_token(&rancher.with_access_token(access_token), context.revocations).await;
    let token = token.map_err(|error| match error.kind {
        ErrorKind::LoginEnded => Error::permanent(format!(
            "{} refused its own OIDC access token, as Rancher 2.14.0 to 2.15.0 always do once \
             the `token-hashing` feature is on",
            rancher.server
        ))
        .hint(format!("{OTHER_FLOWS}; both work with token hashing")),
        _ => error,
    })?;
    details.insert(CLIENT_DETAIL.into(), client_id.clone());
    login_after_browser_flow(rancher, token, details, context).await
}

async fn get_access_token(
    rancher: &RancherClient,
    client_id: &str,
    flags: &ProviderFlags,
    context: &LoginContext<'_>,
) -> Result<Secret> {
    let LoginContext { http, invocation, prompter, .. } = *context;
    let (server, issuer_url) = (&rancher.server, issuer_url(rancher).await?);
    let issuer = Issuer::discover(http, &issuer_url, rancher.connection.clone()).await?;
    // Rancher has no clients without a secret.
    let secret = client_secret(flags.oidc_client_secret.clone(), invocation)?;
    let secret = secret.map_or_else(|| prompt_for_client_secret(client_id, prompter), Ok)?;
    let client = issuer.client(http, client_id, Some(secret));

    let listener = callback_port::listen(invocation, &DEFAULT_CALLBACK_PORTS).await?;
    let (redirect, nonce) = (format!("http://localhost:{}", listener.port()), random_string());
    let request = AuthorizationRequest {
        endpoint: issuer.authorization_url.as_ref().ok_or_else(|| {
            Error::permanent(format!("{issuer_url} has no https `authorization_endpoint`"))
        })?,
        redirect_uri: &redirect,
        uses_pkce: true,
        parameters: &[("scope", "openid"), ("nonce", &nonce)],
    };
    // Rancher checks the client and the redirect after the login, and tells only the browser.
    let if_unknown = format!(
        "the page says `OIDC client \"{client_id}\" not found`, give the client's \
         `status.clientID`, not its name"
    );
    let if_unregistered = format!(
        "the page says `redirect_uri is not registered`, ask a Rancher administrator to add \
         {redirect} to the client's redirectURIs"
    );
    prompter.show(&format!("If {if_unknown}."));
    prompter.show(&format!("If {if_unregistered}."));
    let browser = BrowserLogin {
        client: &client,
        prompter,
        server_name: server.as_str(),
        opens_browser: true,
        timeout: prompter.timeout(),
        timeout_hint: &format!(
            "run `kubecred login {server}` again; if {if_unknown}; if {if_unregistered}"
        ),
    };
    let tokens = browser.with_callback(&request, listener).await?;
    issuer.verify_id_token(&client, &tokens, Some(&nonce), None).await?;
    tokens.access_token.ok_or_else(|| {
        Error::permanent(format!("{issuer_url} gave no access token")).hint(OTHER_FLOWS)
    })
}

/// Fails with the reason if this server's OIDC provider cannot be used for a login.
async fn issuer_url(rancher: &RancherClient) -> Result<String> {
    let server = &rancher.server;
    let (message, remedy) = match oidc_provider_state(rancher).await? {
        OidcProviderState::Ready(url) => return Ok(url),
        OidcProviderState::TooOld(version) => {
            let message =
                format!("--auth-flow issuer needs Rancher 2.14 or later; {server} runs {version}");
            return Err(Error::permanent(message).hint(OTHER_FLOWS));
        }
        OidcProviderState::Disabled => {
            (format!("the `oidc-provider` feature is off on {server}"), "turn it on")
        }
        OidcProviderState::NoClients => {
            (format!("{server} has no OIDC clients"), "create an OIDCClient for kubecred")
        }
    };
    let hint = format!("ask a Rancher administrator to {remedy}, or {OTHER_FLOWS}");
    Err(Error::permanent(message).hint(hint))
}
