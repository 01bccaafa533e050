//! The terms that sources and the lifecycle share.

use serde::{Deserialize, Serialize};

use crate::Key;

/// What a lease is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Nothing,
    /// A login that a person makes.
    Personal(Key),
    /// A login made, whenever needed, from a secret that the caller sends.
    Supplied(Key),
}

/// Who makes a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Daemon,
    Caller,
}

impl Basis {
    pub fn key(self) -> Option<Key> {
        match self {
            Self::Nothing => None,
            Self::Personal(key) | Self::Supplied(key) => Some(key),
        }
    }
}

/// Why a login's token is given up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retirement {
    /// It made its own successor.
    Rolled,
    /// A new login took its place, or it reached its limit. Its leases are left to expire.
    Superseded,
    /// Revoke all that was made under it, these leases included.
    LoggedOut(Vec<String>),
}

/// What a check found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It still works, but should be replaced now.
    Outdated,
    Revoked,
}
