//! Working out which kubecred login each token belongs to, from the tokens' descriptions.
//!
//! A user can write any description, so every link here is between tokens of one owner.

use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_api::rancher::{TokenObject, TokenRecord};
use kubecred_protocol::{Error, Result};

use super::users::Users;

/// A token with what the other tokens say about it.
pub struct Entry {
    pub record: TokenRecord,
    pub is_hashed: bool,
    /// Set for a token that kubecred created, and for the first token of its login.
    pub login: Option<LoginName>,
}

#[derive(Clone)]
pub struct LoginName {
    pub machine: String,
    pub first_token_id: String,
}

impl Entry {
    /// Whether a kubecred login began with this token.
    pub fn is_first_token(&self) -> bool {
        self.login.as_ref().is_some_and(|login| login.first_token_id == self.record.id)
    }
}

pub fn link(tokens: Vec<TokenObject>) -> Vec<Entry> {
    let mut machine_of_first_token = HashMap::new();
    for TokenObject { record, .. } in &tokens {
        if let Some(origin) = record.origin() {
            let key = (record.user.clone(), origin.first_token_id.to_owned());
            machine_of_first_token.entry(key).or_insert_with(|| origin.machine.to_owned());
        }
    }
    let entry = |TokenObject { record, is_hashed }| {
        let login = if let Some(origin) = record.origin() {
            Some((origin.machine.to_owned(), origin.first_token_id.to_owned()))
        } else {
            let machine = machine_of_first_token.get(&(record.user.clone(), record.id.clone()));
            machine.map(|machine| (machine.clone(), record.id.clone()))
        };
        let login = login.map(|(machine, first_token_id)| LoginName { machine, first_token_id });
        Entry { record, is_hashed, login }
    };
    tokens.into_iter().map(entry).collect()
}

/// Whole logins: their chains, and the tokens that they began with. Chains that began with the
/// same API key are separate logins.
#[derive(Default)]
pub struct LoginSet(HashMap<String, OwnedLogins>);

#[derive(Default)]
struct OwnedLogins {
    chain_ids: HashSet<String>,
    first_token_ids: HashSet<String>,
}

impl LoginSet {
    /// Adds the login that made this token, if kubecred made it.
    pub fn add_login_of(&mut self, token: &TokenRecord) {
        if let Some(origin) = token.origin() {
            let owned = self.0.entry(token.user.clone()).or_default();
            owned.chain_ids.insert(origin.chain_id.to_owned());
            owned.first_token_ids.insert(origin.first_token_id.to_owned());
        }
    }

    pub fn contains(&self, token: &TokenRecord) -> bool {
        self.0.get(&token.user).is_some_and(|owned| {
            owned.first_token_ids.contains(&token.id)
                || token.origin().is_some_and(|origin| owned.chain_ids.contains(origin.chain_id))
        })
    }
}

/// What `--login` names: all that descends from one user's token.
pub struct FirstToken {
    owner: String,
    id: String,
}

impl FirstToken {
    /// `id` is a login's first token, or a token that kubecred made from it. `None` if no token
    /// has or mentions that id.
    pub fn find(id: &str, entries: &[Entry], users: &Users) -> Result<Option<Self>> {
        let tokens = || entries.iter().map(|entry| &entry.record);
        if let Some(token) = tokens().find(|token| token.id == id) {
            let id = token.origin().map_or(id, |origin| origin.first_token_id);
            return Ok(Some(Self { owner: token.user.clone(), id: id.to_owned() }));
        }
        // A rolling login has deleted its first token, so only descriptions say whose that was.
        let successors =
            tokens().filter(|it| it.origin().is_some_and(|it| it.first_token_id == id));
        let owners: BTreeSet<_> = successors.map(|token| token.user.as_str()).collect();
        if owners.len() > 1 {
            let owners = users.with_ids(owners.into_iter());
            let message = format!("tokens of several users claim to come from {id}: {owners}");
            return Err(Error::permanent(message).hint("add --user"));
        }
        Ok(owners.first().map(|&owner| Self { owner: owner.to_owned(), id: id.to_owned() }))
    }

    pub fn began(&self, token: &TokenRecord) -> bool {
        token.user == self.owner
            && (token.id == self.id
                || token.origin().is_some_and(|it| it.first_token_id == self.id))
    }
}
