//! The flags of `wrap`.

use std::path::PathBuf;
use std::time::Duration;

use crate::parse_duration;

#[derive(clap::Args)]
pub struct WrapFlags {
    // The caller applies this flag itself, when it computes the plugin's key.
    /// A variable that decides the plugin's identity; `AWS_*` matches a prefix
    #[arg(long, value_name = "NAME", value_parser = parse_variable_patterns)]
    key_env: Vec<String>,
    /// A file that decides the plugin's identity
    #[arg(long, value_name = "FILE")]
    pub key_file: Vec<PathBuf>,
    /// Stop the plugin after this long [default: 1m, or 5m on a terminal]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// What to tell the user if the plugin is not installed
    #[arg(long, value_name = "TEXT")]
    pub install_hint: Option<String>,
    /// The plugin and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

/// Refuses a pattern that can match nothing, which would silently leave a variable out of the key.
fn parse_variable_patterns(text: &str) -> Result<String, &'static str> {
    let is_pattern = |pattern: &str| {
        let name = pattern.trim().strip_suffix('*').unwrap_or(pattern.trim());
        !name.is_empty()
            && name
                .chars()
                .all(|character| character.is_alphanumeric() || "_-.".contains(character))
    };
    let is_valid = text.split(',').all(is_pattern);
    is_valid.then(|| text.into()).ok_or("write names between commas; only the end may be `*`")
}
