//! Working out which kubecred login each token belongs to, from the tokens' descriptions.
//!
//! A user can write any description, so every link here is between tokens of one owner.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use kubecred_api::rancher::{EXT_PREFIX, Origin, TokenKind, TokenRecord};
use kubecred_protocol::{Error, Result};

use super::users::Users;

/// A token with what the other tokens say about it. A command may hold every token of a server, so
/// an entry repeats nothing that the token's own description says.
pub struct Entry {
    pub record: TokenRecord,
    /// The kubecred logins that began with this token. Several can share one API key.
    descendants: Box<[Descendant]>,
}

struct Descendant {
    chain_id: Box<str>,
    machine: Box<str>,
    version: Option<Box<str>>,
    /// A login that has a token of its own no longer depends on its first token.
    has_own_token: bool,
}

impl Entry {
    /// An entry that [`link`] has yet to complete.
    pub fn new(record: TokenRecord) -> Self {
        Self { record, descendants: Box::default() }
    }

    /// Set for a token that kubecred created, and for the first token of its login.
    pub fn login(&self) -> Option<Origin<'_>> {
        self.record.origin().or_else(|| Some(self.origin_of(self.descendants.first()?)))
    }

    /// The kubecred logins that authenticate with this token.
    pub fn dependent_logins(&self) -> impl Iterator<Item = Origin<'_>> {
        let is_login_token = self.record.kind == TokenKind::KubecredLogin;
        let own = if is_login_token { self.record.origin() } else { None };
        let dependents = self.descendants.iter().filter(|login| !login.has_own_token);
        dependents.map(|login| self.origin_of(login)).chain(own)
    }

    /// Whether a kubecred login began with this token.
    pub fn is_first_token(&self) -> bool {
        self.login().is_some_and(|login| login.first_token_id == self.record.id)
    }

    /// Whether this is a kubeconfig token or an API key that no kubecred login is known to use.
    pub fn is_outside_kubecred(&self) -> bool {
        is_static(&self.record) && self.descendants.is_empty()
    }

    fn origin_of<'a>(&'a self, login: &'a Descendant) -> Origin<'a> {
        Origin {
            machine: &login.machine,
            first_token_id: &self.record.id,
            chain_id: &login.chain_id,
            version: login.version.as_deref(),
            job: None,
        }
    }
}

/// Whether the token is of a kind that people keep in a file or a variable.
pub fn is_static(token: &TokenRecord) -> bool {
    matches!(token.kind, TokenKind::Kubeconfig | TokenKind::ApiKey)
}

/// Sorts the entries by id, v3 tokens first, and tells each first token of its logins.
pub fn link(entries: &mut [Entry]) {
    entries.sort_unstable_by(|a, b| sort_key(&a.record.id).cmp(&sort_key(&b.record.id)));
    let mut chains_with_own_token = HashSet::new();
    // Each pair is the index of a first token, and the index of a token that was made from it.
    let mut links = Vec::new();
    for (index, Entry { record, .. }) in entries.iter().enumerate() {
        let Some(origin) = record.origin() else { continue };
        if record.kind == TokenKind::KubecredLogin && record.is_live() {
            chains_with_own_token.insert((record.user.clone(), origin.chain_id.to_owned()));
        }
        let wanted = sort_key(origin.first_token_id);
        if let Ok(first) = entries.binary_search_by(|it| sort_key(&it.record.id).cmp(&wanted))
            && entries[first].record.user == record.user
        {
            links.push((first, index));
        }
    }
    // A chain's newest token has its present machine name and version.
    links.sort_unstable_by_key(|&(first, index)| (first, Reverse(entries[index].record.created)));
    for links in links.chunk_by(|a, b| a.0 == b.0) {
        let first = links[0].0;
        let owner = &entries[first].record.user;
        let mut chain_ids = HashSet::new();
        let origins = links.iter().filter_map(|&(_, index)| entries[index].record.origin());
        let descendant = |origin: Origin<'_>| Descendant {
            chain_id: origin.chain_id.into(),
            machine: origin.machine.into(),
            version: origin.version.map(Box::from),
            has_own_token: chains_with_own_token.contains(&(owner.clone(), origin.chain_id.into())),
        };
        let descendants =
            origins.filter(|origin| chain_ids.insert(origin.chain_id)).map(descendant).collect();
        entries[first].descendants = descendants;
    }
}

pub fn sort_key(id: &str) -> (bool, &str) {
    (id.starts_with(EXT_PREFIX), id)
}

/// Whole logins: their chains, and the tokens that they began with. Chains that began with the
/// same API key are separate logins.
#[derive(Clone, Default)]
pub struct LoginSet(HashMap<String, OwnedLogins>);

#[derive(Clone, Default)]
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
