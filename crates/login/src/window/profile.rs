//! The login window's profile folders.
//!
//! A folder `NAME` is in use while a process holds a lock on the file `NAME.lock`. Every profile
//! starts as a temporary one, and is renamed only if its login succeeds and asks to keep it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use kubecred_api::http::retry_blocking;
use kubecred_api::oauth::random_string;
use kubecred_console::output;
use kubecred_os::FileLock;
use kubecred_protocol::{Error, Key, Result};

const KEPT_PREFIX: &str = "kept-";
/// What Chromium puts in the profile that it runs with, on Unix and on Windows.
const BROWSER_LOCKS: [&str; 2] = ["SingletonLock", "lockfile"];
/// A browser's helper processes can use its files for a moment after it has exited.
const RETRY_DELAYS: [Duration; 20] = [Duration::from_millis(100); 20];

/// The folder that holds the profiles.
pub struct Profiles(PathBuf);

/// A profile that is in use. Dropping it removes the folder, unless that is to be kept.
pub struct Profile {
    pub path: PathBuf,
    kept_path: PathBuf,
    pub is_kept: bool,
    _lock: Lock,
}

impl Profiles {
    /// `root` is kubecred's folder.
    pub fn under(root: &Path) -> Self {
        Self(root.join("browser"))
    }

    /// The account's kept profile, or a new one if there is none or another login is using it.
    pub(super) fn take(&self, server: &str, account: &str) -> io::Result<Profile> {
        kubecred_os::create_private_folder(&self.0)?;
        let kept_path = self.kept_path(server, account);
        if kept_path.is_dir()
            && let Ok(lock) = Lock::acquire(&kept_path)
        {
            return Ok(Profile { path: kept_path.clone(), kept_path, is_kept: true, _lock: lock });
        }
        let path = self.0.join(Key::builder("profile").part(random_string()).finish().prefix());
        let lock = Lock::acquire(&path)?;
        kubecred_os::create_private_folder(&path)?;
        Ok(Profile { path, kept_path, is_kept: false, _lock: lock })
    }

    /// Removes the temporary profiles of logins that were killed.
    pub fn remove_abandoned(&self) {
        for path in self.list(false) {
            // This fails for the profile of a login that is still running.
            let _ = remove_unless_locked(&path);
        }
    }

    /// Returns whether the account had a kept profile.
    pub fn remove_kept(&self, server: &str, account: &str) -> Result<bool> {
        let path = self.kept_path(server, account);
        path.exists().then(|| remove_unless_locked(&path)).transpose().map(|it| it.is_some())
    }

    /// Gives one account's kept profile, if there is one, to another account of the same server.
    pub fn move_kept(&self, server: &str, from: &str, to: &str) -> Result<()> {
        let (old_path, new_path) = (self.kept_path(server, from), self.kept_path(server, to));
        if from == to || !old_path.exists() {
            return Ok(());
        }
        self.remove_kept(server, to)?;
        let rename = |_lock| retry(|| fs::rename(&old_path, &new_path));
        Lock::acquire(&old_path).and_then(rename).map_err(|error| {
            Error::permanent(format!("the browser profile stays with account {from}: {error}"))
        })
    }

    /// Returns how many kept profiles there were.
    pub fn remove_all_kept(&self) -> Result<usize> {
        let results: Vec<_> = self.list(true).map(|path| remove_unless_locked(&path)).collect();
        results.into_iter().try_fold(0, |count, result| result.map(|()| count + 1))
    }

    fn list(&self, kept: bool) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries
            .filter(move |it| it.file_name().to_string_lossy().starts_with(KEPT_PREFIX) == kept)
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
    }

    fn kept_path(&self, server: &str, account: &str) -> PathBuf {
        let key = Key::builder("profile").part(server).part(account).finish();
        self.0.join(format!("{KEPT_PREFIX}{}", key.prefix()))
    }
}

impl Profile {
    /// Removes the lock of a browser that was killed, which [`Self::is_open_in_browser`] would see.
    pub fn remove_stale_browser_lock(&self) -> io::Result<()> {
        BROWSER_LOCKS.iter().try_for_each(|name| retry(|| fs::remove_file(self.path.join(name))))
    }

    pub fn is_open_in_browser(&self) -> bool {
        // The lock is a dangling link on Unix, and cannot be opened on Windows, so it is listed.
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.any(|entry| BROWSER_LOCKS.iter().any(|name| entry.file_name() == *name))
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        let (path, kept_path) = (&self.path, &self.kept_path);
        if path == kept_path {
            return;
        }
        // If another login has kept a profile meanwhile, that one stays.
        if self.is_kept && !kept_path.exists() {
            match retry(|| fs::rename(path, kept_path)) {
                Ok(()) => return,
                Err(error) => warn(&format!("cannot keep the browser profile: {error}")),
            }
        }
        if let Err(error) = retry(|| fs::remove_dir_all(path)) {
            warn(&format!("cannot remove the browser profile {}: {error}", path.display()));
        }
    }
}

/// An exclusive lock on a profile. Dropping it removes the lock file.
struct Lock {
    path: PathBuf,
    _file: FileLock,
}

impl Lock {
    fn acquire(profile: &Path) -> io::Result<Self> {
        let path = profile.with_extension("lock");
        let file = FileLock::try_acquire(&path)?.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(Self { path, _file: file })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn remove_unless_locked(profile: &Path) -> Result<()> {
    let removed = Lock::acquire(profile).and_then(|_lock| retry(|| fs::remove_dir_all(profile)));
    removed.map_err(|error| {
        let path = profile.display();
        Error::permanent(format!("cannot remove the browser profile {path}: {error}"))
            .hint("close any login window, and log out again")
    })
}

/// Succeeds too if the folder is already gone.
fn retry(action: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let is_gone = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    match retry_blocking(&RETRY_DELAYS, |error| !is_gone(error), action) {
        Err(error) if is_gone(&error) => Ok(()),
        result => result,
    }
}

fn warn(message: &str) {
    output::message(&format!("warning: {message}"));
}
