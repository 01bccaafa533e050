//! Computing a wrapped plugin's key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use kubecred_protocol::{Key, KeyBuilder, Secret, variables};

use super::call::{Call, flag_values, matches_name};
use super::known_plugins::{EMPTY_ROW, KnownPlugin};
use super::{entry_env, files};

/// Set for a wrapped plugin: the number of wrapped plugins that it runs inside, itself included. It
/// is in the key, so that a plugin which calls itself does not wait for its own run.
pub const DEPTH_VARIABLE: &str = "KUBECRED_WRAP_DEPTH";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PluginKey {
    pub key: Key,
    /// Covers the times at which the key's files were written. It shows a file that was changed
    /// and changed back while the plugin ran.
    pub file_versions: Key,
}

/// Why a plugin has no key, and so runs on every call.
#[derive(Debug, PartialEq, Eq)]
pub enum NotCacheable {
    UnknownPlugin,
    /// A known plugin is used in a way that its row does not cover.
    Exception(&'static str),
    /// The place of a file that decides the identity, and why it cannot be read.
    Unreadable(String, String),
}

impl fmt::Display for NotCacheable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownPlugin => f.write_str("kubecred does not know what decides its identity"),
            Self::Exception(condition) => f.write_str(condition),
            Self::Unreadable(place, cause) => write!(f, "{place} cannot be read: {cause}"),
        }
    }
}

/// The key for a `wrap` command line, in this process's folder and with its variables. `exec_env`
/// is the `env` of an exec entry that no client has applied to this process.
pub fn plugin_key(
    arguments: &[String],
    exec_env: &[(String, Secret)],
) -> Result<PluginKey, NotCacheable> {
    let call = Call::new(arguments, exec_env).ok_or(NotCacheable::UnknownPlugin)?;
    let key_files = flag_values(call.flags, "--key-file");
    let has_key_flags = has_key_flags(&call);
    let known = KnownPlugin::of(&call);
    if known.is_none() && !has_key_flags {
        return Err(NotCacheable::UnknownPlugin);
    }
    let row = known.unwrap_or(&EMPTY_ROW);
    let mut digest = Digest::new(&call, row);
    digest.add_command();
    let mut entry_variables = BTreeSet::new();
    if has_key_flags {
        // No row says which variables matter, so those that the entry sets all count.
        entry_variables = entry_env::names_in_kubeconfig(&call);
        entry_variables.extend(exec_env.iter().map(|(name, _)| name.clone()));
    }
    digest.add_variables(&entry_variables);
    let texts = digest.add_row_files()?;
    if let Some(exception) = &row.exception
        && !has_key_flags
        && (exception.applies)(&call, &texts)
    {
        return Err(NotCacheable::Exception(exception.condition));
    }
    for file in key_files {
        let path = call.path(file);
        let is_missing = digest.add_file(&path)?.is_none();
        // No shell expands this path, so the file would always be missing and the key never change.
        if is_missing && (file.contains(['$', '*']) || file.starts_with('%') || is_users_home(file))
        {
            let cause = "only a leading `~/` is expanded in a path".to_owned();
            return Err(NotCacheable::Unreadable(file.to_owned(), cause));
        }
    }
    if known.is_none() {
        // The plugin may be a script that its user edits.
        digest.add_program();
        digest.add_argument_paths();
    }
    Ok(PluginKey { key: digest.key.finish(), file_versions: digest.file_versions.finish() })
}

/// The variables in the `env` of an entry with `--key-file` or `--key-env` that neither that flag
/// nor the plugin's row names. They count only if the entry is in the default kubeconfig.
pub fn unnamed_variables(arguments: &[String], exec_env: &[(String, Secret)]) -> Vec<String> {
    let Some(call) = Call::new(arguments, exec_env).filter(has_key_flags) else {
        return Vec::new();
    };
    let patterns = variable_patterns(&call, KnownPlugin::of(&call).unwrap_or(&EMPTY_ROW));
    let is_named = |name: &str| patterns.iter().any(|pattern| matches_name(name.as_ref(), pattern));
    exec_env.iter().map(|(name, _)| name.clone()).filter(|name| !is_named(name)).collect()
}

fn has_key_flags(call: &Call<'_>) -> bool {
    ["--key-file", "--key-env"].iter().any(|flag| !flag_values(call.flags, flag).is_empty())
}

/// Whether a path starts like `~ann/`.
fn is_users_home(path: &str) -> bool {
    path.starts_with('~') && !Path::new(path).starts_with("~")
}

fn variable_patterns<'a>(call: &Call<'a>, row: &KnownPlugin) -> Vec<&'a str> {
    let mut patterns = vec!["PATH", DEPTH_VARIABLE];
    patterns.extend(variables::USER_HOME);
    patterns.extend(row.variables);
    let lists = flag_values(call.flags, "--key-env");
    patterns.extend(lists.into_iter().flat_map(|list| list.split(',')).map(str::trim));
    patterns
}

