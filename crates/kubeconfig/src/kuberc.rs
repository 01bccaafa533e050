//! The part of kubectl's preferences file that can forbid exec plugins.

use std::path::Path;

use serde_json::Value;

use crate::{Error, file, yaml};

/// `credentialPluginPolicy`, which kubectl obeys from 1.35.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PluginPolicy {
    AllowAll,
    DenyAll,
    /// The commands that may run.
    Allowlist(Vec<String>),
}

impl PluginPolicy {
    /// A missing file allows every plugin.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let bytes = file::read_if_present(path)?.unwrap_or_default();
        let preferences = yaml::parse(&bytes, path)?;
        let command =
            |entry: &Value| entry["command"].as_str().or(entry["name"].as_str()).map(str::to_owned);
        match preferences["credentialPluginPolicy"].as_str().unwrap_or_default() {
            "" | "AllowAll" => Ok(Self::AllowAll),
            "DenyAll" => Ok(Self::DenyAll),
            "Allowlist" => {
                let entries = preferences["credentialPluginAllowlist"].as_array();
                Ok(Self::Allowlist(entries.into_iter().flatten().filter_map(command).collect()))
            }
            _ => Err(Error::invalid(
                path,
                "`credentialPluginPolicy` must be AllowAll, DenyAll or Allowlist",
            )),
        }
    }
}
