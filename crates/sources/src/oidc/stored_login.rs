//! What an OIDC login stores. The serialised names are part of the store's format.

use kubecred_api::oauth::{Issuer, OAuthClient, TokenResponse};
use kubecred_protocol::{Lease, Login, Result, Secret, Timestamp};
use serde::{Deserialize, Serialize};

use crate::TaskContext;

#[derive(Serialize, Deserialize)]
pub struct StoredOidcLogin {
    pub issuer: Issuer,
    pub uses_access_token: bool,
    pub client_id: String,
    /// A secret that the person typed at the login. One that a caller supplies is never stored.
    pub client_secret: Option<Secret>,
    pub refresh_token: Option<Secret>,
    /// When the refresh token expires, if the issuer said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh_expires_at: Option<Timestamp>,
    /// The refresh tokens of the user's earlier logins, newest first, for a logout to revoke.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub superseded_tokens: Vec<Secret>,
    /// Whether a refresh came without the kind of token that this login serves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refresh_lacks_token: bool,
    /// The most recent token that passed verification.
    #[serde(rename = "latest")]
    pub latest_lease: Lease,
    /// Whether `latest_lease` came with the login and has not been served yet.
    #[serde(rename = "is_unused")]
    pub is_first_lease_pending: bool,
    /// The response to the last refresh, if verifying it failed.
    #[serde(rename = "unverified")]
    pub unverified_tokens: Option<TokenResponse>,
}

impl StoredOidcLogin {
    /// The task's login, with the proxy of the latest caller.
    pub fn load(context: &TaskContext) -> Result<Self> {
        let mut stored: Self = context.source_data()?;
        stored.issuer.connection.network = context.network(stored.issuer.connection.network);
        Ok(stored)
    }

    pub fn of(login: &Login) -> Option<Self> {
        serde_json::from_str(login.source_data.expose()).ok()
    }

    /// When a new login will be needed if there is no further refresh, where that is known.
    pub fn expected_end(&self) -> Option<Timestamp> {
        let lease_end = self.latest_lease.expires_at;
        if self.refresh_lacks_token {
            return Some(lease_end);
        }
        Some(self.refresh_expires_at?.max(lease_end))
    }

    pub fn client(&self, context: &TaskContext) -> OAuthClient {
        let secret = context.caller_secret().or(self.client_secret.as_ref());
        self.issuer.client(&context.http, &self.client_id, secret.cloned())
    }
}
