//! What Rancher records about a token, in one form for both token APIs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bearer::EXT_PREFIX;

/// The names of tokens that Rancher creates for internal use start with one of these.
const SYSTEM_PREFIXES: [&str; 6] =
    ["kubectl-shell-", "agent-", "compose-token-", "helm-token-", "drain-node-", "telemetry-"];
/// Their kind labels. Only older servers have a `telemetry` token, which has that name too.
const SYSTEM_KINDS: [&str; 8] = [
    "kubectl-shell",
    "agent",
    "compose",
    "helm",
    "drain-node",
    "telemetry",
    "provisioning",
    "autoscaler",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about a token")]
pub struct TokenRecord {
    /// The token's name, prefixed with `ext/` for an ext token.
    pub id: String,
    pub kind: TokenKind,
    pub user: String,
    pub cluster: Option<String>,
    pub description: String,
    pub created: Option<jiff::Timestamp>,
    /// `None` if the token never expires.
    pub ttl: Option<Duration>,
    pub last_used: Option<jiff::Timestamp>,
    pub enabled: bool,
    pub expired: bool,
    /// The name with which its user logged in at the provider. `/v3/tokens` does not give it.
    #[serde(default)]
    pub login_name: Option<String>,
    /// Whether the server is known to keep only a hash of the secret.
    #[serde(default)]
    pub is_hashed: bool,
    /// Whether another object, such as a cloud credential, owns the token.
    #[serde(default)]
    pub has_owner: bool,
}

/// What a token was created for. kubecred's tokens are recognised by their description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TokenKind {
    KubecredLease,
    KubecredLogin,
    Session,
    Kubeconfig,
    ApiKey,
    System,
}

/// Where a token came from, according to [`TokenKind::description`]. The token's owner can write
/// any description, so an origin says nothing about another user's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    pub machine: &'a str,
    pub first_token_id: &'a str,
    pub chain_id: &'a str,
    /// The version of kubecred. Version 0.1.0 did not write it.
    pub version: Option<&'a str>,
    /// The CI system and its id of the job, such as `gitlab:4711`.
    pub job: Option<&'a str>,
}

impl Origin<'_> {
    /// Stands for the first token's id in that token's own description, as Rancher picks the id.
    pub const ITSELF: &'static str = "itself";
}

impl TokenRecord {
    /// Stands in for the record of a working token, when Rancher will not show the real one.
    pub fn placeholder(id: &str, kind: TokenKind) -> Self {
        Self {
            id: id.to_owned(),
            kind,
            user: id.to_owned(),
            cluster: None,
            description: String::new(),
            created: None,
            ttl: None,
            last_used: None,
            enabled: true,
            expired: false,
            login_name: None,
            is_hashed: false,
            has_owner: false,
        }
    }

    pub fn expires(&self) -> Option<jiff::Timestamp> {
        self.created?.checked_add(self.ttl?).ok()
    }

    pub fn is_ext(&self) -> bool {
        self.id.starts_with(EXT_PREFIX)
    }

    pub fn is_live(&self) -> bool {
        self.enabled && !self.expired
    }

    /// `None` unless kubecred created the token.
    pub fn origin(&self) -> Option<Origin<'_>> {
        if !self.kind.is_ours() {
            return None;
        }
        let (_, rest) = self.description.split_once(" on ")?;
        let (rest, chain_id) = rest.rsplit_once(", chain ")?;
        let (machine, rest) = rest.rsplit_once(", first login ")?;
        let named = rest.split(',').next()?;
        let first_token_id = if named == Origin::ITSELF { &self.id } else { named };
        let field = |name| rest.split(", ").skip(1).find_map(|field| field.strip_prefix(name));
        let version = field("version ");
        Some(Origin { machine, first_token_id, chain_id, version, job: field("job ") })
    }

    /// Whether [`TokenKind::description`] wrote this chain id on the token.
    pub fn belongs_to_chain(&self, chain_id: &str) -> bool {
        self.kind.is_ours() && self.description.ends_with(&format!(", chain {chain_id}"))
    }
}

