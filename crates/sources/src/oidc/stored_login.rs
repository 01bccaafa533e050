//! What an OIDC login stores. The serialised names are part of the store's format.

use kubecred_api::http::HttpPool;
use kubecred_api::oauth::{Issuer, OAuthClient, TokenResponse};
use kubecred_protocol::{Lease, Result, Secret};
use serde::{Deserialize, Serialize};

use crate::TaskContext;

#[derive(Serialize, Deserialize)]
pub struct StoredOidcLogin {
    pub issuer: Issuer,
    pub uses_access_token: bool,
    pub client_id: String,
    /// Stored because revoking needs it, and `logout` is not told the secret.
    pub client_secret: Option<Secret>,
    pub refresh_token: Option<Secret>,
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
    /// The task's login, with the proxy and the client secret of the latest caller.
    pub fn load(context: &TaskContext) -> Result<Self> {
        let mut stored: Self = context.source_data()?;
        stored.issuer.connection.network = context.network(stored.issuer.connection.network);
        stored.client_secret = context.caller_secret().cloned().or(stored.client_secret);
        Ok(stored)
    }

    pub fn client(&self, http: &HttpPool) -> OAuthClient {
        self.issuer.client(http, &self.client_id, self.client_secret.clone())
    }
}
