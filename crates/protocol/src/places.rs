use std::env;
use std::path::{Path, PathBuf};

use crate::{Key, sys, variables};

/// Where one daemon keeps its things.
///
/// The socket sits beside the store rather than in `XDG_RUNTIME_DIR`: a desktop, an SSH session
/// and a cron job share one store, so they must find one daemon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Places {
    root: PathBuf,
}

impl Places {
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The places of this process's job or user.
    pub fn find() -> Self {
        let named = |name| env::var_os(name).filter(|value| !value.is_empty());
        let chosen = named(variables::JOB).or_else(|| named(variables::HOME));
        let root = chosen.and_then(|root| std::path::absolute(root).ok()).or_else(|| {
            let folders = directories::ProjectDirs::from("", "", "kubecred")?;
            Some(folders.state_dir().unwrap_or(folders.data_local_dir()).to_owned())
        });
        root.map_or_else(|| Self::under("").temporary(), Self::under)
    }

    /// Whether this process runs under `kubecred run`.
    pub fn is_in_job() -> bool {
        env::var_os(variables::JOB).is_some_and(|root| !root.is_empty())
    }

    /// Where to go when the usual root cannot be written.
    pub fn temporary(&self) -> Self {
        let name = format!("kubecred-{}-{}", sys::user_name(), self.key().prefix());
        Self::under(env::temp_dir().join(name))
    }

    /// Tells this root from others, where a path cannot be used as a name.
    pub fn key(&self) -> Key {
        Key::of("root").and(self.root.as_os_str().as_encoded_bytes()).finish()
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
        return sys::pipe_name(self);
        #[cfg(unix)]
        self.root.join("run/daemon.sock")
    }
}