struct Digest<'a> {
    call: &'a Call<'a>,
    row: &'a KnownPlugin,
    key: KeyBuilder,
    file_versions: KeyBuilder,
}

impl<'a> Digest<'a> {
    fn new(call: &'a Call<'a>, row: &'a KnownPlugin) -> Self {
        let (key, file_versions) = (Key::builder("plugin"), Key::builder("file versions"));
        Self { call, row, key, file_versions }
    }

    fn add(&mut self, kind: &str, value: impl AsRef<[u8]>) {
        self.key = self.key.clone().part(kind).part(value);
    }

    fn add_command(&mut self) {
        let call = self.call;
        self.add("program", call.program);
        for argument in call.arguments {
            self.add("argument", argument);
        }
        // In another folder, a relative path is another program.
        if self.program_candidates().iter().any(|path| path.is_relative()) {
            self.add("folder", call.folder.as_os_str().as_encoded_bytes());
        }
    }

    fn add_variables(&mut self, entry_variables: &BTreeSet<String>) {
        let mut patterns = variable_patterns(self.call, self.row);
        patterns.extend(entry_variables.iter().map(String::as_str));
        for (name, value) in self.call.variables_matching(&patterns) {
            self.add("variable", name.as_encoded_bytes());
            self.add("value", value.as_encoded_bytes());
        }
    }

    /// Returns the text of the row's `files`.
    fn add_row_files(&mut self) -> Result<Vec<String>, NotCacheable> {
        let (call, row) = (self.call, self.row);
        let paths_at =
            |place| files::paths_at(place, call).map_err(|cause| unreadable(place, &cause));
        let mut texts = Vec::new();
        for place in row.files {
            for path in paths_at(place)? {
                texts.extend(self.add_file(&path)?);
            }
        }
        if !row.file_settings.is_empty() {
            let settings = texts.iter().flat_map(|text| text.lines()).filter_map(files::setting);
            for (name, path) in settings {
                if row.file_settings.contains(&name) && !path.is_empty() {
                    self.add_file(&call.path(path))?;
                }
            }
        }
        for place in row.caches {
            for path in paths_at(place)? {
                let metadata = files::metadata(&path);
                let metadata = metadata.map_err(|cause| unreadable(path.display(), &cause))?;
                self.add("cache", path.as_os_str().as_encoded_bytes());
                self.add("version", metadata.as_ref().map(files::version).unwrap_or_default());
            }
        }
        Ok(texts)
    }

    /// Adds a file's contents, and returns them as text. A missing file adds nothing.
    fn add_file(&mut self, path: &Path) -> Result<Option<String>, NotCacheable> {
        let failed = |cause| unreadable(path.display(), &cause);
        let Some(metadata) = files::metadata(path).map_err(failed)? else { return Ok(None) };
        let bytes = files::contents(path, &metadata).map_err(failed)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        self.add("file", path.as_os_str().as_encoded_bytes());
        if let Some(ignored) = self.row.ignored_setting {
            for line in text.lines().filter(|line| !line.contains(ignored)) {
                self.add("line", line);
            }
        } else {
            self.add("contents", &bytes);
            self.file_versions = self.file_versions.clone().part(files::version(&metadata));
        }
        Ok(Some(text))
    }

    fn add_program(&mut self) {
        let candidates = self.program_candidates();
        let mut found = candidates.iter().filter_map(|path| path.metadata().ok());
        if let Some(metadata) = found.find(std::fs::Metadata::is_file) {
            self.add("program version", files::version(&metadata));
        }
    }

    /// In another folder a relative path is another file, such as the script in `sh token.sh`.
    fn add_argument_paths(&mut self) {
        let call = self.call;
        for argument in call.arguments {
            let flag_value = argument.split_once('=').map(|(_, value)| value);
            for word in [argument.as_str()].into_iter().chain(flag_value) {
                if Path::new(word).exists() {
                    self.add("path", call.folder.join(word).as_os_str().as_encoded_bytes());
                }
            }
        }
    }

    /// The paths at which the program is looked for, in order.
    fn program_candidates(&self) -> Vec<PathBuf> {
        let program = self.call.program;
        if program.contains(std::path::is_separator) {
            return vec![program.into()];
        }
        let folders = self.call.variable("PATH").into_iter().flat_map(std::env::split_paths);
        folders.map(|folder| folder.join(program)).collect()
    }
}

fn unreadable(place: impl fmt::Display, cause: &io::Error) -> NotCacheable {
    NotCacheable::Unreadable(place.to_string(), cause.to_string())
}
