//! The claims of a service account token.

use kubecred_protocol::{Secret, Timestamp};
use serde_json::Value;

use super::NamespacedName;
use crate::oauth::jwt::Jwt;

/// The signature is not verified: only the API server decides whether a token is valid.
#[derive(Clone, Debug, Default)]
pub struct TokenClaims {
    /// The `kid` of the key that signed the token.
    pub key_id: Option<String>,
    pub account: Option<NamespacedName>,
    pub expires_at: Option<Timestamp>,
    /// When a projected token is meant to expire. The API server extends its `exp` to a year.
    pub warn_after: Option<Timestamp>,
    /// The uids of the account and the bound object. Deleting either invalidates the token.
    pub bound_uids: [Option<String>; 4],
}

impl TokenClaims {
    /// Returns no claims for a token that is not a JWT.
    pub fn parse(token: &Secret) -> Self {
        let Some(Jwt { header, claims, .. }) = Jwt::parse(token) else { return Self::default() };
        let text =
            |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let kubernetes = &claims["kubernetes.io"];
        Self {
            key_id: text(&header["kid"]),
            account: claims["sub"].as_str().and_then(NamespacedName::from_subject),
            expires_at: claims["exp"].as_i64().map(Timestamp::from_seconds),
            warn_after: kubernetes["warnafter"].as_i64().map(Timestamp::from_seconds),
            bound_uids: ["serviceaccount", "pod", "secret", "node"].map(|kind| match kind {
                // A pod's token also names the pod's node, but is not bound to the node.
                "node" if kubernetes["pod"].is_object() => None,
                _ => text(&kubernetes[kind]["uid"]),
            }),
        }
    }
}
