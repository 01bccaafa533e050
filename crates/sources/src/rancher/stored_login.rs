//! A Rancher login as it is stored.

use std::time::Duration;

use kubecred_api::http::{ConnectionConfig, NetworkConfig, Trust};
use kubecred_api::rancher::{Bearer, RancherClient, Server, Token};
use kubecred_protocol::{Details, Error, Login, Result};
use serde::{Deserialize, Serialize};

use super::lease_limit::LeaseLimit;
use crate::{TaskContext, to_json};

const UNVERIFIED_NOTE: &str = "the server's certificate is not verified (--skip-verify)";
pub const SCOPED_KEY_NOTE: &str = "this API key is limited to one cluster, so it is served as it \
    is and cannot be renewed; its expiry is unknown";

/// The `source_data` of a Rancher login. Its serialised names are part of the store's format.
#[derive(Serialize, Deserialize)]
pub struct StoredRancherLogin {
    pub server: Server,
    /// `None` for a job's API key, which comes with each call and is never stored.
    pub bearer: Option<Bearer>,
    /// A logout deletes the token only if kubecred created it.
    #[serde(rename = "ours")]
    pub created_by_kubecred: bool,
    /// The id of the token that the login began with, before any renewal.
    #[serde(rename = "first")]
    pub first_token_id: String,
    /// Set if the login is an API key that is scoped to this cluster.
    pub only_cluster: Option<String>,
    /// Set by `login --rotate`: the lifetime of each replacement API key.
    #[serde(rename = "rotation")]
    pub rotation_ttl: Option<Duration>,
    /// An earlier token that version 0.1.0 failed to delete. It is revoked with the login.
    #[serde(rename = "leftover")]
    pub undeleted_token_id: Option<String>,
    pub network: NetworkConfig,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease_limit: Option<LeaseLimit>,
}

impl StoredRancherLogin {
    pub fn new(client: &RancherClient, token: &Token, created_by_kubecred: bool) -> Self {
        Self {
            server: client.server.clone(),
            bearer: Some(token.bearer.clone()),
            created_by_kubecred,
            first_token_id: token.record.id.clone(),
            only_cluster: token.record.cluster.clone(),
            rotation_ttl: None,
            undeleted_token_id: None,
            network: client.connection.network.clone(),
            lease_limit: None,
        }
    }

    pub fn of(login: &Login) -> Option<Self> {
        serde_json::from_str(login.source_data.expose()).ok()
    }

    /// Decodes a task's login, with the latest caller's proxy.
    pub fn decode(context: &TaskContext) -> Result<Self> {
        let mut stored: Self = context.source_data()?;
        stored.network = context.network(stored.network);
        Ok(stored)
    }

    /// Decodes a task's login, and makes a client that authenticates with it.
    pub fn load(context: &TaskContext) -> Result<(Self, RancherClient)> {
        let stored = Self::decode(context)?;
        let bearer = stored.bearer_or_job_key(context).ok_or_else(Self::missing_job_key)?;
        let client = stored.anonymous_client(context)?.with_bearer(&bearer);
        Ok((stored, client))
    }

    pub fn bearer_or_job_key(&self, context: &TaskContext) -> Option<Bearer> {
        let job_key = || Bearer::parse(context.caller_secret()?.expose()).ok();
        self.bearer.clone().or_else(job_key)
    }

    pub fn missing_job_key() -> Error {
        Error::permanent("the job's API key is not stored")
            .hint("run this with the job's variables set, or let its tokens expire")
    }

    pub fn anonymous_client(&self, context: &TaskContext) -> Result<RancherClient> {
        let trust = context.login()?.trust.clone().into();
        let connection = ConnectionConfig::new(trust, self.network.clone());
        RancherClient::new(&context.http, &self.server, connection)
    }

    /// Builds a `Login` with no renewal. A warning about `--skip-verify` takes the place of `note`.
    pub fn to_login(
        &self,
        client: &RancherClient,
        token: &Token,
        details: Details,
        note: Option<&str>,
    ) -> Login {
        let trust = &client.connection.trust;
        let note = if *trust == Trust::Unverified { Some(UNVERIFIED_NOTE) } else { note };
        Login {
            source_data: to_json(self),
            id: token.record.id.clone(),
            identity: token.record.user.clone(),
            trust: trust.canonical().into(),
            issued_at: token.issued_at,
            expires_at: token.expires_at,
            renewal: None,
            replacement: None,
            details,
            note: note.map(str::to_owned),
        }
    }
}
