//! The daemon's named pipe and keyring on Windows.

mod listener;

use std::collections::HashMap;

use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
pub use listener::{Listener, Stream};
use zeroize::Zeroizing;

const PERSISTENCE: &str = "persistence";
/// The default, `Enterprise`, follows a roaming profile to other machines and to the file server.
const LOCAL: &str = "Local";

/// An entry in the user's Credential Manager, which is written for this machine only.
pub fn keyring_entry(service: &str, name: &str) -> keyring_core::Result<Entry> {
    let modifiers = HashMap::from([(PERSISTENCE, LOCAL)]);
    windows_native_keyring_store::Store::new()?.build(service, name, Some(&modifiers))
}

/// Also writes a key of release 0.1.0 again, so that it no longer roams.
pub fn read_key(entry: &Entry) -> keyring_core::Result<Zeroizing<String>> {
    let key = Zeroizing::new(entry.get_password()?);
    let attributes = entry.get_attributes().unwrap_or_default();
    if attributes.get(PERSISTENCE).is_some_and(|value| !value.eq_ignore_ascii_case(LOCAL)) {
        // The key works either way, and the next start tries again.
        let _ = entry.set_password(&key);
    }
    Ok(key)
}

/// The Credential Manager has no lock, but some logon sessions cannot use it, which is an error.
pub fn is_keyring_locked() -> keyring_core::Result<bool> {
    match keyring_entry("kubecred", "no-such-entry")?.get_password() {
        Ok(_) | Err(keyring_core::Error::NoEntry) => Ok(false),
        Err(error) => Err(error),
    }
}
