//! Computing a wrapped plugin's key.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use kubecred_protocol::{Key, KeyBuilder, Secret, variables};

use super::call::{Call, flag_values};
use super::files;
use super::known_plugins::{EMPTY_ROW, KnownPlugin};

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
    let key_env = flag_values(call.flags, "--key-env");
    let is_described = !key_files.is_empty() || !key_env.is_empty();
    let known = KnownPlugin::of(&call);
    if known.is_none() && !is_described {
        return Err(NotCacheable::UnknownPlugin);
    }
    let row = known.unwrap_or(&EMPTY_ROW);
    let mut digest = Digest::new(&call, row);
    digest.add_command();
    digest.add_variables(&key_env);
    let texts = digest.add_row_files()?;
    if let Some(exception) = &row.exception
        && !is_described
        && (exception.applies)(&call, &texts)
    {
        return Err(NotCacheable::Exception(exception.condition));
    }
    for file in key_files {
        digest.add_file(&call.path(file))?;
    }
    if known.is_none() {
        // The plugin may be a script that its user edits.
        digest.add_program();
    }
    Ok(PluginKey { key: digest.key.finish(), file_versions: digest.file_versions.finish() })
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

    fn add_variables(&mut self, key_env: &[&str]) {
        let mut patterns = vec!["PATH", DEPTH_VARIABLE];
        patterns.extend(variables::USER_HOME);
        patterns.extend(self.row.variables);
        patterns.extend(key_env.iter().flat_map(|list| list.split(',')).map(str::trim));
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
