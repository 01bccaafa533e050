//! The responses that describe the daemon and what it holds. None of it is secret.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Details, Error, Key, Label, Result, Timestamp};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub daemon: DaemonStatus,
    pub logins: Vec<LoginStatus>,
    pub leases: Vec<LeaseStatus>,
    pub failures: Vec<FailureStatus>,
    /// Whether `kubecred lock` guards every person's login.
    #[serde(default)]
    pub is_locked: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub started_at: Timestamp,
    pub store: StoreKind,
    pub store_path: Option<PathBuf>,
    /// Why the store is not sealed, could not be read, or cannot be saved.
    pub store_notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreKind {
    Keyring,
    File,
    Memory,
}

impl StoreKind {
    /// Reads the value of `KUBECRED_STORE`.
    pub fn parse(value: Option<&str>) -> Result<Option<Self>> {
        let Some(value) = value.map(str::trim).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let kinds = [Self::Keyring, Self::File, Self::Memory];
        let kind = kinds.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(value));
        kind.map(Some).ok_or_else(|| {
            Error::permanent(format!("KUBECRED_STORE is `{value}`, which is not a store"))
                .hint("set it to keyring, file or memory")
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Keyring => "keyring",
            Self::File => "file",
            Self::Memory => "memory",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoginStatus {
    pub label: Label,
    pub state: LoginState,
    pub id: Option<String>,
    /// When a new login will be needed.
    pub ends_at: Option<Timestamp>,
    /// When the login's current token stops working.
    pub token_expires_at: Option<Timestamp>,
    pub rolling: bool,
    /// The patterns of the login's guard. `None` for a login that no person made.
    #[serde(default)]
    pub confirm: Option<Vec<String>>,
    pub details: Details,
    pub note: Option<String>,
}

impl LoginStatus {
    /// Shows when the server will end this active login, or that it has done so by `now`.
    pub fn set_expected_end(&mut self, end: Timestamp, now: Timestamp) {
        if now < end {
            self.ends_at = Some(end);
        } else {
            self.state = LoginState::Ended;
            self.note = Some("it has expired".into());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginState {
    Active,
    /// Somebody is at a prompt or in a browser.
    Pending,
    Ended,
    /// Logged out here, but not yet revoked at the server.
    Revoking,
}

/// When a person's active login ends, if it is not used again.
#[derive(Debug, Serialize, Deserialize)]
pub struct LoginEnd {
    pub key: Key,
    /// `None` if the login has no known end.
    pub at: Option<Timestamp>,
    /// The login also ends at this time, unless a daemon renews its token first.
    #[serde(default)]
    pub token_expires_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeaseStatus {
    pub label: Label,
    pub id: String,
    pub expires_at: Timestamp,
    pub last_used: Timestamp,
    pub details: Details,
    pub note: Option<String>,
}

/// The last failure under one label. It is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureStatus {
    pub label: Label,
    pub at: Timestamp,
    #[serde(rename = "problem")]
    pub error: Error,
    /// Never set: a failure is forgotten when its login next works. It stays for `status -o json`.
    pub recovered: bool,
}
