//! The device authorization grant (RFC 8628).

use std::time::Duration;

use kubecred_api::oauth::{
    OAuthClient, PostResponse, TokenResponse, error_code, https_url, response_error, seconds,
};
use kubecred_protocol::{Error, ErrorKind, Result, Secret, Timestamp};
use serde_json::Value;
use url::Url;

use super::pkce::Pkce;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default polling interval, and also what it adds to the interval at each `slow_down`.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A device code that the user has yet to approve.
pub struct DeviceAuthorization {
    pub verification_url: Url,
    pub user_code: String,
    device_code: Secret,
    pkce: Option<Pkce>,
    secret_in_form: bool,
    requested_at: Timestamp,
    expires_in: Duration,
    interval: Duration,
}

pub async fn start_device_authorization(
    client: &OAuthClient,
    endpoint: &Url,
    parameters: &[(&str, &str)],
    uses_pkce: bool,
) -> Result<DeviceAuthorization> {
    let pkce = uses_pkce.then(Pkce::generate);
    let mut form = [&[("client_id", client.id.as_str())], parameters].concat();
    form.extend(pkce.iter().flat_map(Pkce::challenge_parameters));
    // Dex ignores a secret in the header of this request, and fails later, in the browser.
    let PostResponse { response, requested_at, secret_in_form } =
        client.post(endpoint, &form, true).await?;
    // `verification_url` is Google's spelling.
    let url_fields = ["verification_uri_complete", "verification_uri", "verification_url"];
    let authorization = response.json::<Value>().ok().and_then(|body| {
        Some(DeviceAuthorization {
            verification_url: url_fields.iter().find_map(|it| https_url(body[it].as_str()?))?,
            user_code: body["user_code"].as_str()?.into(),
            device_code: body["device_code"].as_str()?.into(),
            pkce,
            secret_in_form,
            requested_at,
            expires_in: seconds(&body["expires_in"]).unwrap_or(Duration::MAX),
            interval: seconds(&body["interval"]).unwrap_or(POLL_INTERVAL),
        })
    });
    authorization.ok_or_else(|| response_error(&response))
}

/// Polls until the user approves or denies. `None` if the code expires or `timeout` passes.
pub async fn poll_device_tokens(
    client: &OAuthClient,
    device: &DeviceAuthorization,
    timeout: Duration,
) -> Result<Option<TokenResponse>> {
    let deadline = device.requested_at + device.expires_in.min(timeout);
    let mut interval = device.interval.max(Duration::from_secs(1));
    let mut form = vec![("grant_type", GRANT_TYPE), ("device_code", device.device_code.expose())];
    form.extend(device.pkce.as_ref().map(Pkce::verifier_parameter));
    while Timestamp::now() + interval <= deadline {
        tokio::time::sleep(interval).await;
        let result = match client.post(&client.token_url, &form, device.secret_in_form).await {
            Ok(reply) => match error_code(&reply.response).as_deref() {
                Some("authorization_pending") => continue,
                Some("slow_down") => Err(Error::transient("slow down")),
                Some("expired_token") => break,
                _ => reply.tokens(),
            },
            Err(error) => Err(error),
        };
        match result {
            Err(Error { kind: ErrorKind::Throttled(seconds), .. }) => {
                interval = interval.max(Duration::from_secs(seconds));
            }
            Err(error) if error.is_transient() => interval += POLL_INTERVAL,
            result => return result.map(Some),
        }
    }
    Ok(None)
}
