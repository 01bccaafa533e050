//! Changing a file that is not a kubeconfig, with the same care.

use std::path::{Path, PathBuf};

use super::disk::{self, Locks, StagedFile};
use crate::{Error, FileList, file};

/// A text file that a person maintains, locked as a [`Transaction`](super::Transaction) locks a
/// kubeconfig. Saving it keeps its links, owner and mode, and works if it is mounted by itself.
pub struct LockedFile {
    target: PathBuf,
    original: Option<Vec<u8>>,
    locks: Locks,
}

impl LockedFile {
    /// Waits up to two seconds for the lock. The path is absolute, and the file need not exist.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let locks = Locks::acquire_all(&FileList::single(path, Path::new("")))?;
        let target = disk::canonical_path(path)?;
        Ok(Self { original: file::read_if_present(&target)?, target, locks })
    }

    /// Fails if another program has changed the file since it was opened.
    pub fn save(self, content: &[u8]) -> Result<(), Error> {
        self.locks.ensure_locked(&self.target)?;
        StagedFile::write(&self.target, self.original.as_deref(), content)?.replace_target()
    }
}

impl std::fmt::Debug for LockedFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("LockedFile").field("target", &self.target).finish_non_exhaustive()
    }
}
