//! OAuth error responses (RFC 6749, section 5.2), and what each server means by them.

use kubecred_protocol::{Error, ErrorKind};
use serde_json::Value;

use crate::http::{Response, StatusCode};

const OUTAGE_CODES: [&str; 2] = ["server_error", "temporarily_unavailable"];
const CLIENT_HINT: &str = "check the client id, and the client secret if it has one";

/// The response's `error` code. `None` if it has none, or if the server is only having an outage.
pub fn error_code(response: &Response) -> Option<String> {
    stated_code(response).filter(|code| !OUTAGE_CODES.contains(&code.as_str()))
}

/// The response's `error` code, unless its status shows an outage.
fn stated_code(response: &Response) -> Option<String> {
    if response.status.is_server_error() || response.status == StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    Some(response.parse::<Value>()?["error"].as_str()?.to_owned())
}

fn mentions(response: &Response, phrases: &[&str]) -> bool {
    let message = response.message().unwrap_or_default().to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// Whether the server did not accept the client's id or secret.
pub fn refuses_client(response: &Response) -> bool {
    let is_unauthorized = response.status == StatusCode::UNAUTHORIZED;
    match error_code(response).as_deref() {
        Some("invalid_client") => true,
        // Keycloak gives this code both for a wrong secret and for a grant that the client lacks.
        Some("unauthorized_client") => mentions(response, &["invalid client", "secret"]),
        Some("invalid_request") => mentions(response, &["client_id", "client_secret"]),
        Some("access_denied") | None => is_unauthorized,
        Some(_) => false,
    }
}

/// Whether the answer to a refresh means that only a new login can help.
pub fn ends_login(response: &Response) -> bool {
    match stated_code(response).as_deref() {
        Some(
            "invalid_grant"
            | "interaction_required"
            | "consent_required"
            | "login_required"
            | "access_denied",
        ) => !refuses_client(response),
        // Dex and Rancher use these two codes for other faults too, so the description decides.
        Some("invalid_request") => mentions(response, &["refresh token"]),
        Some("server_error") => {
            mentions(response, &["failed to parse refresh token", "refresh token not valid"])
        }
        _ => false,
    }
}

/// The error for a response that is not the expected one.
pub fn response_error(response: &Response) -> Error {
    let Some(code) = stated_code(response) else { return response.to_error() };
    let description = response.message();
    if refuses_client(response) {
        let reason = reason(&code, description.as_deref());
        let message = format!("the identity provider refused the client's id or secret: {reason}");
        Error::permanent(message).hint(CLIENT_HINT)
    } else if OUTAGE_CODES.contains(&code.as_str()) {
        let error = response.to_error();
        let kind = if error.is_transient() { error.kind } else { ErrorKind::Transient };
        Error { kind, ..error }.hint("the server may be down; try again shortly")
    } else {
        oauth_error(&code, description.as_deref())
    }
}

pub fn oauth_error(code: &str, description: Option<&str>) -> Error {
    let reason = reason(code, description);
    Error::permanent(format!("the identity provider refused: {reason}")).hint(match code {
        "invalid_client" => CLIENT_HINT,
        "invalid_scope" => "check the scopes that this client may ask for",
        "access_denied" | "invalid_grant" => "log in again; if that fails, ask its administrator",
        _ => "check that the client is registered for this kind of login",
    })
}

fn reason(code: &str, description: Option<&str>) -> String {
    let description = description.filter(|text| *text != code).map(|text| format!(" ({text})"));
    format!("{code}{}", description.unwrap_or_default()).chars().take(400).collect()
}
