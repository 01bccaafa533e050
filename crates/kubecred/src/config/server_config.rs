//! One server's table in `config.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use kubecred_api::http::Trust;
use kubecred_api::rancher::Provider;
use kubecred_login::Fingerprint;
use kubecred_protocol::Details;
use kubecred_sources::Sources;
use kubecred_sources::rancher::AuthFlow;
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
    /// Patterns of the clusters that a login guards, as with `login --confirm`.
    pub confirm: Vec<String>,
    /// Comments to write beside items of `clusters`, by item. Reading the file leaves this empty.
    #[serde(skip)]
    pub cluster_comments: BTreeMap<String, String>,
}

/// A short name for a server, in lower case. It has no `.` or `:`, so it cannot hide a full host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias(String);

impl ServerConfig {
    /// Whether somebody has chosen which contexts this server gets, or their names.
    pub fn has_sync_choices(&self) -> bool {
        self.name.is_some() || !self.clusters.is_empty() || !self.exclude.is_empty()
    }

    /// Fills in the CA and the provider of a login, where none is saved yet.
    pub fn add_login_choices(&mut self, trust: &Trust, details: &Details) {
        self.ca_fingerprint = self.ca_fingerprint.or(Fingerprint::of_trust(trust));
        let provider = details.get("provider").map(|name| Provider::short_name(name));
        self.auth_provider = self.auth_provider.take().or(provider);
    }

    /// Every key, with its value if it is set.
    pub(super) fn to_values(&self) -> [(&'static str, Option<Value>); 9] {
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
            ("confirm", list(&self.confirm)),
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
        if Sources::new().iter().any(|source| source.command_name() == name) {
            return Err(format!("`{name}` cannot be an alias, as `login {name}` is a command"));
        }
        Ok(Self(name))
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
