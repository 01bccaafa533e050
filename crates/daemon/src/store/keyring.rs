//! Calls to the OS keyring, and the pause after it has refused one.
//!
//! A locked keyring shows a dialog at each call, and a client such as k9s starts a new daemon many
//! times a second. So a refusal is recorded in a file, which later processes find.

use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use keyring_core::Entry;
use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::sys;

const SERVICE: &str = "kubecred";
/// Leaves time to answer the dialog that a locked keyring may show.
const DIALOG_TIMEOUT: Duration = Duration::from_secs(45);
/// For a call that shows no dialog.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// The file that holds the last [`Failure`] that may have followed a dialog.
const REFUSAL: &str = "keyring-refused";
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Failure {
    Missing,
    Locked,
    /// The keyring is unlocked, but refused. The Keychain asks whether a program may use an entry.
    Denied,
}

impl Failure {
    /// Why a call failed, given what the keyring says of itself afterwards.
    fn after_call(state: Result<(), Self>, error: Option<&keyring_core::Error>) -> Self {
        match (state, error) {
            (Ok(()), _) => Self::Denied,
            (Err(_), None | Some(keyring_core::Error::NoStorageAccess(_))) => Self::Locked,
            (Err(failure), Some(_)) => failure,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (message, step) = match failure {
            Failure::Missing => ("no keyring answers", "start the keyring"),
            Failure::Locked => (
                "the keyring is locked",
                "unlock the keyring, or run `kubecred daemon start` to be asked again",
            ),
            Failure::Denied => (
                "the keyring denied access to the store's key",
                "run `kubecred daemon start`, and allow the access when asked",
            ),
        };
        Self::transient(message)
            .hint(format!("{step}; or set KUBECRED_STORE=file or memory to use a separate store"))
    }
}

/// Fails unless the keyring can take a key without showing a dialog.
pub fn check_keyring_is_unlocked() -> Result<()> {
    Ok(state()?)
}

/// Lets the keyring show its dialog again.
pub fn end_pause(folder: &Path) {
    let _ = fs::remove_file(folder.join(REFUSAL));
}

/// Runs `action` on a keyring entry, which may show a dialog. A refusal is recorded in `folder`.
pub fn with_entry<T: Send + 'static>(
    folder: &Path,
    key_id: &str,
    action: impl FnOnce(&Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<T> {
    match recent_refusal(folder) {
        Some(Failure::Locked) => state()?,
        Some(failure) => return Err(failure.into()),
        None => {}
    }
    let key_id = key_id.to_owned();
    let error = match call(DIALOG_TIMEOUT, move || action(&sys::keyring_entry(SERVICE, &key_id)?)) {
        Ok(result) => {
            end_pause(folder);
            return Ok(result);
        }
        Err(error) => error,
    };
    let failure = Failure::after_call(state(), error.as_ref());
    if failure != Failure::Missing {
        // If this fails, the next process only asks again.
        let text = serde_json::json!(failure).to_string();
        let _ = kubecred_os::write_atomically(&folder.join(REFUSAL), text.as_bytes());
    }
    Err(failure.into())
}

fn recent_refusal(folder: &Path) -> Option<Failure> {
    let path = folder.join(REFUSAL);
    let written_at = fs::metadata(&path).ok()?.modified().ok()?;
    // A file server's clock may be ahead of this machine's.
    let age = written_at.elapsed().unwrap_or_else(|ahead| ahead.duration());
    if age > PAUSE_AFTER_REFUSAL {
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Asks the keyring whether it is unlocked, which shows no dialog.
fn state() -> Result<(), Failure> {
    match call(CHECK_TIMEOUT, sys::is_keyring_locked) {
        Ok(false) => Ok(()),
        Ok(true) | Err(None | Some(keyring_core::Error::NoStorageAccess(_))) => {
            Err(Failure::Locked)
        }
        Err(Some(_)) => Err(Failure::Missing),
    }
}

/// Runs a keyring call on a thread of its own, because it may block for ever. The error is `None`
/// after a timeout.
fn call<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> keyring_core::Result<T> + Send + 'static,
) -> Result<T, Option<keyring_core::Error>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(call()));
    let result = receiver.recv_timeout(timeout).map_err(|_| None)?;
    result.inspect_err(|error| tracing::debug!("keyring: {error}")).map_err(Some)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_denied_dialog_is_not_reported_as_a_missing_keyring() {
        // The Keychain's errSecUserCanceled arrives as a platform failure.
        let error = keyring_core::Error::PlatformFailure("-128".into());
        let after = |state| Error::from(Failure::after_call(state, Some(&error))).message;
        assert_eq!(after(Ok(())), "the keyring denied access to the store's key");
        assert_eq!(after(Err(Failure::Locked)), "the keyring is locked");
        assert_eq!(after(Err(Failure::Missing)), "no keyring answers");
    }

    #[test]
    fn a_denial_stops_calls_for_five_minutes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(REFUSAL);
        fs::write(&path, r#""denied""#).unwrap();
        assert_eq!(with_entry(folder.path(), "id", |_| Ok(())), Err(Failure::Denied.into()));
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_mins(6)).unwrap();
        assert_eq!(recent_refusal(folder.path()), None);
    }
}
