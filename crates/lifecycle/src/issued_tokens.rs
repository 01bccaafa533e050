//! The record of the leases' tokens that have not expired, including those that are no longer
//! served. A logout or the end of an export moves them to the revocation queue, so that neither
//! depends on a server's list.

use std::collections::BTreeMap;

use kubecred_protocol::{Key, Lease, Scope, Timestamp, TokenToRevoke};
use serde::{Deserialize, Serialize};

use crate::clock::shift_every_field;
use crate::timers::is_due;

/// Part of the store's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IssuedTokens {
    by_login: BTreeMap<Key, Vec<IssuedToken>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct IssuedToken {
    token: TokenToRevoke,
    /// The export that alone was given the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    export_id: Option<String>,
}

shift_every_field! { IssuedTokens: by_login }
shift_every_field! { IssuedToken: token, export_id }

impl IssuedTokens {
    pub fn is_empty(&self) -> bool {
        self.by_login.is_empty()
    }

    pub fn record(&mut self, login_key: Key, lease: &Lease, export_id: Option<String>) {
        let tokens = self.by_login.entry(login_key).or_default();
        if !tokens.iter().any(|issued| issued.token.id == lease.id) {
            tokens.push(IssuedToken { token: token_of(lease), export_id });
        }
    }

    /// Adds the record of a store.
    pub fn merge(&mut self, other: Self) {
        for (login_key, tokens) in other.by_login {
            self.by_login.entry(login_key).or_default().extend(tokens);
        }
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.forget(|token| is_due(token.expires_at, now));
    }

    pub fn forget(&mut self, filter: impl Fn(&TokenToRevoke) -> bool) {
        self.by_login.retain(|_, tokens| {
            tokens.retain(|issued| !filter(&issued.token));
            !tokens.is_empty()
        });
    }

    /// The tokens of a login that still work after `end`.
    pub fn outlasting(&self, login_key: Key, end: Timestamp) -> Vec<TokenToRevoke> {
        let tokens = self.by_login.get(&login_key).into_iter().flatten();
        let outlasting = tokens.filter(|issued| !is_due(issued.token.expires_at, end));
        outlasting.map(|issued| issued.token.clone()).collect()
    }

    pub fn take_of_login(&mut self, login_key: Key) -> Vec<TokenToRevoke> {
        let tokens = self.by_login.remove(&login_key).unwrap_or_default();
        tokens.into_iter().map(|issued| issued.token).collect()
    }

    /// Takes an export's tokens, by their logins.
    pub fn take_of_export(&mut self, id: &str) -> BTreeMap<Key, Vec<TokenToRevoke>> {
        let mut taken = BTreeMap::<_, Vec<_>>::new();
        for (login_key, tokens) in &mut self.by_login {
            for issued in tokens.extract_if(.., |issued| issued.export_id.as_deref() == Some(id)) {
                taken.entry(*login_key).or_default().push(issued.token);
            }
        }
        taken
    }

    /// Leaves an export's tokens to their logins, whose logout still revokes them.
    pub fn release_from_export(&mut self, id: &str) {
        for issued in self.by_login.values_mut().flatten() {
            issued.export_id.take_if(|export_id| export_id == id);
        }
    }

    /// The export of each exported token.
    pub fn export_ids(&self) -> impl Iterator<Item = &String> {
        self.by_login.values().flatten().filter_map(|issued| issued.export_id.as_ref())
    }

    pub fn logins_of_export(&self, id: &str) -> Vec<Key> {
        let is_exported = |issued: &IssuedToken| issued.export_id.as_deref() == Some(id);
        let logins = self.by_login.iter().filter(|(_, tokens)| tokens.iter().any(is_exported));
        logins.map(|(login_key, _)| *login_key).collect()
    }
}

pub fn token_of(lease: &Lease) -> TokenToRevoke {
    let mut token = TokenToRevoke::new(&lease.id, Some(lease.expires_at));
    if Scope::of(&lease.details).works_everywhere() {
        token.secret.clone_from(&lease.credential.token);
    }
    token
}
