//! The lock that makes one process the owner of the store.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_os::FileLock;
use kubecred_protocol::{Error, Paths, Result, SILENCE_TIMEOUT, file_error};

/// How long to wait for a daemon that holds the lock but does not listen. It may be stopping.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait for a command that holds the lock. Its user may be at a prompt.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(5);

pub struct StoreLock(FileLock);

impl StoreLock {
    /// Creates kubecred's folders, and checks that they can be written. An error comes with the
    /// path that it is about.
    pub fn create_folders(paths: &Paths) -> Result<(), (PathBuf, io::Error)> {
        for folder in [paths.store(), paths.run(), paths.logs()] {
            kubecred_os::create_private_folder(&folder).map_err(|error| (folder, error))?;
        }
        let path = lock_file(paths);
        match kubecred_os::open_private_file(&path, OpenOptions::new().write(true)) {
            Ok(_) => Ok(()),
            Err(error) => Err((path, error)),
        }
    }

    /// Whether some process keeps the lock for longer than `timeout`.
    pub fn is_held(paths: &Paths, timeout: Duration) -> bool {
        matches!(FileLock::acquire(&lock_file(paths), timeout), Ok(None))
    }

    /// Waits for the lock. Returns `None` as soon as a daemon that holds it is found listening.
    pub fn acquire(paths: &Paths) -> Result<Option<Self>> {
        let path = lock_file(paths);
        let mut has_timed_out = false;
        let keep_waiting = |waited| {
            if is_listening(paths) {
                return false;
            }
            resume_daemon(paths);
            let timeout = if pid_file(&path).exists() { DAEMON_TIMEOUT } else { COMMAND_TIMEOUT };
            has_timed_out = waited > timeout;
            !has_timed_out
        };
        let lock = FileLock::acquire_while(&path, keep_waiting)
            .map_err(|error| file_error("lock", &path, &error))?;
        if has_timed_out {
            let message = format!("another kubecred holds {} and does not answer", path.display());
            return Err(Error::transient(message).hint("end that process; your logins are kept"));
        }
        if lock.is_some() {
            let _ = fs::remove_file(pid_file(&path));
        }
        Ok(lock.map(Self))
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.0.is_deleted()
    }

    /// Records this process for [`resume_daemon`].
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

/// Whether a daemon on this machine has the socket open, even if it is too busy to answer.
pub fn is_listening(paths: &Paths) -> bool {
    let is_busy = |kind| matches!(kind, io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut);
    kubecred_os::connect(&paths.socket(), SILENCE_TIMEOUT)
        .err()
        .is_none_or(|error| is_busy(error.kind()))
}

/// Resumes the daemon if it is suspended, and makes it recreate its socket if that was deleted.
/// Returns the daemon's process id. A daemon in another PID namespace is left alone, because its
/// id would be some other process's here.
pub fn resume_daemon(paths: &Paths) -> Option<u32> {
    let text = fs::read_to_string(pid_file(&lock_file(paths))).ok()?;
    let (pid, namespace) = text.split_once(' ')?;
    // A killed daemon leaves its pid file but not its lock, and its id may have been reused.
    let is_running = StoreLock::is_held(paths, Duration::ZERO);
    if !is_running || namespace != pid_namespace() {
        return None;
    }
    let pid = pid.parse().ok()?;
    kubecred_os::resume_process(pid);
    Some(pid)
}

/// The name of this process's PID namespace. Empty on systems that have none.
fn pid_namespace() -> String {
    if !cfg!(target_os = "linux") {
        return String::new();
    }
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

fn lock_file(paths: &Paths) -> PathBuf {
    paths.store().join("lock")
}

/// The pid is not in the lock file itself, which on Windows cannot be read while it is locked.
fn pid_file(lock_file: &Path) -> PathBuf {
    lock_file.with_file_name("owner")
}
