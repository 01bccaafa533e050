//! The daemon's named pipe, keyring and notifications on Windows.

mod listener;
mod notification;

use std::sync::Arc;

pub use listener::{Listener, Stream};
pub use notification::notify;

/// The user's Credential Manager.
pub fn keyring() -> keyring_core::Result<Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

/// The Credential Manager has no lock, but some logon sessions cannot use it, which is an error.
pub fn is_keyring_locked() -> keyring_core::Result<bool> {
    match keyring()?.build("kubecred", "no-such-entry", None)?.get_password() {
        Ok(_) | Err(keyring_core::Error::NoEntry) => Ok(false),
        Err(error) => Err(error),
    }
}
