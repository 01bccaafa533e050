//! The session that a login on Rancher's dashboard ends with.

use kubecred_api::http::{Method, StatusCode};
use kubecred_api::rancher::{Bearer, RancherClient};
use kubecred_protocol::{Result, Secret};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use zeroize::Zeroizing;

pub const LOGIN_PAGE: &str = "/dashboard/auth/login";
/// The cookie that holds the session's token.
pub const SESSION_COOKIE: &str = "R_SESS";

/// The token in a value of [`SESSION_COOKIE`], which may be percent-encoded.
pub fn session_bearer(cookie: &Secret) -> Option<Bearer> {
    let decoded = percent_decode_str(cookie.expose()).decode_utf8().ok()?;
    Bearer::parse(&Zeroizing::new(decoded.into_owned())).ok()
}

/// Ends the session that `client` authenticates with. Rancher refuses that where SAML single
/// logout is forced; only another token of the user can then delete the session.
pub async fn log_out_session(client: &RancherClient) -> Result<()> {
    let post = |path| client.send(Method::POST, client.server.url(path, &[]), None);
    let mut response = post("/v3/tokens?action=logout").await?;
    if response.status == StatusCode::NOT_FOUND {
        response = post("/v1/logout").await?;
    }
    // A sign-in page in front of Rancher answers 200 to any request, but with HTML.
    if response.status.is_success() && response.text().is_empty() {
        return Ok(());
    }
    Err(response.to_error())
}

/// Whether the dashboard makes the session's user choose a new password. The API does not.
pub async fn must_change_password(session: &RancherClient) -> Result<bool> {
    let mut url = session.server.url("/v3/users", &[]);
    url.set_query(Some("me=true"));
    let users: Value = session.send(Method::GET, url, None).await?.json()?;
    Ok(users["data"][0]["mustChangePassword"] == true)
}
