//! A lease: a short-lived credential that is handed to callers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Credential, Details, Error, Key, Label, Login, LoginKey, Result, Timestamp};

/// Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub credential: Credential,
    /// The token's name, or a prefix of its SHA-256. It is safe to log.
    pub id: String,
    pub issued_at: Timestamp,
    /// On the local clock, and never later than the token's real expiry.
    pub expires_at: Timestamp,
    pub details: Details,
    pub note: Option<String>,
}

/// The part of a credential request that the lifecycle reads: which lease, made from which login.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub struct LeaseSpec {
    /// Covers everything that decides the lease's identity and lifetime, including its login.
    pub key: Key,
    pub label: Label,
    /// `None` for a lease that needs no login.
    pub login: Option<LoginKey>,
    pub issued_in: IssuedIn,
    /// Whether the source can ask a server if the lease still works.
    pub can_check: bool,
    /// Whether the source can check all leases of the login with one request.
    pub can_check_batch: bool,
    /// Print an expiry a few seconds away. A client runs its plugin again only at that expiry or
    /// after a 401, so this is for servers that answer a revoked token with another status.
    pub short_printed_expiry: bool,
    /// The lease cannot be checked, so a client that calls again early gets a new token.
    pub repeat_means_refused: bool,
    /// The token is a secret that kubecred only reads, such as a file's, so it is never stored.
    pub is_memory_only: bool,
    /// The [`Login::trust`] that the caller requires. `None` accepts whatever the login has.
    pub required_trust: Option<String>,
    /// The caller needs a token that lasts at least this long.
    pub min_ttl: Duration,
    /// Set if the caller is an export.
    pub exported: Option<Exported>,
}

/// Whether an export gets the lease that other callers get, or its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exported {
    /// The lease that other callers get too.
    Shared,
    /// A lease for the export with this id alone, so that its tokens can be revoked when it ends.
    OwnedBy(String),
}

/// A lease, with what an export needs to keep its files fresh.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportedLease {
    pub lease: Lease,
    /// When the lease is due to be replaced.
    pub renew_at: Timestamp,
    /// The lease is too short to be replaced early enough for a running client to read the new one.
    pub is_too_short: bool,
    /// Why the lease cannot be renewed or checked at present.
    pub failure: Option<Error>,
    /// The [`Login::trust`] of the login that the lease was made from.
    pub trust: Option<String>,
    /// The [`Login::identity`] of that login.
    pub identity: Option<String>,
}

impl LeaseSpec {
    pub fn login_key(&self) -> Option<Key> {
        self.login.map(LoginKey::key)
    }

    /// The id of the export that alone is served this lease.
    pub fn owning_export(&self) -> Option<&String> {
        match &self.exported {
            Some(Exported::OwnedBy(id)) => Some(id),
            Some(Exported::Shared) | None => None,
        }
    }
}

/// The process in which a lease is issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IssuedIn {
    Daemon,
    /// The lease comes from another exec plugin, which only the caller may run.
    Caller,
}

/// The result of issuing a lease.
#[derive(Debug)]
pub struct Issued {
    /// The lease can fail while `renewed_login` must still be saved, so the error is in this field.
    pub lease: Result<Lease>,
    /// Set if issuing changed the login, as spending a refresh token does.
    pub renewed_login: Option<Login>,
}

impl From<Lease> for Issued {
    fn from(lease: Lease) -> Self {
        Self { lease: Ok(lease), renewed_login: None }
    }
}

/// The result of checking a lease with its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// The token still works, but should be replaced now.
    NeedsRenewal,
    Revoked,
}

/// The result of checking several leases of one login together.
#[derive(Debug)]
pub struct BatchValidity {
    /// One for each lease, in the order in which they were given.
    pub validities: Vec<Validity>,
    /// Whether the check put too much load on the server to repeat it every few seconds.
    pub was_costly: bool,
}
