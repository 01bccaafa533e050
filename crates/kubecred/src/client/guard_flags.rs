//! The flags that set a login's guard, and the guard that a new login gets.

use kubecred_protocol::{Label, LoginDefaults, Result};

use crate::config::Config;

#[derive(Clone, Default, clap::Args)]
pub struct GuardFlags {
    /// Ask before a program gets a token: for any cluster, or for those whose name or id matches
    #[arg(long, value_name = "PATTERNS", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "*", value_delimiter = ',', value_parser = parse_pattern)]
    confirm: Vec<String>,
    /// Stop asking; without this flag, a login keeps the last one's --confirm
    #[arg(long, conflicts_with = "confirm")]
    no_confirm: bool,
}

impl GuardFlags {
    pub fn is_any_set(&self) -> bool {
        self.no_confirm || !self.confirm.is_empty()
    }

    /// Whether a word of a command line is one of these flags. Each is always one word.
    pub fn is_flag(word: &str) -> bool {
        matches!(word.split('=').next(), Some("--confirm" | "--no-confirm"))
    }

    /// The patterns of a new login. With no flag, those of the last login and of `config.toml`.
    ///
    /// `None` if this login changes nothing. It then keeps even a guard that another login sets
    /// while this one waits at its prompt.
    pub fn patterns(&self, label: &Label, previous: &LoginDefaults) -> Result<Option<Vec<String>>> {
        if self.is_any_set() {
            return Ok(Some(self.confirm.clone()));
        }
        let mut patterns = configured_patterns(&Config::load()?, label);
        if patterns.iter().all(|pattern| previous.confirm.contains(pattern)) {
            return Ok(None);
        }
        patterns.extend(previous.confirm.iter().cloned());
        patterns.sort();
        patterns.dedup();
        Ok(Some(patterns))
    }
}

/// The `confirm` that `config.toml` has for a login's Rancher server or OIDC issuer.
pub fn configured_patterns(config: &Config, label: &Label) -> Vec<String> {
    config.confirm(&label.server)
}

/// The clusters that these patterns guard, in words.
pub fn guarded_clusters(patterns: &[String]) -> String {
    if patterns.iter().any(|pattern| pattern == "*") {
        return "any cluster".into();
    }
    patterns.join(", ")
}

fn parse_pattern(text: &str) -> Result<String, &'static str> {
    let pattern = text.trim();
    if pattern.is_empty() {
        return Err("a pattern cannot be empty; to guard every cluster, use --confirm alone");
    }
    Ok(pattern.to_owned())
}
