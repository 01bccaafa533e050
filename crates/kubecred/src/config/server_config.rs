//! One server's table in `config.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use clap::ValueEnum;
use kubecred_api::http::Trust;
use kubecred_api::rancher::Provider;
use kubecred_login::Fingerprint;
use kubecred_protocol::Details;
use kubecred_sources::rancher::AuthFlow;
use kubecred_sources::{Source, Sources};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml_edit::Value;

use super::name_template::NameTemplate;

/// Unknown keys are refused, so that a misspelt `ca-fingerprint` or filter is not ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a server's table")]
pub struct ServerConfig {
    #[serde(deserialize_with = "parsed")]
    pub alias: Option<Alias>,
    #[serde(deserialize_with = "parsed")]
    pub ca_fingerprint: Option<Fingerprint>,
    pub auth_provider: Option<String>,
    #[serde(deserialize_with = "auth_flow")]
    pub auth_flow: Option<AuthFlow>,
    pub oidc_client_id: Option<String>,
    #[serde(deserialize_with = "parsed")]
    pub name: Option<NameTemplate>,
    pub clusters: Vec<String>,
    pub exclude: Vec<String>,
    pub confirm: Option<Confirm>,
    /// Comments to write beside items of `clusters`, by item. Reading the file leaves this empty.
    #[serde(skip)]
    pub cluster_comments: BTreeMap<String, String>,
}

/// A short name for a server, in lower case. It has no `.` or `:`, so it cannot hide a full host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alias(String);

/// Patterns of the clusters that a login guards, as with `login --confirm`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WrittenConfirm")]
pub struct Confirm(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "`confirm` is true, false, a pattern or a list of patterns")]
enum WrittenConfirm {
    Switch(bool),
    Pattern(String),
    Patterns(Vec<String>),
}

/// `login NAME` is a command for each of these, so none can be an alias.
static SOURCE_COMMANDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| Sources::new().iter().map(Source::command_name).collect());

impl ServerConfig {
    /// Whether somebody has chosen which contexts this server gets, or their names.
    pub fn has_sync_choices(&self) -> bool {
        self.name.is_some() || self.has_filters()
    }

    fn has_filters(&self) -> bool {
        !self.clusters.is_empty() || !self.exclude.is_empty()
    }

    /// Fills in the CA and the provider of a login, where none is saved yet.
    pub fn add_login_choices(&mut self, trust: &Trust, details: &Details) {
        self.ca_fingerprint = self.ca_fingerprint.or(Fingerprint::of_trust(trust));
        let provider = details.get("provider").map(|name| Provider::short_name(name));
        self.auth_provider = self.auth_provider.take().or(provider);
    }

    /// These choices, with the system's for whatever they leave out. As with the flags, `clusters`
    /// replaces both filters, and `exclude` alone adds to them.
    pub(super) fn over(self, system: Self) -> Self {
        let (clusters, exclude) = if self.clusters.is_empty() {
            (system.clusters, [system.exclude, self.exclude].concat())
        } else {
            (self.clusters, self.exclude)
        };
        Self {
            alias: self.alias.or(system.alias),
            ca_fingerprint: self.ca_fingerprint.or(system.ca_fingerprint),
            auth_provider: self.auth_provider.or(system.auth_provider),
            auth_flow: self.auth_flow.or(system.auth_flow),
            oidc_client_id: self.oidc_client_id.or(system.oidc_client_id),
            name: self.name.or(system.name),
            clusters,
            exclude,
            confirm: self.confirm.or(system.confirm),
            cluster_comments: self.cluster_comments,
        }
    }

