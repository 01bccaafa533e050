//! The Rancher releases that the double imitates, and the options that change their defaults.

/// The minor releases whose behaviour differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// No ext tokens or idle timeout. The cluster proxy answers a bad token with 401, not 403.
    V2_8,
    /// ext tokens, which cannot be scoped and which `/v3/tokens` refuses.
    V2_12,
    /// `/v1-public`, short login replies, and ext tokens with a scope that only ACE enforces.
    V2_13,
    /// Like 2.13, and the first that can run without `/v3-public`.
    V2_14,
    /// `/v3/tokens` accepts ext tokens, and discovery on `local` is redirected to the root.
    V2_15,
}

impl Generation {
    pub const ALL: [Self; 5] = [Self::V2_8, Self::V2_12, Self::V2_13, Self::V2_14, Self::V2_15];

    /// What `/rancherversion` reports.
    pub fn version(self) -> &'static str {
        match self {
            Self::V2_8 => "v2.8.6",
            Self::V2_12 => "v2.12.3",
            Self::V2_13 => "v2.13.1",
            Self::V2_14 => "v2.14.4",
            Self::V2_15 => "v2.15.0",
        }
    }
}

/// Departures from a generation's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Switch {
    /// `/v3-public` answers 404.
    NoV3Public,
    /// `/v3/tokens` answers 404.
    NoV3Tokens,
    /// The ext token API answers 404.
    NoExtTokens,
    /// The ext token API answers 503, as an aggregated API can while the rest works.
    ExtUnavailable,
    /// The local provider is not listed, and its login answers 404.
    HideLocalProvider,
    /// Tokens made from now on are checked against a hash. OIDC access tokens get 401.
    TokenHashing,
    /// Rancher cannot read its own API server. A good token gets 401 if hashing is on or its user
    /// is not local. For other callers, `GET` and `DELETE` of a v3 token answer 404.
    ApiServerDown,
}
