//! Tokens of both APIs, as the server stores them and as tests see them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::User;

/// A token for a test to plant. The default is an unscoped v3 key that never expires.
#[derive(Clone, Copy, Default)]
pub struct ApiKey<'a> {
    pub ext: bool,
    pub cluster: Option<&'a str>,
    pub ttl: Option<Duration>,
    pub description: &'a str,
    /// The kind label, which also begins the name: `session`, `kubeconfig`, `kubectl-shell`,
    /// `agent`, `compose`, `helm` or `drain-node`.
    pub kind: Option<&'a str>,
}

/// A token as the server sees it at one moment.
#[derive(Clone)]
pub struct TokenInfo {
    pub name: String,
    /// `name:secret` or `ext/name:secret`.
    pub bearer: String,
    pub ext: bool,
    /// The owner's login name.
    pub user: String,
    pub cluster: Option<String>,
    pub kind: Option<String>,
    pub description: String,
    /// `None`, like `expires`, for a token that never expires.
    pub ttl: Option<Duration>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub enabled: bool,
    /// Whether it would be accepted now.
    pub live: bool,
}

impl std::fmt::Debug for TokenInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(&self.name)
            .field("user", &self.user)
            .field("cluster", &self.cluster)
            .field("description", &self.description)
            .field("expires", &self.expires)
            .field("live", &self.live)
            .finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(super) struct NewToken {
    pub ext: bool,
    pub kind: Option<String>,
    pub cluster: Option<String>,
    pub description: String,
    /// 0 never expires.
    pub ttl_ms: i64,
    pub labels: BTreeMap<String, String>,
}

impl From<&ApiKey<'_>> for NewToken {
    fn from(key: &ApiKey<'_>) -> Self {
        Self {
            ext: key.ext,
            kind: key.kind.map(str::to_owned),
            cluster: key.cluster.map(str::to_owned),
            description: key.description.to_owned(),
            ttl_ms: key.ttl.map_or(0, |ttl| ttl.as_millis().try_into().unwrap_or(0)),
            labels: BTreeMap::new(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Token {
    pub serial: usize,
    pub name: String,
    pub secret: String,
    pub hash: Option<Vec<u8>>,
    pub ext: bool,
    pub user: User,
    pub kind: Option<String>,
    pub cluster: Option<String>,
    pub description: String,
    pub labels: BTreeMap<String, String>,
    pub ttl_ms: i64,
    /// The exact moment. The API shows, and expiry counts from, the whole second.
    pub issued: Timestamp,
    pub last_used: Option<Timestamp>,
    /// When an ext token was last patched.
    pub updated: Option<Timestamp>,
    pub annotations: BTreeMap<String, String>,
    /// The kind and name of the object that owns the token.
    pub owner: Option<(String, String)>,
    /// When it was disabled or deleted.
    pub revoked: Option<Timestamp>,
}

impl Token {
    pub fn bearer(&self) -> String {
        format!("{}{}:{}", if self.ext { "ext/" } else { "" }, self.name, self.secret)
    }

    pub fn matches(&self, bearer: &str) -> bool {
        match &self.hash {
            Some(hash) => Sha256::digest(bearer)[..] == hash[..],
            None => self.bearer() == bearer,
        }
    }

    pub fn is_kind(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    pub fn created(&self) -> Timestamp {
        whole_seconds(self.issued)
    }

    pub fn expires(&self) -> Option<Timestamp> {
        let end = self.created().saturating_add(SignedDuration::from_millis(self.ttl_ms));
        end.ok().filter(|_| self.ttl_ms != 0)
    }

    /// Empty for never.
    pub fn expires_text(&self) -> String {
        self.expires().map(|end| whole_seconds(end).to_string()).unwrap_or_default()
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires().is_some_and(|end| end <= now)
    }

    pub fn uuid(&self) -> String {
        format!("00000000-0000-4000-8000-{:012x}", self.serial)
    }

    /// Adds the `annotations` and `ownerReferences` that a v3 token has to `metadata`.
    pub fn add_ownership(&self, metadata: &mut Value) {
        for (key, value) in &self.annotations {
            metadata["annotations"][key] = json!(value);
        }
        if self.hash.is_some() && !self.ext {
            metadata["annotations"]["authn.management.cattle.io/token-hashed"] = json!("true");
        }
        if let Some((kind, name)) = &self.owner {
            metadata["ownerReferences"] = json!([{
                "apiVersion": "management.cattle.io/v3", "kind": kind, "name": name,
                "uid": "00000000-0000-4000-9000-000000000000",
            }]);
        }
    }
}

/// The name within a bearer of either format.
pub(super) fn name_of(bearer: &str) -> &str {
    let name = bearer.split_once(':').map_or(bearer, |(name, _secret)| name);
    name.strip_prefix("ext/").unwrap_or(name)
}

pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).expect("rounding keeps a time in range")
}
