//! Becoming the store's owner, and finding or resuming the process that is. A command does this
//! before it opens a store or starts a daemon.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use kubecred_os::FileLock;
use kubecred_protocol::{Error, Paths, Result, SILENCE_TIMEOUT, file_error};

use crate::store_lock::{StoreLock, pid_file, pid_namespace};

/// How long to wait for a daemon that holds the lock but does not listen. It may be stopping.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait for a command that holds the lock. Its user may be at a prompt.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(5);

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
pub fn is_store_locked(paths: &Paths, timeout: Duration) -> bool {
    matches!(FileLock::acquire(&lock_file(paths), timeout), Ok(None))
}

/// Waits for the lock. Returns `None` as soon as a daemon that holds it is found listening.
pub fn lock_store(paths: &Paths) -> Result<Option<StoreLock>> {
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
    Ok(lock.map(StoreLock))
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
    let is_running = is_store_locked(paths, Duration::ZERO);
    if !is_running || namespace != pid_namespace() {
        return None;
    }
    let pid = pid.parse().ok()?;
    kubecred_os::resume_process(pid);
    Some(pid)
}

fn lock_file(paths: &Paths) -> PathBuf {
    paths.store().join("lock")
}
