//! One parsed kubeconfig file. Its lists and entry names are validated here, and the fields of
//! each entry in `view`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Error, MAX_FILE_BYTES, Section, yaml};

pub(crate) const CURRENT_CONTEXT: &str = "current-context";

pub(crate) struct Document {
    pub path: PathBuf,
    pub value: Value,
}

impl Document {
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Error::TooLarge { path });
        }
        let document = Self { value: yaml::parse(bytes, &path)?, path };
        document.validate().map_err(|problem| Error::invalid(&document.path, problem))?;
        Ok(document)
    }

    pub(crate) fn entries(&self, section: Section) -> &[Value] {
        self.value[section.list_key()].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn current_context(&self) -> Option<&str> {
        self.value[CURRENT_CONTEXT].as_str().filter(|name| !name.is_empty())
    }

    fn validate(&self) -> Result<(), String> {
        let value = &self.value;
        let is_config = value["kind"].is_null() || value["kind"] == "" || value["kind"] == "Config";
        if !(value.is_null() || value.is_object() && is_config) {
            return Err(
                "this is not a kubeconfig (`kind: Config`); check that it is the right file".into(),
            );
        }
        if !matches!(value[CURRENT_CONTEXT], Value::Null | Value::String(_)) {
            return Err(format!("`{CURRENT_CONTEXT}` must be the name of a context"));
        }
        for section in Section::ALL {
            let key = section.list_key();
            if !matches!(value[key], Value::Null | Value::Array(_)) {
                return Err(format!("`{key}` must be a list, with `- ` before each entry"));
            }
            let mut names = HashSet::new();
            for (number, entry) in (1..).zip(self.entries(section)) {
                if !matches!(entry, Value::Null | Value::Object(_))
                    || !matches!(entry["name"], Value::Null | Value::String(_))
                {
                    return Err(format!(
                        "entry {number} of `{key}` needs `name:` and `{section}:`"
                    ));
                }
                let name = entry_name(entry);
                if !names.insert(name) {
                    return Err(format!("two {key} are named {name:?}; rename or remove one"));
                }
            }
        }
        Ok(())
    }
}

/// kubectl treats a missing name as the empty string.
pub(crate) fn entry_name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}
