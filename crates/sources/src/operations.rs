//! The operations that a source can offer, one trait for each. A source implements only those
//! that it supports.
//!
//! The [`ErrorKind`](kubecred_protocol::ErrorKind) of a failure decides what the lifecycle does
//! next: an outage must be `Transient`, and only a definite refusal of the login may be
//! `LoginEnded`.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use kubecred_protocol::{
    BatchValidity, Issued, Lease, Login, Result, Revocation, RevocationAttempt, Secret, Timestamp,
    Validity,
};

use crate::TaskContext;

/// Issues a lease in the daemon.
#[async_trait]
pub trait IssueLease: Send + Sync {
    /// The lease must expire no later than `context.login_ends_at`.
    async fn issue(&self, context: &TaskContext) -> Result<Issued>;

    /// Whether [`Self::issue`] may use up the login's token, so that no copy of it works any more.
    fn consumes_login_token(&self) -> bool {
        false
    }

    /// Whether the process may exit in the middle of [`Self::issue`] without losing the login.
    fn is_safe_to_interrupt(&self) -> bool {
        false
    }
}

/// Asks a server whether a lease still works.
#[async_trait]
pub trait CheckLease: Send + Sync {
    /// After an error the lease is still served.
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity>;
}

/// Asks a server about several leases of one login, with fewer requests than one for each.
#[async_trait]
pub trait CheckBatch: Send + Sync {
    /// After an error the leases are still served.
    async fn check_batch(
        &self,
        context: &TaskContext,
        leases: &[Arc<Lease>],
    ) -> Result<BatchValidity>;
}

/// The parameters of a login that a person makes. The `login` crate downcasts them and runs that
/// login, in the caller's process.
pub trait InteractiveLogin: Any + Send + Sync {
    /// The arguments of the `kubecred login` command that makes this login. They hold no secret.
    fn login_arguments(&self) -> Vec<String>;

    /// The parameters from which a notification's "Log in" button makes this login.
    fn to_json(&self) -> Secret;
}

/// Logs in from the daemon, with a secret that the caller supplied.
#[async_trait]
pub trait UnattendedLogin: Send + Sync {
    /// The login is stored, so it must not contain the supplied secret.
    async fn log_in(&self, context: &TaskContext) -> Result<Login>;
}

/// Replaces the token of a rolling login.
#[async_trait]
pub trait RenewLogin: Send + Sync {
    /// Returns `context.login` with a new token. The old token is revoked in a later task.
    async fn renew(&self, context: &TaskContext) -> Result<Login>;
}

/// Asks a server whether it accepts a login's token, and how old that token is.
#[async_trait]
pub trait VerifyLogin: Send + Sync {
    /// When the token was made, on the local clock as it is now. `None` if the server does not say.
    async fn verify(&self, context: &TaskContext) -> Result<Option<Timestamp>>;
}

/// Revokes the tokens of an entry in the revocation queue. `context.login` is the entry's login.
#[async_trait]
pub trait RevokeLogin: Send + Sync {
    /// Succeeds only if the server says that the tokens are gone. The queue retries any failure.
    async fn revoke(
        &self,
        context: &TaskContext,
        attempt: &mut RevocationAttempt,
    ) -> Result<Revocation>;
}
