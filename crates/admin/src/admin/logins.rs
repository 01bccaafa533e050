//! Working out which kubecred login each token belongs to, from the tokens' descriptions.
//!
//! A user can write any description, so every link here is between tokens of one owner.

use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_api::rancher::{Origin, TokenKind, TokenRecord};
use kubecred_protocol::{Error, Result};

use super::users::Users;

/// A token with what the other tokens say about it.
pub struct Entry {
    pub record: TokenRecord,
    /// Set for a token that kubecred created, and for the first token of its login.
    pub login: Option<LoginName>,
    /// The kubecred logins that authenticate with this token. Several can share one API key.
    pub dependent_logins: Vec<Chain>,
}

/// One kubecred login of the token's owner.
#[derive(Clone)]
pub struct Chain {
    pub id: String,
    pub machine: String,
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

pub fn link(tokens: Vec<TokenRecord>) -> Vec<Entry> {
    // Both are keyed by the owner first.
    let mut chains_of_first_token = HashMap::<(String, String), Vec<Chain>>::new();
    let mut chains_with_own_token = HashSet::new();
    for token in &tokens {
        let Some(origin) = token.origin() else { continue };
        let key = (token.user.clone(), origin.first_token_id.to_owned());
        let chains = chains_of_first_token.entry(key).or_default();
        if !chains.iter().any(|chain| chain.id == origin.chain_id) {
            chains.push(Chain::of(origin));
        }
        if token.kind == TokenKind::KubecredLogin && token.is_live() {
            chains_with_own_token.insert((token.user.clone(), origin.chain_id.to_owned()));
        }
    }
    let entry = |record: TokenRecord| {
        let key = (record.user.clone(), record.id.clone());
        let descendants = chains_of_first_token.get(&key).map_or(&[][..], Vec::as_slice);
        let login = match record.origin() {
            Some(origin) => Some(LoginName::new(origin.machine, origin.first_token_id)),
            None => descendants.first().map(|chain| LoginName::new(&chain.machine, &record.id)),
        };
        // A login that has replaced its first token no longer depends on that token.
        let has_moved_on = |chain: &Chain| {
            chains_with_own_token.contains(&(record.user.clone(), chain.id.clone()))
        };
        let mut dependent_logins: Vec<_> =
            descendants.iter().filter(|chain| !has_moved_on(chain)).cloned().collect();
        if record.kind == TokenKind::KubecredLogin {
            dependent_logins.extend(record.origin().map(Chain::of));
        }
        Entry { record, login, dependent_logins }
    };
    tokens.into_iter().map(entry).collect()
}

impl LoginName {
    fn new(machine: &str, first_token_id: &str) -> Self {
        Self { machine: machine.to_owned(), first_token_id: first_token_id.to_owned() }
    }
}

impl Chain {
    fn of(origin: Origin<'_>) -> Self {
        Self { id: origin.chain_id.to_owned(), machine: origin.machine.to_owned() }
    }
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
