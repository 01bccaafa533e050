//! Requesting the identity token of a GitHub Actions job.

use kubecred_protocol::{Error, Result, Secret, Timestamp};
use serde::Deserialize;
use url::Url;

use super::jwt::Jwt;
use super::token_response::ServerClock;
use crate::http::{HttpClient, Method};

/// Returns the token and its expiry on the local clock. The runner supplies `url` and `bearer`.
pub async fn request_id_token(
    http: &HttpClient,
    url: &Url,
    bearer: &Secret,
) -> Result<(Secret, Timestamp)> {
    #[derive(Deserialize)]
    struct Body {
        value: Secret,
    }
    let requested_at = Timestamp::now();
    let response = http.send(http.request(Method::GET, url.clone(), Some(bearer))).await?;
    if matches!(response.status.as_u16(), 401 | 403) {
        return Err(Error::permanent(format!("it answered {}", response.status))
            .hint("the job may have ended, or may lack `permissions: id-token: write`"));
    }
    let token = response.json::<Body>()?.value;
    let clock = ServerClock::new(&response, requested_at);
    let expires_at = Jwt::parse(&token).and_then(|jwt| jwt.local_expiry(clock));
    Ok((token, expires_at.ok_or_else(|| response.to_error())?))
}