impl TokenKind {
    /// Whether kubecred created the token.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::KubecredLease | Self::KubecredLogin)
    }

    /// The name in tables and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::KubecredLease => "kubecred-token",
            Self::KubecredLogin => "kubecred-login",
            Self::Session => "session",
            Self::Kubeconfig => "kubeconfig",
            Self::ApiKey => "api-key",
            Self::System => "system",
        }
    }

    /// The description for a new token of this kind. It tells administrators where the token came
    /// from. All tokens that descend from one login share `chain_id`, so `logout` can find them.
    ///
    /// Version 0.1.0 reads these too, so the chain id stays last.
    pub fn description(self, first_token_id: &str, job: Option<&str>, chain_id: &str) -> String {
        let host = gethostname::gethostname();
        let host = host.to_string_lossy();
        let kind = if self == Self::KubecredLogin { "kubecred login" } else { "kubecred lease" };
        let version = env!("CARGO_PKG_VERSION");
        let job = job.map(|job| format!(", job {job}")).unwrap_or_default();
        format!(
            "{kind} on {host}, first login {first_token_id}, version {version}{job}, chain {chain_id}"
        )
    }

    pub(super) fn classify(name: &str, description: &str, label: &str) -> Self {
        let is_marked = |start| description.starts_with(start) && description.contains(", chain ");
        if SYSTEM_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || SYSTEM_KINDS.contains(&label)
            || name == "telemetry"
        {
            return Self::System;
        }
        match label {
            "session" => Self::Session,
            "kubeconfig" => Self::Kubeconfig,
            _ if is_marked("kubecred lease on ") => Self::KubecredLease,
            _ if is_marked("kubecred login on ") => Self::KubecredLogin,
            _ => Self::ApiKey,
        }
    }
}

/// Reads the `ttl` of token `id`. No expiry is 0 in v3 and -1 in ext. A v3 token with a negative
/// ttl has expired.
pub(super) fn lifetime(id: &str, milliseconds: i64) -> Option<Duration> {
    match u64::try_from(milliseconds) {
        Ok(0) => None,
        Ok(milliseconds) => Some(Duration::from_millis(milliseconds)),
        Err(_) => (!id.starts_with(EXT_PREFIX)).then_some(Duration::ZERO),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(description: String) -> TokenRecord {
        let kind = TokenKind::classify("token-a", &description, "");
        TokenRecord { description, ..TokenRecord::placeholder("token-a", kind) }
    }

    #[test]
    fn a_first_token_that_kubecred_created_is_its_own_origin() {
        let first = format!("{}, request 1", Origin::ITSELF);
        let record = described(TokenKind::KubecredLogin.description(&first, None, "c"));
        let origin = record.origin().unwrap();
        assert_eq!((origin.first_token_id, origin.job), ("token-a", None));
    }

    #[test]
    fn a_description_gives_the_version_and_the_job() {
        let kind = TokenKind::KubecredLease;
        let record = described(kind.description("token-f, export e", Some("gitlab:7"), "c"));
        let origin = record.origin().unwrap();
        assert_eq!((origin.first_token_id, origin.chain_id), ("token-f", "c"));
        assert_eq!(origin.version, Some(env!("CARGO_PKG_VERSION")));
        assert_eq!(origin.job, Some("gitlab:7"));
        assert!(record.belongs_to_chain("c"));
    }

    #[test]
    fn a_description_by_version_0_1_0_is_still_read() {
        let record = described("kubecred lease on pc, first login token-f, chain c".into());
        let expected = Origin {
            machine: "pc",
            first_token_id: "token-f",
            chain_id: "c",
            version: None,
            job: None,
        };
        assert_eq!(record.origin(), Some(expected));
    }
}
