//! What the daemon gives a source for one task, such as issuing a lease or revoking a login.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use kubecred_api::http::{HttpPool, NetworkConfig};
use kubecred_protocol::{
    Credential, Error, ErrorKind, Invocation, Login, NewRevocation, Result, RevocationReason,
    Secret, Timestamp, TokenToRevoke,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::CallerSettings;

/// The longest life of a token made under `kubecred run` or from a job's password. A job that is
/// killed cannot revoke its tokens.
pub const RUN_TOKEN_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct TaskContext {
    pub http: HttpPool,
    /// `None` if no caller has used this login since the daemon started.
    pub caller: Option<CallerSettings>,
    pub login: Option<Arc<Login>>,
    /// A random id that the source writes on every token made from this login, so that a logout
    /// can find them all.
    pub chain_id: String,
    /// When the login ends. No token made from it may last longer.
    pub login_ends_at: Option<Timestamp>,
    /// Until when the lease that is being replaced can still be served.
    pub old_lease_until: Option<Timestamp>,
    /// Whether this is the daemon of `kubecred run`, where [`RUN_TOKEN_LIFETIME`] applies.
    pub is_job_daemon: bool,
    pub parents: Arc<dyn ParentCredentials>,
    pub revocations: Arc<dyn RevocationQueue>,
}

/// The daemon's stored queue, for tokens that were created and will not be used.
pub trait RevocationQueue: Send + Sync {
    fn add(&self, revocation: NewRevocation);
}

/// Gets a request's parent credential from the daemon.
#[async_trait]
pub trait ParentCredentials: Send + Sync {
    /// Fails with [`ErrorKind::ParentNeeded`] if that takes a prompt or a wrapped plugin.
    async fn credential(&self, parent: &Invocation) -> Result<Credential>;
}

impl TaskContext {
    pub fn login(&self) -> Result<&Login> {
        self.login.as_deref().ok_or_else(|| Error::permanent("there is no login"))
    }

    /// Decodes the login's `source_data`, which [`to_json`] encoded.
    pub fn source_data<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.login()?.source_data.expose())
            .map_err(|_| Error::new(ErrorKind::LoginEnded, "the stored login cannot be read"))
    }

    /// A login's stored network settings, with the latest caller's proxy.
    pub fn network(&self, stored: NetworkConfig) -> NetworkConfig {
        match &self.caller {
            Some(caller) => caller.apply_to(stored),
            None => stored,
        }
    }

    /// Queues a token that was made with this task's login, and will not be used.
    pub fn discard(&self, token: TokenToRevoke) {
        if let Some(login) = self.login.as_deref().cloned() {
            let reason = RevocationReason::Discarded;
            self.revocations.add(NewRevocation { login, reason, tokens: vec![token] });
        }
    }

    pub fn caller_secret(&self) -> Option<&Secret> {
        self.caller.as_ref()?.secret.as_ref()
    }
}

/// Encodes a value that may hold secrets, for a login's `source_data` or a part of a key.
pub fn to_json(value: &impl Serialize) -> Secret {
    serde_json::to_string(value).expect("it is plain data").into()
}

/// An id for a token that has no name of its own: a prefix of its SHA-256.
pub fn token_id(token: &str) -> String {
    format!("sha256:{}", hex::encode(&digest(&SHA256, token.as_bytes()).as_ref()[..6]))
}
