//! The name of an object in a namespace.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const SUBJECT_PREFIX: &str = "system:serviceaccount:";

/// Names a service account or a Secret. Logins store it, so its serialised names never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

impl NamespacedName {
    /// The account that a token's `sub` names.
    pub fn from_subject(subject: &str) -> Option<Self> {
        let (namespace, name) = subject.strip_prefix(SUBJECT_PREFIX)?.split_once(':')?;
        Self::new(namespace, name)
    }

    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        (is_valid(namespace, 63) && is_valid(name, 253))
            .then(|| Self { namespace: namespace.into(), name: name.into() })
    }
}

fn is_valid(part: &str, max_length: usize) -> bool {
    let is_alphanumeric =
        |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    part.len() <= max_length
        && part.starts_with(is_alphanumeric)
        && part.chars().all(|character| is_alphanumeric(character) || "-.".contains(character))
}

impl FromStr for NamespacedName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let from_path =
            || text.split_once('/').and_then(|(namespace, name)| Self::new(namespace, name));
        Self::from_subject(text).or_else(from_path).ok_or_else(|| {
            "write NAMESPACE/NAME in lower-case letters, digits, `-` and `.`, such as ci/deployer"
                .into()
        })
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_named_by_path_or_by_user_name() {
        for text in ["ci/deployer", " ci/deployer\n", "system:serviceaccount:ci:deployer"] {
            assert_eq!(text.parse::<NamespacedName>().unwrap().to_string(), "ci/deployer");
        }
    }

    #[test]
    fn a_name_cannot_reach_another_path() {
        for text in ["deployer", "ci/", "/a", "ci/..", "ci/a/b", "ci/a?b", "CI/a", "ci/a%2f"] {
            assert!(text.parse::<NamespacedName>().is_err(), "{text}");
        }
    }
}
