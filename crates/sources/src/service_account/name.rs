use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const SUBJECT_PREFIX: &str = "system:serviceaccount:";

/// The name of an account or a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub namespace: String,
    pub name: String,
}

impl Name {
    /// The account that a token's `sub` names.
    pub fn of_subject(subject: &str) -> Option<Self> {
        let (namespace, name) = subject.strip_prefix(SUBJECT_PREFIX)?.split_once(':')?;
        Self::new(namespace, name)
    }

    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        (is_valid(namespace, 63) && is_valid(name, 253))
            .then(|| Self { namespace: namespace.into(), name: name.into() })
    }
}

fn is_valid(part: &str, limit: usize) -> bool {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    part.len() <= limit
        && part.starts_with(is_plain)
        && part.chars().all(|it| is_plain(it) || "-.".contains(it))
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let plain = || text.split_once('/').and_then(|(space, name)| Self::new(space, name));
        Self::of_subject(text).or_else(plain).ok_or_else(|| {
            "write NAMESPACE/NAME in lower-case letters, digits, `-` and `.`, such as ci/deployer"
                .into()
        })
    }
}

impl fmt::Display for Name {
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
            assert_eq!(text.parse::<Name>().unwrap().to_string(), "ci/deployer");
        }
    }

    #[test]
    fn a_name_cannot_reach_another_path() {
        for text in ["deployer", "ci/", "/a", "ci/..", "ci/a/b", "ci/a?b", "CI/a", "ci/a%2f"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}
