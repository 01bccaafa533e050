//! Logging a user in to an OIDC issuer, with a browser.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use kubecred_api::http::Trust;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_api::oauth::{Issuer, TokenResponse, random_string};
use kubecred_protocol::{Details, Error, Login, Result, Secret};
use kubecred_sources::oidc::{
    BrowserFlags, DEFAULT_CALLBACK_PORTS, GrantType, OidcParams, PkceMethod, StoredOidcLogin,
    lease_from_tokens, no_access_token_error,
};
use kubecred_sources::{to_json, token_id};
use url::Url;

use crate::client_secret::prompt_for_client_secret;
use crate::oauth::{AuthorizationRequest, BrowserLogin, CallbackListener};
use crate::{LoginContext, Prompter};

/// The redirect URI that makes an issuer display the authorization code.
const OUT_OF_BAND: &str = "urn:ietf:wg:oauth:2.0:oob";
/// A login must finish before the daemon releases its login lock, after half an hour.
const MAX_TIMEOUT: Duration = Duration::from_mins(25);
const NO_REFRESH_TOKEN_NOTE: &str = "the issuer gave no refresh token, so this login cannot be \
    renewed; most give one for --oidc-extra-scope=offline_access";

pub async fn log_in(params: &OidcParams, context: &LoginContext<'_>) -> Result<Login> {
    let LoginContext { http, defaults, prompter, .. } = *context;
    // The last login's CA is reused, but --insecure-skip-tls-verify must be repeated.
    let last_trust = defaults.trust.clone().map(Trust::from).filter(|it| *it != Trust::Unverified);
    let mut issuer = params.discover(http, last_trust.unwrap_or(Trust::System)).await?;
    let client = issuer.client(http, &params.client_id, client_secret_or_prompt(params, prompter)?);
    let timeout = params.flags.browser.authentication_timeout_sec.map(Duration::from_secs);
    let browser = BrowserLogin {
        client: &client,
        prompter,
        server_name: params.issuer_name(),
        opens_browser: !params.flags.browser.skip_open_browser,
        timeout: timeout.unwrap_or(prompter.timeout()).min(MAX_TIMEOUT),
        timeout_hint: "try again; if the browser is on another machine, add \
                       --grant-type=device-code or --grant-type=authcode-keyboard",
    };
    let (tokens, nonce) = if params.flags.grant_type == GrantType::DeviceCode {
        (device_code_flow(params, &issuer, browser).await?, None)
    } else {
        let nonce = random_string();
        (authorization_code_flow(params, &issuer, browser, &nonce).await?, Some(nonce))
    };
    let id_token = issuer.verify_id_token(&client, &tokens, nonce.as_deref(), None).await?;
    issuer.secret_in_form = tokens.secret_in_form;
    // A secret that the caller supplied comes again with each call.
    let typed_secret = client.secret.filter(|_| params.client_secret.is_none());
    new_login(params, issuer, typed_secret, &tokens, &id_token)
}

fn client_secret_or_prompt(params: &OidcParams, prompter: &dyn Prompter) -> Result<Option<Secret>> {
    if params.client_secret.is_some() || !params.flags.ask_client_secret {
        return Ok(params.client_secret.clone());
    }
    prompt_for_client_secret(&params.client_id, prompter).map(Some)
}

async fn device_code_flow(
    params: &OidcParams,
    issuer: &Issuer,
    mut browser: BrowserLogin<'_>,
) -> Result<TokenResponse> {
    let endpoint = issuer.device_url.as_ref().ok_or_else(|| unsupported(params, "device-code"))?;
    browser.timeout_hint = "try again, and open the address that is shown";
    let scope = params.scope(true);
    let parameters = params.request_parameters(&[("scope", &scope)]);
    browser.with_device_code(endpoint, &parameters, uses_pkce(params)).await
}

fn uses_pkce(params: &OidcParams) -> bool {
    let flags = &params.flags.browser;
    flags.oidc_use_pkce || flags.oidc_pkce_method != Some(PkceMethod::No)
}

