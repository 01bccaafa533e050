//! Logins and leases as sources make them. These types are part of the store's format.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Credential, Moment, Secret};

/// Facts that a source wants shown in `status`. Never secret.
pub type Details = BTreeMap<String, String>;

/// How `status`, logs and `logout` name a login or lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    pub source: String,
    pub server: String,
    pub account: String,
    /// What a lease is for: a cluster, an audience. Empty for a login.
    pub scope: String,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.source, &self.server, &self.account, &self.scope];
        let parts: Vec<&str> = parts.into_iter().map(String::as_str).collect();
        f.write_str(&crate::printable(parts.join(" ").trim_end()))
    }
}

/// A long-lived secret from which leases are made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    /// Whatever the source needs, in a form that only it reads.
    pub held: Secret,
    /// The held token's name, fit for a log.
    pub id: String,
    /// Who this is at the server. Leases survive a new login only if it stays the same.
    pub identity: String,
    /// The trust settings that the login was made with, in a canonical form.
    pub trust: String,
    pub issued_at: Moment,
    /// When the held token stops working.
    pub expires_at: Option<Moment>,
    pub rolling: Option<Rolling>,
    /// Shown in `status`, and kept after the login ends as the defaults for the next one.
    pub details: Details,
    pub note: Option<String>,
}

/// The limits of a login that replaces its own token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rolling {
    /// The end of the whole chain.
    pub until: Option<Moment>,
    /// The chain ends after this long without use.
    pub idle: Option<Duration>,
    /// Roll at least this often, however long the token lasts.
    pub every: Option<Duration>,
}

/// A short-lived credential for clients.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub credential: Credential,
    /// The token's name, or a prefix of its SHA-256.
    pub id: String,
    pub issued_at: Moment,
    /// On the local clock, and never later than the real end.
    pub expires_at: Moment,
    pub details: Details,
    pub note: Option<String>,
}
