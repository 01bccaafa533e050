//! A successful response of a token endpoint, and the clock against which to read its times.

use std::time::Duration;

use kubecred_protocol::{Result, Secret, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::errors::response_error;
use crate::http::Response;

/// A token response, with an ID token, an access token or both. Logins store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenResponse {
    pub id_token: Option<Secret>,
    pub access_token: Option<Secret>,
    pub refresh_token: Option<Secret>,
    expires_in: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    refresh_expires_in: Value,
    pub clock: ServerClock,
    /// Whether the server accepted the client's secret as a form field, and not in a header.
    #[serde(skip)]
    pub secret_in_form: bool,
}

impl TokenResponse {
    pub(super) fn parse(response: &Response, requested_at: Timestamp) -> Result<Self> {
        let mut tokens = response.json::<Self>().map_err(|_| response_error(response))?;
        tokens.clock = ServerClock::new(response, requested_at);
        for token in [&mut tokens.id_token, &mut tokens.access_token, &mut tokens.refresh_token] {
            token.take_if(|token| token.expose().is_empty());
        }
        let has_token = tokens.id_token.is_some() || tokens.access_token.is_some();
        if has_token { Ok(tokens) } else { Err(response_error(response)) }
    }

    /// The lifetime of the access token, if the server stated it.
    pub fn expires_in(&self) -> Option<Duration> {
        seconds(&self.expires_in)
    }

    /// When the refresh token expires, if the server stated it. Keycloak's 0 means never.
    pub fn refresh_expires_at(&self) -> Option<Timestamp> {
        let lifetime = seconds(&self.refresh_expires_in).filter(|lifetime| !lifetime.is_zero())?;
        Some(self.clock.requested_at + lifetime)
    }
}

/// How the server's clock related to the local clock during one request. Logins store it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ServerClock {
    /// The local time at which the request was sent.
    #[serde(rename = "asked_at")]
    pub requested_at: Timestamp,
    /// Local time minus server time. It is zero if the clocks agree.
    pub server_epoch: Timestamp,
}

impl ServerClock {
    pub(super) fn new(response: &Response, requested_at: Timestamp) -> Self {
        Self { requested_at, server_epoch: response.local_time(jiff::Timestamp::UNIX_EPOCH) }
    }
}

/// Reads a number of seconds, which some servers send as a string.
pub fn seconds(value: &Value) -> Option<Duration> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).map(Duration::from_secs)
}
