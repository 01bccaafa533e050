//! Which key signed a token, and which signed before it.
//!
//! A cluster that accepts two keys does not say which is the old one. Having seen the signer
//! change does, so leases and logins carry that knowledge to `keys status`.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use kubecred_protocol::Details;

use super::Claims;

/// In details: the id of the key that signed the token.
pub const KEY: &str = "signing_key";
/// In details: the id of a key that the same cluster signed with before.
pub const EARLIER_KEY: &str = "earlier_signing_key";

/// By server: the last two keys seen to sign, the latest first.
static SEEN: Mutex<BTreeMap<String, Vec<String>>> = Mutex::new(BTreeMap::new());

/// The details of a token that `server` has just made.
pub fn details(server: &str, claims: &Claims) -> Details {
    let Some(key) = &claims.key else { return Details::new() };
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let keys = seen.entry(server.to_owned()).or_default();
    keys.retain(|earlier| earlier != key);
    keys.truncate(1);
    keys.insert(0, key.clone());
    [KEY.to_owned(), EARLIER_KEY.to_owned()].into_iter().zip(keys.iter().cloned()).collect()
}

/// Takes up what a stored lease or login knew before a restart.
pub fn recall(server: &str, details: &Details) {
    let known = || [KEY, EARLIER_KEY].iter().filter_map(|it| details.get(*it).cloned()).collect();
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    seen.entry(server.to_owned()).or_insert_with(known);
}
