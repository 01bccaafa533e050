//! A login: the long-lived secret from which leases are made.
//!
//! The serialised names in this file are part of the store's format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Details, Key, Secret, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    /// The login's token and whatever else its source needs, as JSON that only that source reads.
    #[serde(rename = "held")]
    pub source_data: Secret,
    /// The name of the login's token. It is safe to log.
    pub id: String,
    /// The user's id at the server. Leases survive a new login only if this stays the same.
    pub identity: String,
    /// The TLS trust settings that the login was made with, in a canonical form.
    pub trust: String,
    pub issued_at: Timestamp,
    /// When the login's current token stops working.
    pub expires_at: Option<Timestamp>,
    /// Set for a rolling login: one that replaces its own token before that expires.
    #[serde(rename = "rolling")]
    pub renewal: Option<RollingLimits>,
    /// Set while the login has a first token that is to be replaced at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// Shown in `status`, and kept after the login ends as [`LoginDefaults`].
    pub details: Details,
    pub note: Option<String>,
}

impl Login {
    /// When the login's next token must expire, if its present token lasts too long to be used.
    pub fn required_expiry(&self) -> Option<Timestamp> {
        match self.replacement? {
            Replacement::Preferred => None,
            Replacement::Required(lifetime) => Some(self.issued_at + lifetime),
        }
    }
}

/// How urgent it is to replace a login's first token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replacement {
    /// The token stays in use until a replacement succeeds.
    Preferred,
    /// The replacement must expire this long after the first token was issued. No caller is served
    /// with the first token, and the login ends if the replacement fails.
    Required(Duration),
}

/// The limits within which a rolling login is renewed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollingLimits {
    /// When the login ends, however often its token has been replaced.
    pub until: Option<Timestamp>,
    /// The login ends after this long without use.
    #[serde(rename = "idle")]
    pub idle_limit: Option<Duration>,
    /// The token is replaced at least this often, however long it lasts.
    #[serde(rename = "every")]
    pub interval: Option<Duration>,
}

impl RollingLimits {
    /// Whether the login ends although its token is renewed.
    pub fn has_limit(self) -> bool {
        self.until.is_some() || self.idle_limit.is_some()
    }
}

/// The key of the login that a lease needs, and how that login is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginKey {
    /// A person logs in, at a prompt or in a browser.
    Interactive(Key),
    /// The daemon logs in whenever it needs to, with a secret that the caller supplies.
    Unattended(Key),
}

impl LoginKey {
    pub fn key(self) -> Key {
        let (Self::Interactive(key) | Self::Unattended(key)) = self;
        key
    }
}

/// What the account's last login used, offered as the defaults for the next login.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoginDefaults {
    pub details: Details,
    /// The last login's [`Login::trust`]. A logout forgets it.
    pub trust: Option<String>,
    /// Why a login is needed, as a line to show before a prompt that the user has not asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The last login's [`Login::identity`]. A logout forgets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// The patterns of the account's guard. A logout keeps them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confirm: Vec<String>,
}
