//! Sealing the store with AES-256-GCM, under a key that is kept in the OS keyring.

use std::io;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_protocol::Result;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::keyring::with_entry;
use crate::random::random_bytes;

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
    /// `None` if the keyring answers, but has no such key. `folder` is where a refusal is recorded.
    pub fn find(folder: &Path, key_id: &str) -> Result<Option<Self>> {
        let text = with_entry(folder, key_id, |entry| match crate::sys::read_key(entry) {
            Err(keyring_core::Error::NoEntry) => Ok(None),
            other => other.map(Some),
        })?;
        Ok(text.and_then(|text| Self::new(key_id, &text)))
    }

    pub fn create(folder: &Path) -> Result<Self> {
        let key_id = format!("store-{}", hex::encode(random_bytes::<8>()));
        // The key is stored as text, because KWallet accepts nothing else.
        let text = Zeroizing::new(BASE64_STANDARD.encode(Zeroizing::new(random_bytes::<32>())));
        let seal = Self::new(&key_id, &text).expect("32 bytes are a key");
        with_entry(folder, &key_id, move |entry| entry.set_password(&text))?;
        Ok(seal)
    }

    pub(super) fn new(key_id: &str, text: &str) -> Option<Self> {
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
