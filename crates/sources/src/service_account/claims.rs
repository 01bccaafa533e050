use kubecred_protocol::{Moment, Secret};
use serde_json::Value;

use super::Name;
use crate::jwt::Jwt;

/// What a token says of itself. Nothing is verified: the API server decides what a token is worth.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// The `kid` of the key that signed it.
    pub key: Option<String>,
    pub account: Option<Name>,
    pub expires_at: Option<Moment>,
    /// The intended end of a projected token, whose `exp` is a year away.
    pub warn_after: Option<Moment>,
    /// The uids of the account and the bound object. The token dies with either.
    pub owners: [Option<String>; 4],
}

impl Claims {
    /// Empty for a token that is not a JWT.
    pub fn of(token: &Secret) -> Self {
        let Some(Jwt { header, claims: body, .. }) = Jwt::parse(token) else {
            return Self::default();
        };
        let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let own = &body["kubernetes.io"];
        Self {
            key: text(&header["kid"]),
            account: body["sub"].as_str().and_then(Name::of_subject),
            expires_at: body["exp"].as_i64().map(Moment::from_seconds),
            warn_after: own["warnafter"].as_i64().map(Moment::from_seconds),
            owners: ["serviceaccount", "pod", "secret", "node"].map(|kind| match kind {
                // A pod's token names its node too, but does not die with it.
                "node" if own["pod"].is_object() => None,
                _ => text(&own[kind]["uid"]),
            }),
        }
    }
}
