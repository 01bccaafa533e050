//! The template from which `sync` makes a context's name.

use std::fmt;
use std::str::FromStr;

const PLACEHOLDERS: [&str; 5] = ["{cluster}", "{id}", "{server}", "{alias}", "{account}"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameTemplate(String);

/// The values of a template's placeholders.
pub struct NameParts<'a> {
    pub cluster: &'a str,
    pub id: &'a str,
    pub server: &'a str,
    pub alias: &'a str,
    pub account: &'a str,
}

impl NameTemplate {
    pub fn uses_alias(&self) -> bool {
        self.0.contains("{alias}")
    }

    pub fn uses_account(&self) -> bool {
        self.0.contains("{account}")
    }

    /// Braces in a value stay as they are, so a cluster's name cannot act as a placeholder.
    pub fn fill(&self, parts: &NameParts<'_>) -> String {
        let values = [parts.cluster, parts.id, parts.server, parts.alias, parts.account];
        let fill_piece = |piece: &str| {
            let mut pairs = PLACEHOLDERS.iter().zip(values);
            let filled =
                pairs.find_map(|(name, value)| Some(piece.strip_suffix(name)?.to_owned() + value));
            filled.unwrap_or_else(|| piece.to_owned())
        };
        self.0.split_inclusive('}').map(fill_piece).collect()
    }
}

impl FromStr for NameTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let template = Self(text.trim().to_owned());
        let parts = NameParts { cluster: "x", id: "x", server: "x", alias: "x", account: "x" };
        match template.fill(&parts) {
            name if name.is_empty() => Err("a name template cannot be empty".into()),
            name if name.contains(['{', '}']) => {
                Err(format!("a name template's placeholders are {}", PLACEHOLDERS.join(", ")))
            }
            name if name.contains(char::is_control) => {
                Err("a name template cannot hold control characters".into())
            }
            _ => Ok(template),
        }
    }
}

impl fmt::Display for NameTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_placeholder_is_filled_once() {
        let template: NameTemplate = "{alias}/{cluster}-{id}@{server}:{account}!".parse().unwrap();
        let parts = NameParts { cluster: "{id}", id: "c-1", server: "r", alias: "w", account: "a" };
        assert_eq!(template.fill(&parts), "w/{id}-c-1@r:a!");
    }

    #[test]
    fn a_mistyped_template_is_refused() {
        for text in [" ", "{name}", "{cluster", "cluster}", "{{cluster}}", "a\nb"] {
            assert!(text.parse::<NameTemplate>().is_err(), "{text}");
        }
    }
}
