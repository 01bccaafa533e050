//! Azure AD logins. kubecred gets an ID token from Azure as a public OAuth client, and Rancher
//! exchanges that for a Rancher token.

use std::net::{Ipv4Addr, SocketAddr};

use clap::ValueEnum;
use kubecred_api::http::{ConnectionConfig, Trust};
use kubecred_api::oauth::{AuthorizationRequest, CallbackListener, OAuthClient, https_url};
use kubecred_api::rancher::{Provider, RancherClient, Token};
use kubecred_protocol::{Error, ErrorKind, Invocation, Result};

use crate::browser_login::BrowserLogin;
use crate::rancher::flags::AuthFlow;
use crate::{LoginContext, network_config};

// Rancher's CLI reads the same two variables.
const FLOW_VARIABLE: &str = "CATTLE_OAUTH_AUTH_FLOW";
const PORT_VARIABLE: &str = "CATTLE_OAUTH_CALLBACK_PORT";
const DEFAULT_SCOPE: &str = "openid profile email";

pub async fn log_in(
    rancher: &RancherClient,
    provider: &Provider,
    flow_flag: Option<AuthFlow>,
    context: &LoginContext<'_>,
) -> Result<Token> {
    let flow = flow_flag.map_or_else(|| flow_from_variable(context.invocation), Ok)?;
    let (server, connection) = (&rancher.server, &rancher.connection);
    let missing_settings = || {
        Error::permanent(format!("{server} does not say where to log in to Azure AD"))
            .hint("that needs Rancher 2.8.6 or later; log in with an API key and --token-stdin")
    };
    let endpoint = |url: Option<&str>| url.and_then(https_url).ok_or_else(missing_settings);
    let settings = provider.azure_settings().ok_or_else(missing_settings)?;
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
    let other_flow_hint = match flow {
        AuthFlow::DeviceCode => "if your tenant blocks device codes, add --auth-flow authcode",
        AuthFlow::AuthCode => "if the browser is on another machine, add --auth-flow devicecode",
    };
    let browser = BrowserLogin {
        client: &client,
        prompter: context.prompter,
        server_name: &format!("{server} with Azure AD"),
        opens_browser: true,
        timeout: context.prompter.timeout(),
        timeout_hint: &format!("run `kubecred login {server}` again; {other_flow_hint}"),
    };
    let tokens = match flow {
        AuthFlow::DeviceCode => {
            let endpoint = endpoint(settings.device_auth_url.as_deref())?;
            browser.with_device_code(&endpoint, &parameters, false).await
        }
        AuthFlow::AuthCode => {
            let listener = listen_for_redirect(context.invocation).await?;
            let request = AuthorizationRequest {
                endpoint: &endpoint(settings.auth_url.as_deref())?,
                redirect_uri: &format!("http://localhost:{}", listener.port()),
                uses_pkce: true,
                parameters: &parameters,
            };
            browser.with_callback(&request, listener).await
        }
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
    rancher.log_in_with_id_token(provider, &id_token).await
}

fn flow_from_variable(invocation: &Invocation) -> Result<AuthFlow> {
    let Some(name) = invocation.variable(FLOW_VARIABLE) else { return Ok(AuthFlow::DeviceCode) };
    let name = name.trim().to_lowercase();
    AuthFlow::from_str(&name, false).map_err(|_| {
        Error::permanent(format!("{FLOW_VARIABLE} is `{name}`"))
            .hint("set it to devicecode or authcode")
    })
}

async fn listen_for_redirect(invocation: &Invocation) -> Result<CallbackListener> {
    // Azure accepts any port on localhost, so by default the system picks a free one.
    let port = invocation.variable(PORT_VARIABLE).map_or("0", str::trim);
    let port: u16 = port.parse().map_err(|_| {
        Error::permanent(format!("{PORT_VARIABLE} is `{port}`"))
            .hint("set it to a port number, or unset it to use any free port")
    })?;
    let listener = CallbackListener::bind(&[SocketAddr::from((Ipv4Addr::LOCALHOST, port))]).await;
    listener.map_err(|error| error.hint(format!("free that port, or change {PORT_VARIABLE}")))
}
