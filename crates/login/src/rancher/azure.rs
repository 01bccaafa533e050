//! Azure AD logins. kubecred gets an ID token from Azure as a public OAuth client, and Rancher
//! exchanges that for a Rancher token.

use clap::ValueEnum;
use kubecred_api::http::{ConnectionConfig, Trust};
use kubecred_api::oauth::{OAuthClient, https_url};
use kubecred_api::rancher::{Provider, RancherClient, Token};
use kubecred_protocol::{Error, ErrorKind, Result, Secret};
use kubecred_sources::network_config;
use kubecred_sources::rancher::AuthFlow;
use serde::Deserialize;
use serde_json::json;

use super::callback_port;
use super::flow_choice::last_flow;
use crate::LoginContext;
use crate::oauth::{AuthorizationRequest, BrowserLogin};

/// Rancher's CLI reads the same variable.
const FLOW_VARIABLE: &str = "CATTLE_OAUTH_AUTH_FLOW";
const DEFAULT_SCOPE: &str = "openid profile email";

/// The OAuth client with which to log in to Azure AD. Rancher lists it from 2.8.6.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AzureSettings {
    client_id: String,
    token_url: String,
    auth_url: Option<String>,
    device_auth_url: Option<String>,
    scopes: Option<Vec<String>>,
}

/// Returns the token, and the flow that was used.
pub async fn log_in(
    rancher: &RancherClient,
    provider: &Provider,
    flow_flag: Option<AuthFlow>,
    context: &LoginContext<'_>,
) -> Result<(Token, AuthFlow)> {
    let uses_authcode = chooses_authcode(flow_flag, context)?;
    let (server, connection) = (&rancher.server, &rancher.connection);
    let missing_settings = || {
        Error::permanent(format!("{server} does not say where to log in to Azure AD"))
            .hint("that needs Rancher 2.8.6 or later; use --auth-flow window or paste")
    };
    let endpoint = |url: Option<&str>| url.and_then(https_url).ok_or_else(missing_settings);
    let settings =
        AzureSettings::deserialize(&provider.settings).map_err(|_| missing_settings())?;
    let client = OAuthClient {
        http: context.http.clone(),
        id: settings.client_id,
        secret: None,
        secret_in_form: false,
        token_url: endpoint(Some(&settings.token_url))?,
        // A cluster's `proxy-url` is for Rancher, not for Azure.
        connection: ConnectionConfig::new(Trust::System, network_config(context.invocation)),
        // A company's TLS proxy may use Rancher's CA for Azure too. --skip-verify never applies.
        fallback_trust: Some(connection.trust.clone())
            .filter(|it| matches!(it, Trust::CaCertificates(_))),
    };
    let scope = settings.scopes.unwrap_or_default().join(" ");
    let parameters = [("scope", if scope.is_empty() { DEFAULT_SCOPE } else { &scope })];
    let (flow, other_flow_hint) = if uses_authcode {
        (AuthFlow::AuthCode, "if the browser is on another machine, add --auth-flow devicecode")
    } else {
        let hint = "if your tenant blocks device codes, add --auth-flow authcode or window";
        (AuthFlow::DeviceCode, hint)
    };
    let browser = BrowserLogin {
        client: &client,
        prompter: context.prompter,
        server_name: &format!("{server} with Azure AD"),
        opens_browser: true,
        timeout: context.prompter.timeout(),
        timeout_hint: &format!("run `kubecred login {server}` again; {other_flow_hint}"),
    };
    let tokens = if uses_authcode {
        // Azure accepts any port on localhost, so by default the system picks a free one.
        let listener = callback_port::listen(context.invocation, &[0]).await?;
        let request = AuthorizationRequest {
            endpoint: &endpoint(settings.auth_url.as_deref())?,
            redirect_uri: &format!("http://localhost:{}", listener.port()),
            uses_pkce: true,
            parameters: &parameters,
        };
        browser.with_callback(&request, listener).await
    } else {
        let endpoint = endpoint(settings.device_auth_url.as_deref())?;
        browser.with_device_code(&endpoint, &parameters, false).await
    };
    let tokens = tokens.map_err(|error| match error.kind {
        ErrorKind::UnknownCa => {
            error.hint("add that CA to the system's, or name it in SSL_CERT_FILE")
        }
        _ => error,
    })?;
    let id_token = tokens.id_token.ok_or_else(|| {
        Error::permanent("Azure AD gave no ID token").hint("ask a Rancher administrator")
    })?;
    Ok((log_in_with_id_token(rancher, provider, &id_token).await?, flow))
}

/// Logs in with an ID token from Azure AD.
async fn log_in_with_id_token(
    client: &RancherClient,
    provider: &Provider,
    id_token: &Secret,
) -> Result<Token> {
    let body = json!({"id_token": id_token});
    client.log_in(provider, body, id_token).await.map_err(|error| match error.kind {
        ErrorKind::PasswordRejected => Error::permanent(error.message)
            .hint("use an account of the tenant that this Rancher is set up for"),
        _ => error,
    })
}

/// Whether `--auth-flow`, the variable or the last login, in that order, chooses `authcode`.
fn chooses_authcode(flag: Option<AuthFlow>, context: &LoginContext<'_>) -> Result<bool> {
    if let Some(flow @ (AuthFlow::DeviceCode | AuthFlow::AuthCode)) = flag {
        return Ok(flow == AuthFlow::AuthCode);
    }
    let Some(name) = context.invocation.variable(FLOW_VARIABLE) else {
        let last = last_flow(&context.defaults.details, None);
        return Ok(flag.or(last) == Some(AuthFlow::AuthCode));
    };
    let name = name.trim().to_lowercase();
    match AuthFlow::from_str(&name, false) {
        Ok(flow @ (AuthFlow::DeviceCode | AuthFlow::AuthCode)) => Ok(flow == AuthFlow::AuthCode),
        _ => Err(Error::permanent(format!("{FLOW_VARIABLE} is `{name}`"))
            .hint("set it to devicecode or authcode")),
    }
}
