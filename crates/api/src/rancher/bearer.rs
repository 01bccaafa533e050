//! The text form of Rancher's tokens and their ids.

use kubecred_protocol::{Error, Result, Secret};
use serde::{Deserialize, Serialize};

pub const EXT_PREFIX: &str = "ext/";

/// Which of Rancher's two token APIs a token belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenApi {
    V3,
    Ext,
}

impl TokenApi {
    pub const ALL: [Self; 2] = [Self::V3, Self::Ext];

    pub fn of(token_id: &str) -> Self {
        if token_id.starts_with(EXT_PREFIX) { Self::Ext } else { Self::V3 }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::V3 => "/v3/tokens",
            Self::Ext => "/apis/ext.cattle.io/v1/tokens",
        }
    }
}

/// A Rancher token: `name:secret`, or `ext/name:secret`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Bearer(Secret);

impl Bearer {
    /// Takes a key as people paste it: padded, quoted, or after the word `Bearer`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_matches(['"', '\'']);
        let text = text.strip_prefix("Bearer ").unwrap_or(text).trim();
        let (id, secret) = text.split_once(':').unwrap_or_default();
        let is_secret = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_token_id(id) || !is_secret {
            return Err(Error::permanent("that is not a Rancher API key")
                .hint("give the whole bearer token, which looks like token-abc12:SECRET"));
        }
        Ok(Self(text.into()))
    }

    /// The part before the colon, which is not secret.
    pub fn id(&self) -> &str {
        self.0.expose().split(':').next().unwrap_or_default()
    }

    /// The whole token, as it is sent in the `Authorization` header.
    pub fn secret(&self) -> &Secret {
        &self.0
    }
}

/// Whether this is a Kubernetes object name, perhaps after `ext/`.
pub fn is_token_id(id: &str) -> bool {
    let name = id.strip_prefix(EXT_PREFIX).unwrap_or(id);
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_read_as_pasted() {
        assert_eq!(
            Bearer::parse(" \"Bearer token-a:s\"\n").unwrap().secret().expose(),
            "token-a:s"
        );
        assert_eq!(Bearer::parse("ext/token-b:s").unwrap().id(), "ext/token-b");
    }

    #[test]
    fn a_malformed_token_is_refused() {
        for text in ["token-a", ":s", "token-a:", "../x:s", "token-a:s s", "token-a:s\r\nX: y"] {
            assert!(Bearer::parse(text).is_err(), "{text}");
        }
    }
}
