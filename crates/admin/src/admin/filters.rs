//! The flags that choose tokens. A token must match all that are given.

use std::time::Duration;

use clap::builder::{
    NonEmptyStringValueParser as NonEmpty, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use kubecred_api::rancher::TokenKind;
use kubecred_sources::parse_duration;

const KINDS: [TokenKind; 6] = [
    TokenKind::KubecredLease,
    TokenKind::KubecredLogin,
    TokenKind::Session,
    TokenKind::Kubeconfig,
    TokenKind::ApiKey,
    TokenKind::System,
];

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Filters {
    /// Tokens of this user: a login name, a display name or an id
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub user: Option<String>,
    /// Tokens of these kinds
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', value_parser = kind_parser())]
    pub kinds: Vec<TokenKind>,
    /// Tokens that are scoped to this cluster: a name or an id
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub cluster: Option<String>,
    /// The kubecred logins on this machine, each with its first token
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub machine: Option<String>,
    /// The kubecred login that began with this token, and that token
    #[arg(long, value_name = "ID", value_parser = parse_token_name)]
    pub login: Option<String>,
    /// Kubeconfig tokens and API keys that no kubecred login is known to use
    #[arg(long)]
    pub not_kubecred: bool,
    /// Tokens that never expire
    #[arg(long)]
    pub never_expiring: bool,
    /// Tokens that are known to have been unused for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub unused_for: Option<Duration>,
    /// Tokens that have expired
    #[arg(long)]
    pub expired: bool,
    /// Tokens that will expire, but have a longer life than today's maximum
    #[arg(long)]
    pub outlives_maximum: bool,
    /// Tokens whose whole life is longer than this, or has no end
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub lasts_over: Option<Duration>,
    /// Tokens of deactivated or deleted users
    #[arg(long)]
    pub inactive_user: bool,
}

impl Filters {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the filters choose only by user, machine or login, and so match every token of a
    /// matching login, including those that it has yet to create.
    pub fn take_whole_logins(&self) -> bool {
        let others = Self { user: None, machine: None, login: None, ..self.clone() };
        !self.is_empty() && others.is_empty()
    }

    /// Whether a filter is a condition, such as `--expired`, and not the name of something.
    pub fn has_condition(&self) -> bool {
        !Self { user: None, cluster: None, machine: None, login: None, ..self.clone() }.is_empty()
    }
}

/// The kind's name in JSON and CSV, which never changes.
pub fn json_name(kind: TokenKind) -> &'static str {
    if kind == TokenKind::KubecredLease { "kubecred-lease" } else { kind.name() }
}

/// Takes a kind's name from a table or from JSON.
fn kind_parser() -> impl TypedValueParser<Value = TokenKind> {
    let value = |kind: TokenKind| PossibleValue::new(kind.name()).alias(json_name(kind));
    PossibleValuesParser::new(KINDS.map(value)).map(move |name| {
        KINDS.into_iter().find(|kind| value(*kind).matches(&name, false)).expect("a possible value")
    })
}

/// The user may have pasted a whole token, `NAME:SECRET`.
pub fn parse_token_name(text: &str) -> Result<String, String> {
    let name = text.split(':').next().unwrap_or_default().trim();
    if kubecred_api::rancher::is_token_id(name) {
        Ok(name.to_owned())
    } else {
        Err("that is not a token's name".into())
    }
}
