//! Which files make up a kubeconfig, by the rules of `KUBECONFIG` and `--kubeconfig`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::Error;

/// The files that make up a kubeconfig, in order of precedence. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileList {
    paths: Vec<PathBuf>,
}

impl FileList {
    /// The files that kubectl would read, given the caller's `KUBECONFIG`, home and working folder.
    pub fn new(
        kubeconfig: Option<&OsStr>,
        home: Option<&Path>,
        working_dir: &Path,
    ) -> Result<Self, Error> {
        let Some(list) = kubeconfig.filter(|list| !list.is_empty()) else {
            let default = home.ok_or(Error::NoHome)?.join(".kube").join("config");
            return Ok(Self::single(&default, working_dir));
        };
        let mut paths = Vec::new();
        for item in std::env::split_paths(list).filter(|item| !item.as_os_str().is_empty()) {
            let path = working_dir.join(item);
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        if paths.is_empty() {
            return Err(Error::EmptyList);
        }
        Ok(Self { paths })
    }

    /// One file, as `--kubeconfig` names it.
    pub fn single(path: &Path, working_dir: &Path) -> Self {
        Self { paths: vec![working_dir.join(path)] }
    }

    /// Every listed file, whether or not it exists.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Where `kubectl config` puts new entries: the first file that exists, or else the last.
    pub fn destination(&self) -> &Path {
        let last = &self.paths[self.paths.len() - 1];
        self.paths.iter().find(|path| path.exists()).unwrap_or(last)
    }

    /// The list as an error message shows it.
    pub(crate) fn describe(&self) -> String {
        let describe = |path: &PathBuf| {
            format!("{}{}", path.display(), if path.exists() { "" } else { " (no such file)" })
        };
        self.paths.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}
