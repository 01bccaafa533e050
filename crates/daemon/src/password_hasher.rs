//! A slow hash for keys that are derived from a password, so that the password cannot be
//! brute-forced from a stored key.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::pbkdf2;
use kubecred_protocol::Key;
use tokio::sync::OnceCell;

/// OWASP's figure for PBKDF2 with SHA-512. It is part of the store's format.
const ROUNDS: NonZeroU32 = NonZeroU32::new(210_000).expect("not zero");
const MAX_CACHED: usize = 10_000;

pub struct PasswordHasher {
    salt: Key,
    /// Slow hashes by their input. The cache makes only the first call slow. It is never stored.
    cache: Mutex<HashMap<Key, Arc<OnceCell<Key>>>>,
}

impl PasswordHasher {
    pub fn new(salt: Key) -> Self {
        Self { salt, cache: Mutex::default() }
    }

    pub fn clear_cache(&self) {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub async fn hash(&self, key: Key) -> Key {
        let cell = {
            let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
            if cache.len() > MAX_CACHED {
                cache.clear();
            }
            cache.entry(key).or_default().clone()
        };
        let salt = self.salt;
        let derive = move || {
            let mut slow = Key([0; 32]);
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ROUNDS, &salt.0, &key.0, &mut slow.0);
            slow
        };
        let derive =
            || async { tokio::task::spawn_blocking(derive).await.expect("it cannot fail") };
        *cell.get_or_init(derive).await
    }
}
