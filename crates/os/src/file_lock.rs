//! An exclusive lock on a file.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use crate::unix as sys;
#[cfg(windows)]
use crate::windows as sys;

/// The lock is released when this is dropped, or when the process ends.
pub struct FileLock {
    file: File,
    pub path: PathBuf,
}

impl FileLock {
    /// `None` if another process holds the lock.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = sys::open_private_file(path, OpenOptions::new().write(true))?;
        match fs2::FileExt::try_lock_exclusive(&file) {
            Ok(()) => Ok(Some(Self { file, path: path.to_owned() })),
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the file has been deleted, after which the lock excludes nobody.
    pub fn is_deleted(&self) -> bool {
        !sys::is_same_file(&self.file, &self.path)
    }

    pub fn release(&self) {
        let _ = fs2::FileExt::unlock(&self.file);
    }
}
