//! What the daemon tells about itself and what it holds. None of it is secret.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Details, Label, Moment, Problem};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub daemon: DaemonStatus,
    pub logins: Vec<LoginStatus>,
    pub leases: Vec<LeaseStatus>,
    pub failures: Vec<FailureStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub started_at: Moment,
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
    pub fn parse(value: Option<&str>) -> Result<Option<Self>, Problem> {
        let Some(value) = value.map(str::trim).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let kinds = [Self::Keyring, Self::File, Self::Memory];
        let kind = kinds.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(value));
        kind.map(Some).ok_or_else(|| {
            Problem::lasting(format!("KUBECRED_STORE is `{value}`, which is not a store"))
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
    pub ends_at: Option<Moment>,
    /// When the token held now stops working.
    pub token_expires_at: Option<Moment>,
    pub rolling: bool,
    pub details: Details,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginState {
    Active,
    /// Somebody is at a prompt or in a browser.
    Pending,
    Ended,
    /// Logged out here, but the server has yet to be told.
    Revoking,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeaseStatus {
    pub label: Label,
    pub id: String,
    pub expires_at: Moment,
    pub last_used: Moment,
    pub details: Details,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureStatus {
    pub label: Label,
    pub at: Moment,
    pub problem: Problem,
    /// Whether a credential has been obtained since.
    pub recovered: bool,
}
