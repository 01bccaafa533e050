//! The lock that makes one process the owner of the store.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use kubecred_os::FileLock;

pub struct StoreLock(pub(crate) FileLock);

impl StoreLock {
    pub(crate) fn is_deleted(&self) -> bool {
        self.0.is_deleted()
    }

    /// Records this process for `resume_daemon`.
    pub(crate) fn write_pid_file(&self) {
        let path = pid_file(&self.0.path);
        let file =
            kubecred_os::open_private_file(&path, OpenOptions::new().write(true).truncate(true));
        // A full disk is no reason not to serve: only `resume_daemon` needs the file.
        let _ =
            file.and_then(|mut file| write!(file, "{} {}", std::process::id(), pid_namespace()));
    }

    pub(crate) fn release(&self) {
        if !self.is_deleted() {
            let _ = fs::remove_file(pid_file(&self.0.path));
        }
        self.0.release();
    }
}

/// The name of this process's PID namespace. Empty on systems that have none.
pub fn pid_namespace() -> String {
    if !cfg!(target_os = "linux") {
        return String::new();
    }
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

/// The pid is not in the lock file itself, which on Windows cannot be read while it is locked.
pub fn pid_file(lock_file: &Path) -> PathBuf {
    lock_file.with_file_name("owner")
}