    /// What a person's file, which now has `own`, needs so that [`Self::over`] gives these choices.
    /// A copy of a system value would hide the administrator's next change to it.
    pub(super) fn without(mut self, system: &Self, own: &Self) -> Self {
        let keeps_system_filters = own.clusters.is_empty()
            && self.clusters == system.clusters
            && system.exclude.iter().all(|pattern| self.exclude.contains(pattern));
        if keeps_system_filters {
            self.clusters.clear();
            self.exclude.retain(|it| own.exclude.contains(it) || !system.exclude.contains(it));
            // A pattern that both files list is here twice.
            let mut seen = BTreeSet::new();
            self.exclude.retain(|pattern| seen.insert(pattern.clone()));
        } else if self.clusters.is_empty() && system.has_filters() {
            self.clusters.push("*".into());
        }
        drop_inherited(&mut self.alias, system.alias.as_ref(), own.alias.as_ref());
        drop_inherited(
            &mut self.ca_fingerprint,
            system.ca_fingerprint.as_ref(),
            own.ca_fingerprint.as_ref(),
        );
        drop_inherited(
            &mut self.auth_provider,
            system.auth_provider.as_ref(),
            own.auth_provider.as_ref(),
        );
        drop_inherited(&mut self.auth_flow, system.auth_flow.as_ref(), own.auth_flow.as_ref());
        drop_inherited(
            &mut self.oidc_client_id,
            system.oidc_client_id.as_ref(),
            own.oidc_client_id.as_ref(),
        );
        drop_inherited(&mut self.name, system.name.as_ref(), own.name.as_ref());
        drop_inherited(&mut self.confirm, system.confirm.as_ref(), own.confirm.as_ref());
        self
    }

    /// Every key that kubecred writes, with its value if it is set.
    pub(super) fn to_values(&self) -> [(&'static str, Option<Value>); 8] {
        let list = |items: &[String]| (!items.is_empty()).then(|| Value::from_iter(items));
        [
            ("alias", self.alias.as_ref().map(|alias| alias.as_str().into())),
            ("ca-fingerprint", self.ca_fingerprint.map(|it| it.to_string().into())),
            ("auth-provider", self.auth_provider.as_ref().map(Value::from)),
            ("auth-flow", self.auth_flow.map(|flow| flow.name().into())),
            ("oidc-client-id", self.oidc_client_id.as_ref().map(Value::from)),
            ("name", self.name.as_ref().map(|template| template.to_string().into())),
            ("clusters", list(&self.clusters)),
            ("exclude", list(&self.exclude)),
        ]
    }
}

impl Alias {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Alias {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
        if !name.starts_with(|it: char| it.is_ascii_alphanumeric()) || !name.chars().all(is_allowed)
        {
            return Err("an alias has only ASCII letters, digits, `-` and `_`".into());
        }
        if SOURCE_COMMANDS.contains(&name.as_str()) {
            return Err(format!("`{name}` cannot be an alias, as `login {name}` is a command"));
        }
        Ok(Self(name))
    }
}

impl TryFrom<WrittenConfirm> for Confirm {
    type Error = &'static str;

    fn try_from(written: WrittenConfirm) -> Result<Self, Self::Error> {
        let patterns = match written {
            WrittenConfirm::Switch(true) => vec!["*".into()],
            WrittenConfirm::Switch(false) => Vec::new(),
            WrittenConfirm::Pattern(pattern) => vec![pattern],
            WrittenConfirm::Patterns(patterns) => patterns,
        };
        let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.trim().to_owned()).collect();
        if patterns.iter().any(String::is_empty) {
            return Err("a pattern in `confirm` is empty");
        }
        Ok(Self(patterns))
    }
}

/// Clears a value that only the system's file has.
fn drop_inherited<T: PartialEq>(value: &mut Option<T>, system: Option<&T>, own: Option<&T>) {
    if own.is_none() && value.as_ref() == system {
        *value = None;
    }
}

/// Reads a string with the same rules as the flag of the same name.
fn parsed<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    String::deserialize(deserializer)?.parse().map(Some).map_err(D::Error::custom)
}

fn auth_flow<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<AuthFlow>, D::Error> {
    AuthFlow::from_str(String::deserialize(deserializer)?.trim(), true).map(Some).map_err(|_| {
        let names: Vec<_> = AuthFlow::value_variants().iter().map(|flow| flow.name()).collect();
        D::Error::custom(format!("`auth-flow` is one of {}", names.join(", ")))
    })
}
