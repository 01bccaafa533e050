//! One parsed file, checked as far as its lists of named entries.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::encoding::Encoding;
use crate::yaml::{self, Node};
use crate::{Error, MAX_FILE_BYTES};

pub(crate) const CURRENT_CONTEXT: &str = "current-context";

/// One of a kubeconfig's lists of named entries. Displays as the name of one entry, `cluster`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    Clusters,
    Users,
    Contexts,
}

impl Section {
    pub const ALL: [Self; 3] = [Self::Clusters, Self::Users, Self::Contexts];

    pub(crate) fn list_key(self) -> &'static str {
        match self {
            Self::Clusters => "clusters",
            Self::Users => "users",
            Self::Contexts => "contexts",
        }
    }

    /// The key beside `name` that holds an entry's fields.
    pub(crate) fn body_key(self) -> &'static str {
        match self {
            Self::Clusters => "cluster",
            Self::Users => "user",
            Self::Contexts => "context",
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.body_key())
    }
}

pub(crate) struct Document {
    pub path: PathBuf,
    pub encoding: Encoding,
    /// Always ends in a line break unless empty, so that the last line is like any other.
    pub text: String,
    pub lacks_final_newline: bool,
    pub root: Node,
    pub value: Value,
}

impl Document {
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Error::TooLarge { path });
        }
        let (mut text, encoding) = Encoding::decode(bytes, &path)?;
        let lacks_final_newline = !text.is_empty() && !text.ends_with(['\n', '\r']);
        if lacks_final_newline {
            text.push_str(yaml::line_ending(&text));
        }
        let (root, value) = yaml::parse(&text, &path)?;
        let document = Self { path, encoding, text, lacks_final_newline, root, value };
        document.check().map_err(|problem| Error::invalid(&document.path, problem))?;
        Ok(document)
    }

    pub(crate) fn entries(&self, section: Section) -> &[Value] {
        self.value[section.list_key()].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn current_context(&self) -> Option<&str> {
        self.value[CURRENT_CONTEXT].as_str().filter(|name| !name.is_empty())
    }

    fn check(&self) -> Result<(), String> {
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

/// kubectl takes a missing name as the empty one.
pub(crate) fn entry_name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}
