//! One call of `wrap`: its command line, variables and working folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use kubecred_protocol::{Secret, expand_home, variables};

pub struct Call<'a> {
    /// The arguments before `--`.
    pub flags: &'a [String],
    pub program: &'a str,
    pub arguments: &'a [String],
    pub folder: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl<'a> Call<'a> {
    /// `exec_env` is added to this process's variables. `None` if no command follows `--`.
    pub fn new(arguments: &'a [String], exec_env: &[(String, Secret)]) -> Option<Self> {
        let separator = arguments.iter().position(|argument| argument == "--")?;
        let (program, plugin_arguments) = arguments[separator + 1..].split_first()?;
        let mut variables: Vec<_> = std::env::vars_os().collect();
        for (name, value) in exec_env {
            variables.retain(|(other, _)| !matches_name(other, name));
            variables.push((name.into(), value.expose().into()));
        }
        Some(Self {
            flags: &arguments[..separator],
            program,
            arguments: plugin_arguments,
            folder: std::env::current_dir().unwrap_or_default(),
            variables,
        })
    }

    /// The program's file name, without the extension that Windows adds.
    pub fn program_name(&self) -> String {
        let name = self.program.rsplit(std::path::is_separator).next().unwrap_or_default();
        let name = name.to_ascii_lowercase();
        match name.rsplit_once('.') {
            Some((stem, "exe" | "cmd" | "bat")) => stem.to_owned(),
            _ => name,
        }
    }

    /// A variable's value, unless that is empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.variables.iter().find(|(other, _)| matches_name(other, name))?;
        (!value.is_empty()).then_some(value)
    }

    /// The variables that match any of the patterns, sorted by name.
    pub fn variables_matching(&self, patterns: &[&str]) -> Vec<&(OsString, OsString)> {
        let is_match = |name| patterns.iter().any(|pattern| matches_name(name, pattern));
        let mut found: Vec<_> = self.variables.iter().filter(|(name, _)| is_match(name)).collect();
        found.sort_unstable();
        found
    }

    pub fn home(&self) -> Option<&Path> {
        variables::USER_HOME.iter().find_map(|name| self.variable(name)).map(Path::new)
    }

    /// Makes a path absolute, and expands a leading `~`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        // Collecting the components drops a trailing slash, with which a file would seem missing.
        self.folder.join(expand_home(path.as_ref(), self.home())).components().collect()
    }
}

/// Every value of a flag, given as `FLAG VALUE` or `FLAG=VALUE`, or for a short flag as `-fVALUE`.
pub fn flag_values<'a>(arguments: &'a [String], flag: &str) -> Vec<&'a str> {
    let value_at = |(index, argument): (usize, &'a String)| match argument.strip_prefix(flag)? {
        "" => arguments.get(index + 1).map(String::as_str),
        rest if flag.starts_with("--") => rest.strip_prefix('='),
        rest => Some(rest.strip_prefix('=').unwrap_or(rest)),
    };
    arguments.iter().enumerate().filter_map(value_at).collect()
}

/// A trailing `*` in the pattern matches any ending. Windows ignores the case of names.
pub fn matches_name(name: &OsStr, pattern: &str) -> bool {
    let name = name.as_encoded_bytes();
    let (name, expected) = match pattern.strip_suffix('*') {
        Some(start) => (&name[..name.len().min(start.len())], start.as_bytes()),
        None => (name, pattern.as_bytes()),
    };
    if cfg!(windows) { name.eq_ignore_ascii_case(expected) } else { name == expected }
}
