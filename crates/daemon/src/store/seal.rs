//! Sealing the store with AES-256-GCM, under a key that is kept in the OS keyring.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyring_core::Entry;
use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::random::random_bytes;

const SERVICE: &str = "kubecred";
/// Leaves time to answer the dialog that a locked keyring may show.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(45);
/// For a call that shows no dialog.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCKED: &str = "the keyring is locked";

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    /// The name of the keyring's entry. It does not depend on the store's path, so the store can move.
    pub key_id: String,
    #[serde(with = "as_base64")]
    nonce: Vec<u8>,
    #[serde(with = "as_base64")]
    data: Vec<u8>,
}

/// Base64 that is streamed to the writer, because thousands of leases are megabytes.
mod as_base64 {
    use base64::display::Base64Display;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BASE64_STANDARD, Engine};

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(Error::custom)
    }
}

pub struct SealingKey {
    pub key_id: String,
    key: RandomizedNonceKey,
}

impl SealingKey {
    /// `None` if the keyring answers, but has no such key.
    pub fn find(key_id: &str) -> Result<Option<Self>> {
        let text = with_entry(key_id, |entry| match entry.get_password() {
            Err(keyring_core::Error::NoEntry) => Ok(None),
            other => other.map(|text| Some(Zeroizing::new(text))),
        })?;
        Ok(text.and_then(|text| Self::new(key_id, &text)))
    }

    pub fn create() -> Result<Self> {
        let key_id = format!("store-{}", hex::encode(random_bytes::<8>()));
        // The key is stored as text, because KWallet accepts nothing else.
        let text = Zeroizing::new(BASE64_STANDARD.encode(Zeroizing::new(random_bytes::<32>())));
        let seal = Self::new(&key_id, &text).expect("32 bytes are a key");
        with_entry(&key_id, move |entry| entry.set_password(&text))?;
        Ok(seal)
    }

    fn new(key_id: &str, text: &str) -> Option<Self> {
        let bytes = Zeroizing::new(BASE64_STANDARD.decode(text).ok()?);
        Some(Self {
            key_id: key_id.into(),
            key: RandomizedNonceKey::new(&AES_256_GCM, &bytes).ok()?,
        })
    }

    pub fn seal(&self, mut bytes: Zeroizing<Vec<u8>>) -> io::Result<Sealed> {
        let nonce = self.key.seal_in_place_append_tag(Aad::from(&self.key_id), &mut *bytes);
        let nonce = nonce.map_err(io::Error::other)?.as_ref().to_vec();
        Ok(Sealed { key_id: self.key_id.clone(), nonce, data: std::mem::take(&mut bytes) })
    }

    pub fn open(&self, sealed: &Sealed) -> Option<Zeroizing<Vec<u8>>> {
        let nonce = Nonce::try_assume_unique_for_key(&sealed.nonce).ok()?;
        let mut bytes = Zeroizing::new(sealed.data.clone());
        let length = self.key.open_in_place(nonce, Aad::from(&self.key_id), &mut bytes).ok()?.len();
        bytes.truncate(length);
        Some(bytes)
    }
}

/// Fails unless the keyring can take a key without showing a dialog.
pub fn check_keyring_is_unlocked() -> Result<()> {
    let is_locked = call_keyring(CHECK_TIMEOUT, crate::sys::is_keyring_locked)?;
    if is_locked { Err(keyring_error(LOCKED)) } else { Ok(()) }
}

fn with_entry<T: Send + 'static>(
    key_id: &str,
    action: impl FnOnce(&Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<T> {
    let key_id = key_id.to_owned();
    call_keyring(KEYRING_TIMEOUT, move || {
        action(&crate::sys::keyring()?.build(SERVICE, &key_id, None)?)
    })
}

/// Runs a keyring call on a thread of its own, because it may block for ever.
fn call_keyring<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> keyring_core::Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(call()));
    let message = match receiver.recv_timeout(timeout) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(keyring_core::Error::NoStorageAccess(_))) | Err(_) => LOCKED,
        Ok(Err(error)) => {
            tracing::debug!("keyring: {error}");
            "no keyring answers"
        }
    };
    Err(keyring_error(message))
}

fn keyring_error(message: &str) -> Error {
    Error::transient(message).hint(
        "unlock or start the keyring, which holds the store's key; or set KUBECRED_STORE=file or \
         memory to use a separate store",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_plain_aes_gcm_over_the_key_id() {
        let sealed =
            r#"{"key_id":"id","nonce":"AgICAgICAgICAgIC","data":"c7miLCTjPwJdXENoP0XucsBGC/f7"}"#;
        let seal = SealingKey::new("id", &BASE64_STANDARD.encode([1; 32])).unwrap();
        let read: Sealed = serde_json::from_str(sealed).unwrap();
        assert_eq!(seal.open(&read).as_deref(), Some(&b"token".to_vec()));
        assert_eq!(serde_json::to_string(&read).unwrap(), sealed);
    }

    #[test]
    fn only_its_own_key_opens_an_untouched_seal() {
        let seal = |byte| SealingKey::new("id", &BASE64_STANDARD.encode([byte; 32])).unwrap();
        let mut sealed = seal(1).seal(b"token".to_vec().into()).unwrap();
        assert_eq!(seal(1).open(&sealed).as_deref(), Some(&b"token".to_vec()));
        assert!(seal(2).open(&sealed).is_none());
        sealed.data[0] ^= 1;
        assert!(seal(1).open(&sealed).is_none());
    }
}