async fn authorization_code_flow(
    params: &OidcParams,
    issuer: &Issuer,
    browser: BrowserLogin<'_>,
    nonce: &str,
) -> Result<TokenResponse> {
    let (flags, scope) = (&params.flags.browser, params.scope(true));
    // OIDC ignores offline_access without prompt=consent. Entra ID does not need it, and
    // sending it locks users out of a tenant where only administrators may consent.
    let needs_consent = params.extra_scopes.contains("offline_access") && !issuer.is_entra_id;
    let endpoint = issuer.authorization_url.as_ref();
    let keyboard_redirect = flags.oidc_redirect_url_authcode_keyboard.as_deref();
    let mut request = AuthorizationRequest {
        endpoint: endpoint.ok_or_else(|| unsupported(params, "authcode"))?,
        redirect_uri: keyboard_redirect.unwrap_or(OUT_OF_BAND),
        uses_pkce: uses_pkce(params),
        parameters: &params.request_parameters(&[
            ("scope", &scope),
            ("nonce", nonce),
            ("prompt", if needs_consent { "consent" } else { "" }),
            // Google issues a refresh token only with this parameter.
            ("access_type", "offline"),
        ]),
    };
    let chosen_redirect = flags.oidc_redirect_url.as_deref();
    if params.flags.grant_type == GrantType::AuthcodeKeyboard {
        request.redirect_uri = chosen_redirect.unwrap_or(request.redirect_uri);
        return browser.with_pasted_code(&request).await;
    }
    let hint = "free that port, or name another registered one with --listen-address";
    let host = flags.oidc_redirect_url_hostname.as_deref().unwrap_or("localhost");
    let chosen_url = chosen_redirect.and_then(|text| Url::parse(text).ok());
    let redirect_host = chosen_url.as_ref().and_then(Url::host_str).unwrap_or(host);
    let listener = CallbackListener::bind(&listen_addresses(flags), redirect_host).await;
    let listener = listener.map_err(|error| error.hint(hint))?;
    let local_redirect = format!("http://{host}:{}", listener.port());
    request.redirect_uri = chosen_redirect.unwrap_or(&local_redirect);
    browser.with_callback(&request, listener).await
}

fn unsupported(params: &OidcParams, grant_type: &str) -> Error {
    Error::permanent(format!("{} does not offer the {grant_type} grant", params.issuer_name()))
        .hint("choose another --grant-type")
}

fn new_login(
    params: &OidcParams,
    issuer: Issuer,
    client_secret: Option<Secret>,
    tokens: &TokenResponse,
    id_token: &Jwt<'_>,
) -> Result<Login> {
    let uses_access_token = params.flags.oidc_use_access_token;
    let stored = StoredOidcLogin {
        issuer,
        uses_access_token,
        client_id: params.client_id.clone(),
        client_secret,
        refresh_token: tokens.refresh_token.clone(),
        refresh_expires_at: tokens.refresh_expires_at(),
        superseded_tokens: Vec::new(),
        refresh_lacks_token: false,
        latest_lease: lease_from_tokens(tokens, uses_access_token)
            .ok_or_else(no_access_token_error)?,
        is_first_lease_pending: true,
        unverified_tokens: None,
    };
    let username =
        ["preferred_username", "email", "sub"].iter().find_map(|it| id_token.string_claim(it));
    let cannot_refresh = tokens.refresh_token.is_none();
    Ok(Login {
        source_data: to_json(&stored),
        // The id is random, not the refresh token's hash, so that it survives rotation. If it
        // changed, the daemon would revoke the previous token.
        id: token_id(&random_string()),
        identity: id_token.string_claim("sub").unwrap_or_default().to_owned(),
        trust: stored.issuer.connection.trust.canonical().to_owned(),
        issued_at: tokens.clock.requested_at,
        expires_at: cannot_refresh.then_some(stored.latest_lease.expires_at),
        renewal: None,
        replacement: None,
        details: Details::from([
            ("username".into(), username.unwrap_or_default().into()),
            ("client".into(), params.client_id.clone()),
        ]),
        note: cannot_refresh.then(|| NO_REFRESH_TOKEN_NOTE.into()).or(stored.latest_lease.note),
    })
}

/// `--listen-address`, or else the port of a loopback redirect URI, or else the default ports.
fn listen_addresses(flags: &BrowserFlags) -> Vec<SocketAddr> {
    if !flags.listen_address.is_empty() {
        return flags.listen_address.clone();
    }
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let redirect = flags.oidc_redirect_url.as_ref().and_then(|text| Url::parse(text).ok());
    let is_loopback = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1"));
    match redirect.filter(is_loopback).and_then(|url| url.port()) {
        Some(port) => vec![on_loopback(port)],
        None => DEFAULT_CALLBACK_PORTS.map(on_loopback).into(),
    }
}
