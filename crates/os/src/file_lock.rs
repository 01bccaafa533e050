//! An exclusive lock on a file.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[cfg(unix)]
use crate::unix as sys;
#[cfg(windows)]
use crate::windows as sys;

/// No system call waits for a lock with a timeout.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The lock is released when this is dropped, or when the process ends.
pub struct FileLock {
    file: File,
    pub path: PathBuf,
}

impl FileLock {
    /// Waits for the lock. `None` if another process still holds it after `timeout`.
    pub fn acquire(path: &Path, timeout: Duration) -> io::Result<Option<Self>> {
        Self::acquire_while(path, |waited| waited < timeout)
    }

    /// Waits for the lock until `keep_waiting`, which is given the time so far, returns false.
    pub fn acquire_while(
        path: &Path,
        keep_waiting: impl FnMut(Duration) -> bool,
    ) -> io::Result<Option<Self>> {
        Self::wait(|| Self::try_acquire(path), keep_waiting)
    }

    /// Like [`Self::acquire`], for a folder. It fails on Windows, which cannot open a folder.
    pub fn acquire_folder(path: &Path, timeout: Duration) -> io::Result<Option<Self>> {
        Self::wait(|| Self::try_lock(File::open(path)?, path), |waited| waited < timeout)
    }

    fn wait(
        try_lock: impl Fn() -> io::Result<Option<Self>>,
        mut keep_waiting: impl FnMut(Duration) -> bool,
    ) -> io::Result<Option<Self>> {
        let started = Instant::now();
        loop {
            let lock = try_lock()?;
            if lock.is_some() || !keep_waiting(started.elapsed()) {
                return Ok(lock);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// `None` if another process holds the lock.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = sys::open_private_file(path, OpenOptions::new().read(true).append(true))?;
        Self::try_lock(file, path)
    }

    fn try_lock(file: File, path: &Path) -> io::Result<Option<Self>> {
        match fs2::FileExt::try_lock_exclusive(&file) {
            Ok(()) => {}
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
        let lock = Self { file, path: path.to_owned() };
        // The previous holder may have deleted the file after this process opened it.
        Ok(if lock.is_deleted() { None } else { Some(lock) })
    }

    /// The locked file, open for reading and appending.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether the file has been deleted, after which the lock excludes nobody.
    pub fn is_deleted(&self) -> bool {
        !sys::is_same_file(&self.file, &self.path)
    }

    pub fn release(&self) {
        let _ = fs2::FileExt::unlock(&self.file);
    }
}
