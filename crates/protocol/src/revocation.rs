//! An entry of the revocation queue, and the result of working on it.
//!
//! The serialised names in this file are part of the store's format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Login, Secret, Timestamp};

/// Why tokens are to be revoked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevocationReason {
    /// The login was renewed, and a new token replaces this one.
    #[serde(rename = "rolled")]
    Renewed,
    /// A new login replaced this one, or it reached its time limit. Its leases are left to expire.
    Superseded,
    /// The user logged out. Everything made from the login is revoked too.
    LoggedOut,
    /// The export with this id has ended.
    ExportEnded(String),
    /// The tokens were created, and then not stored or served.
    Discarded,
    /// Requests for tokens got no reply. The source finds any such token by one of these marks.
    RepliesLost(Vec<String>),
}

impl RevocationReason {
    /// Whether the entry's login was stored, and is now being given up.
    pub fn ends_login(&self) -> bool {
        matches!(self, Self::Renewed | Self::Superseded | Self::LoggedOut)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenToRevoke {
    pub id: String,
    pub expires_at: Option<Timestamp>,
    /// Kept only for an unscoped lease, which can revoke tokens if its login no longer works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

impl TokenToRevoke {
    pub fn new(id: impl Into<String>, expires_at: Option<Timestamp>) -> Self {
        Self { id: id.into(), expires_at, secret: None }
    }

    pub fn of_login(login: &Login) -> Self {
        Self::new(&login.id, login.expires_at)
    }
}

/// Tokens that a source adds to the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewRevocation {
    /// Names the server, and authenticates. It is revoked only if `tokens` has its id.
    pub login: Login,
    pub reason: RevocationReason,
    pub tokens: Vec<TokenToRevoke>,
}

impl NewRevocation {
    /// Revokes a login that will not be stored.
    pub fn discard(login: Login) -> Self {
        let tokens = vec![TokenToRevoke::of_login(&login)];
        Self { login, reason: RevocationReason::Discarded, tokens }
    }
}

/// One attempt at an entry of the queue.
#[derive(Clone, Debug)]
pub struct RevocationAttempt {
    pub reason: RevocationReason,
    /// The source removes each token that the server says is gone, and adds any that it finds. If
    /// the attempt fails, the entry keeps what is left.
    pub tokens: Vec<TokenToRevoke>,
    /// The same user's present login, if there is one. It can authenticate too.
    pub current_login: Option<Arc<Login>>,
}

/// The result of an attempt that finished its entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revocation {
    /// The server deleted this many tokens. It is 0 if there was nothing to delete.
    Revoked(usize),
    /// The server deleted `count` tokens. `remainder` is a sentence that tells the user which
    /// others may exist, and why nothing can revoke them.
    Partial { count: usize, remainder: String },
    /// The source or its server cannot revoke these tokens, so they work until they expire.
    Unsupported,
}
