//! Which key each cluster signs tokens with, and which key it used before.
//!
//! A cluster that accepts two keys does not say which is the old one. So each lease and login
//! records the previous signing key in its details, where `kubecred keys status` reads it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use kubecred_api::kubernetes::TokenClaims;
use kubecred_protocol::Details;

/// The `Details` key for the id of the key that signed the token.
pub const SIGNING_KEY: &str = "signing_key";
/// The `Details` key for the id of the key that the cluster signed with before.
pub const EARLIER_SIGNING_KEY: &str = "earlier_signing_key";
const DETAILS: [&str; 2] = [SIGNING_KEY, EARLIER_SIGNING_KEY];

/// The ids of each server's last two signing keys, newest first. Clones share them.
#[derive(Clone, Default)]
pub struct SigningKeys(Arc<Mutex<BTreeMap<String, Vec<String>>>>);

impl SigningKeys {
    /// Records the key of a token that `server` has just made, and returns that token's details.
    pub fn record(&self, server: &str, claims: &TokenClaims) -> Details {
        let Some(key_id) = &claims.key_id else { return Details::new() };
        let mut by_server = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key_ids = by_server.entry(server.to_owned()).or_default();
        key_ids.retain(|earlier| earlier != key_id);
        key_ids.truncate(1);
        key_ids.insert(0, key_id.clone());
        DETAILS.map(String::from).into_iter().zip(key_ids.iter().cloned()).collect()
    }

    /// Restores a server's keys after a restart, from the details of a stored lease or login.
    pub fn restore(&self, server: &str, details: &Details) {
        let stored = || DETAILS.iter().filter_map(|name| details.get(*name).cloned()).collect();
        let mut by_server = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        by_server.entry(server.to_owned()).or_insert_with(stored);
    }
}
