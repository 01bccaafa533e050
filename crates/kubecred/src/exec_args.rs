//! Reading and changing flags in an exec entry's `args`.

use kubecred_api::rancher::Server;
use kubecred_protocol::Secret;
use kubecred_sources::{DEFAULT_ACCOUNT, Sources};

/// What the `args` of a `token` exec entry name.
pub struct TokenEntry<'a> {
    pub server: Server,
    pub account: &'a str,
    pub cluster: Option<&'a str>,
}

impl<'a> TokenEntry<'a> {
    pub fn parse(arguments: &'a [String]) -> Option<Self> {
        arguments.first().filter(|command| *command == "token")?;
        Some(Self {
            server: flag(arguments, "server")?.parse().ok()?,
            account: flag(arguments, "account").unwrap_or(DEFAULT_ACCOUNT),
            cluster: flag(arguments, "cluster"),
        })
    }
}

/// Whether a command line, such as `token --server=HOST`, is valid for the source of this name.
pub fn is_valid_for(source: &str, arguments: &[String]) -> bool {
    let command = Sources::new().named(source).map(Sources::command);
    command.is_some_and(|command| command.try_get_matches_from(arguments).is_ok())
}

/// The value of `--NAME`. An empty value counts as none.
pub fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let (index, offset) = value_position(arguments, name)?;
    Some(arguments[index][offset..].trim()).filter(|value| !value.is_empty())
}

pub fn set_flag(arguments: &mut Vec<String>, name: &str, value: &str) {
    match value_position(arguments, name) {
        Some((index, offset)) => arguments[index].replace_range(offset.., value),
        None => arguments.push(format!("--{name}={value}")),
    }
}

/// Puts a flag right after the command's name, in place of any value that it already has.
pub fn override_flag(arguments: &mut Vec<Secret>, spellings: &[&str], value: &str) {
    let mut names = arguments.iter().map(Secret::expose).take_while(|word| *word != "--");
    let is_flag = |word: &str| spellings.contains(&word.split('=').next().unwrap_or(word));
    if let Some(index) = names.position(is_flag) {
        let length = if arguments[index].expose().contains('=') { 1 } else { 2 };
        arguments.drain(index..arguments.len().min(index + length));
    }
    arguments.insert(arguments.len().min(1), format!("{}={value}", spellings[0]).into());
}

/// The argument index and byte offset of the value in `--NAME=VALUE` or `--NAME VALUE`.
fn value_position(arguments: &[String], name: &str) -> Option<(usize, usize)> {
    arguments.iter().enumerate().find_map(|(index, word)| {
        match word.strip_prefix("--")?.strip_prefix(name)? {
            "" => (index + 1 < arguments.len()).then_some((index + 1, 0)),
            rest => rest.starts_with('=').then_some((index, word.len() - rest.len() + 1)),
        }
    })
}
