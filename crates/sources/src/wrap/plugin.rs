//! What a caller needs to run a wrapped plugin, and to make a lease of what the plugin prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_protocol::Secret;

/// The detail of a lease whose token came with no expiry, so that `expires_at` only ends its caching.
pub const ASSUMED_EXPIRY_DETAIL: &str = "expiry";
/// The detail of a lease whose plugin printed `v1` to a client that named no version.
pub const PRINTS_V1_DETAIL: &str = "api version";

#[derive(Default, PartialEq, Eq)]
pub struct WrappedPlugin {
    /// The whole `wrap` command line.
    pub wrap_arguments: Vec<Secret>,
    /// The plugin and its arguments. It is never empty.
    pub command: Vec<String>,
    pub exec_env: Vec<(String, Secret)>,
    pub exec_info: Option<Secret>,
    pub key_files: Vec<PathBuf>,
    pub ttl: Option<Duration>,
    pub timeout: Option<Duration>,
    pub install_hint: Option<String>,
}

impl WrappedPlugin {
    /// The program's file name. Its arguments are never shown, because they may hold secrets.
    pub fn name(&self) -> String {
        let program = Path::new(&self.command[0]);
        program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}
