//! OAuth error responses (RFC 6749, section 5.2).

use kubecred_protocol::Error;
use serde_json::Value;

use crate::http::{Response, StatusCode};

/// The response's `error` code. `None` if it has none, or if the server is only having an outage.
pub fn error_code(response: &Response) -> Option<String> {
    if response.status.is_server_error() || response.status == StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let code = response.parse::<Value>()?["error"].as_str()?.to_owned();
    (!["server_error", "temporarily_unavailable"].contains(&code.as_str())).then_some(code)
}

/// The error for a response that is not the expected one.
pub fn response_error(response: &Response) -> Error {
    match error_code(response) {
        Some(code) => oauth_error(&code, response.message().as_deref()),
        None => response.to_error(),
    }
}

pub fn oauth_error(code: &str, description: Option<&str>) -> Error {
    let description = description.filter(|text| *text != code).map(|text| format!(" ({text})"));
    let reason = format!("{code}{}", description.unwrap_or_default());
    let reason: String = reason.chars().take(400).collect();
    Error::permanent(format!("the identity provider refused: {reason}")).hint(match code {
        "invalid_client" => "check the client id, and the client secret if it has one",
        "invalid_scope" => "check the scopes that this client may ask for",
        "access_denied" | "invalid_grant" => "log in again; if that fails, ask its administrator",
        _ => "check that the client is registered for this kind of login",
    })
}
