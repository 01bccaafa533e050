//! Makes keys that cover a password slow to guess, so that they can be stored.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::pbkdf2;
use kubecred_protocol::Key;
use tokio::sync::OnceCell;

/// OWASP's figure for PBKDF2 with SHA-512. It is part of the store's format.
const ROUNDS: NonZeroU32 = NonZeroU32::new(210_000).expect("not zero");
const REMEMBERED: usize = 10_000;

pub struct Stretcher {
    pub salt: Key,
    /// Only in memory, so that only a key's first call pays.
    known: Mutex<HashMap<Key, Arc<OnceCell<Key>>>>,
}

impl Stretcher {
    pub fn new(salt: Key) -> Self {
        Self { salt, known: Mutex::default() }
    }

    pub async fn stretch(&self, quick: Key) -> Key {
        let cell = {
            let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
            if known.len() > REMEMBERED {
                known.clear();
            }
            known.entry(quick).or_default().clone()
        };
        let salt = self.salt;
        let derive = move || {
            let mut slow = Key([0; 32]);
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ROUNDS, &salt.0, &quick.0, &mut slow.0);
            slow
        };
        let derive =
            || async { tokio::task::spawn_blocking(derive).await.expect("it cannot fail") };
        *cell.get_or_init(derive).await
    }
}
