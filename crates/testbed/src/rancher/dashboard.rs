//! The dashboard's login page, which ends by setting the session cookie `R_SESS`.
//!
//! Rancher's page posts the identity provider's code with a script. Here the server takes it from
//! the redirect.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::dashboard_state::AtLoginPage;
use super::http::{Call, Reply};
use super::state::{Shared, State};
use super::tokens::NewToken;
use super::{User, settings};
use crate::random_text;

/// The client that the double is at the identity provider.
pub(super) const CLIENT_ID: &str = "rancher";
pub(super) const CLIENT_SECRET: &str = "secret-of-rancher";
const SETUP_PAGE: &str = "/dashboard/auth/setup";

pub(super) fn login_page(state: &mut State, call: &Call) -> Reply {
    let head = match state.dashboard.person {
        AtLoginPage::LogsIn => return begin_login(state, next_page(call)),
        AtLoginPage::LogsInAndClosesWindow => {
            state.dashboard.person = AtLoginPage::ClosesWindow;
            return begin_login(state, "/dashboard/auth/login?done".into());
        }
        AtLoginPage::Waits => r#"<meta http-equiv="refresh" content="1">"#,
        AtLoginPage::ClosesWindow => "<script>window.close()</script>",
    };
    let button = |id: String| format!("<p><button>Log in with {id}</button></p>");
    let buttons: String = state.providers.iter().map(|provider| button(provider.id())).collect();
    let page =
        format!("<!DOCTYPE html><title>Rancher</title>{head}<h1>Welcome to Rancher</h1>{buttons}");
    Reply::new(200, "text/html", page)
}

/// A login page that was reached from the OIDC provider goes back there.
fn next_page(call: &Call) -> String {
    match call.query("client_id").and(call.head.uri.query()) {
        Some(query) => format!("/oidc/authorize?{query}"),
        None => "/dashboard/home".to_owned(),
    }
}

/// With no identity provider, the newest user logs in on the page itself.
fn begin_login(state: &mut State, next: String) -> Reply {
    let Some((issuer, _)) = &state.dashboard.identity_provider else {
        let user = state.users.last().cloned();
        return finish_login(state, user, &next);
    };
    let verifier = random_text(64);
    let parameters = [
        ("client_id", CLIENT_ID),
        ("response_type", "code"),
        ("scope", "openid"),
        ("redirect_uri", &redirect_uri(&state.url)),
        ("state", &verifier),
        ("code_challenge", &pkce_challenge(&verifier)),
        ("code_challenge_method", "S256"),
    ];
    let url = Url::parse_with_params(&format!("{issuer}/auth"), parameters).expect("a URL");
    state.dashboard.pending.insert(verifier, next);
    Reply::redirect(302, url.as_str())
}

/// `/verify-auth`, to which the identity provider sends the browser back.
pub(super) async fn verify(shared: &Shared, call: &Call) -> Reply {
    let verifier = call.query("state").unwrap_or_default();
    let (next, provider, redirect) = {
        let mut state = shared.lock();
        let next = state.dashboard.pending.remove(&verifier);
        (next, state.dashboard.identity_provider.clone(), redirect_uri(&state.url))
    };
    let (Some(next), Some((issuer, client)), Some(code)) = (next, provider, call.query("code"))
    else {
        return Reply::html(400, "No login is pending");
    };
    let form = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("redirect_uri", &redirect),
        ("code_verifier", &verifier),
    ];
    let request = client.post(format!("{issuer}/token")).basic_auth(CLIENT_ID, Some(CLIENT_SECRET));
    let response = request.form(&form).send().await.expect("reach the identity provider");
    let tokens: Value = response.json().await.expect("read the token response");
    let id_token = tokens["id_token"].as_str().unwrap_or_default();
    let id_token = jsonwebtoken::dangerous::insecure_decode::<Value>(id_token).ok();
    let mut state = shared.lock();
    let user = id_token.and_then(|token| {
        state.users.iter().rfind(|user| token.claims["sub"] == *user.name).cloned()
    });
    finish_login(&mut state, user, &next)
}

fn finish_login(state: &mut State, user: Option<User>, next: &str) -> Reply {
    state.login_attempts += 1;
    let Some(user) = user.filter(|user| !state.deactivated.contains(&user.id)) else {
        return Reply::html(403, "Permission Denied");
    };
    let session = NewToken {
        kind: Some("session".to_owned()),
        ttl_ms: state.ttl_setting(settings::SESSION_TTL),
        ..NewToken::default()
    };
    let bearer = state.issue(&user, session).bearer();
    let value = if state.dashboard.encodes_cookie { bearer.replace(':', "%3A") } else { bearer };
    let cookie = format!("R_SESS={value}; Path=/; HttpOnly; Secure");
    let next = if state.must_change_password.contains(&user.id) { SETUP_PAGE } else { next };
    Reply::redirect(302, next).with_header("set-cookie", &cookie)
}

/// The page that asks for a new password. It reloads until the test has changed the password.
pub(super) fn setup_page(state: &mut State, call: &Call) -> Reply {
    let Some(session) = state.authenticate(call) else {
        return Reply::html(401, "The session has ended");
    };
    if !state.must_change_password.contains(&session.user.id) {
        return Reply::redirect(302, "/dashboard/home");
    }
    let page = r#"<!DOCTYPE html><meta http-equiv="refresh" content="1"><h1>Set a password</h1>"#;
    Reply::new(200, "text/html", page)
}

pub(super) fn redirect_uri(rancher_url: &str) -> String {
    format!("{rancher_url}/verify-auth")
}

pub(super) fn pkce_challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}
