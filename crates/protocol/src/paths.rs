//! Where the store, the logs and the socket are.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Key, sys, variables};

/// The folders of one daemon.
///
/// The socket sits beside the store rather than in `XDG_RUNTIME_DIR`: a desktop, an SSH session
/// and a cron job share one store, so they must find one daemon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    root: PathBuf,
}

impl Paths {
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The paths of the private daemon under `kubecred run`, or else those of the user's daemon.
    pub fn from_environment() -> Self {
        let named = |name| env::var_os(name).filter(|value| !value.is_empty());
        let chosen = named(variables::JOB).or_else(|| named(variables::HOME));
        let root = chosen.and_then(|root| std::path::absolute(root).ok()).or_else(|| {
            let folders = directories::ProjectDirs::from("", "", "kubecred")?;
            Some(folders.state_dir().unwrap_or(folders.data_local_dir()).to_owned())
        });
        root.map_or_else(|| Self::under("").temporary(), Self::under)
    }

    /// Whether this process runs under `kubecred run`.
    pub fn is_under_run() -> bool {
        env::var_os(variables::JOB).is_some_and(|root| !root.is_empty())
    }

    /// The paths to use when this root cannot be written.
    pub fn temporary(&self) -> Self {
        let name = format!("kubecred-{}-{}", sys::user_name(), self.digest().prefix());
        Self::under(env::temp_dir().join(name))
    }

    /// A hash of the root path, for use in the name of a folder or pipe.
    fn digest(&self) -> Key {
        Key::builder("root").part(self.root.as_os_str().as_encoded_bytes()).finish()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("store")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn run(&self) -> PathBuf {
        self.root.join("run")
    }

    pub fn socket(&self) -> PathBuf {
        #[cfg(windows)]
        {
            // Windows ignores letter case in paths, and all users share one namespace of pipes.
            let root = Self::under(self.root.as_os_str().to_ascii_lowercase()).digest();
            format!(r"\\.\pipe\kubecred-{}-{}", sys::user_name(), root.prefix()).into()
        }
        #[cfg(unix)]
        self.root.join("run/daemon.sock")
    }
}
