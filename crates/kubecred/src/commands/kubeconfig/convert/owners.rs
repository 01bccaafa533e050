//! Which Rancher user an embedded token belongs to. A converted entry acts as whoever is logged
//! in, so converting another user's token would silently change the context's identity.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kubecred_api::rancher::{Bearer, Server};
use kubecred_kubeconfig::{FileList, Kubeconfig, User};
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{Invocation, Result};
use kubecred_sources::DEFAULT_ACCOUNT;
use kubecred_sources::rancher::{ListTokens, TokenList};

use crate::client::{self, RancherAccount};
use crate::exec_args::TokenEntry;
use crate::kubeconfig::sync::proxy::{invocation_with, query};

const ID_PREFIX: &str = "kubeconfig-";
const RANDOM_SUFFIX_LENGTH: usize = 5;

pub struct TokenOwners {
    /// By server and account, the logins that would replace embedded tokens.
    logins: BTreeMap<(String, String), Result<LoggedInUser>>,
    /// The ids of the Rancher users whose tokens the kubeconfig embeds.
    by_server: BTreeMap<String, BTreeSet<String>>,
}

struct LoggedInUser {
    id: Option<String>,
    /// The ids of tokens that are known to be this user's.
    tokens: BTreeSet<String>,
}

/// Whether a token belongs to the Rancher user who is, or will be, logged in.
pub enum OwnerMatch {
    Same,
    /// Nobody is logged in yet, and the token's name says that it belongs to this user.
    Named {
        user_id: String,
    },
    /// Nobody is logged in yet, and only Rancher knows the owner.
    NeedsLogin,
    /// The token is another user's, or may be.
    Different {
        reason: String,
    },
}

impl TokenOwners {
    /// This may start the daemon and ask Rancher, so call it before the kubeconfig is locked.
    /// `kubeconfig` and `account` are the values of those flags.
    pub fn new(files: &FileList, kubeconfig: Option<&Path>, account: Option<&str>) -> Self {
        let embedded = embedded_tokens(&Kubeconfig::load(files).unwrap_or_default(), account);
        let needs_status = !embedded.is_empty() && client::existing_paths().store().exists();
        let status = needs_status.then(|| client::send(GetStatus).ok()).flatten();
        let mut logins = BTreeMap::new();
        for (key, (login, token_ids)) in embedded {
            let login_id = status.as_ref().and_then(|it| login.find_in(it)?.id.as_deref());
            if login_id.is_some() || login.is_from_job().unwrap_or(false) {
                let invocation = invocation_with(kubeconfig);
                logins.insert(key, LoggedInUser::find(&login, login_id, &token_ids, &invocation));
            }
        }
        Self { logins, by_server: BTreeMap::new() }
    }

    pub fn add(&mut self, server: &Server, user: &User) {
        self.by_server.entry(server.to_string()).or_default().extend(embedded_owner(user));
    }

    pub fn compare(&self, token: &Bearer, server: &Server, account: &str) -> OwnerMatch {
        let owner = owner_in(token.id());
        let reason = match self.logins.get(&(server.to_string(), account.to_owned())) {
            None => return self.compare_without_login(token, server),
            Some(Ok(user)) if user.owns(token.id()) => return OwnerMatch::Same,
            Some(Ok(user)) => match (owner, &user.id) {
                (Some(owner), Some(user)) => format!(
                    "its token belongs to Rancher user {owner}, but account {account} is logged in \
                     as {user}"
                ),
                _ => format!(
                    "Rancher does not list its token for the user of account {account}, so it is \
                     another user's or was deleted"
                ),
            },
            Some(Err(error)) => format!("Rancher could not be asked whose token it has: {error}"),
        };
        OwnerMatch::Different { reason }
    }

    fn compare_without_login(&self, token: &Bearer, server: &Server) -> OwnerMatch {
        // Old versions of Rancher add no random suffix to the user's id.
        let whole_name = token.id().strip_prefix(ID_PREFIX).filter(|name| name.contains('-'));
        let Some(owner) = owner_in(token.id()).or(whole_name) else {
            return OwnerMatch::NeedsLogin;
        };
        let mut embedded = self.by_server.get(server.as_str()).into_iter().flatten();
        let Some(other) = embedded.find(|other| *other != owner) else {
            return OwnerMatch::Named { user_id: owner.to_owned() };
        };
        let reason = format!(
            "its token belongs to Rancher user {owner}, and another token for {server} belongs to \
             {other}"
        );
        OwnerMatch::Different { reason }
    }
}

impl LoggedInUser {
    /// Asks Rancher for the user's tokens, unless the names of all `embedded` ones show the owner.
    fn find(
        login: &RancherAccount,
        login_id: Option<&str>,
        embedded: &[String],
        invocation: &Invocation,
    ) -> Result<Self> {
        let by_name = Self {
            id: login_id.and_then(owner_in).map(str::to_owned),
            tokens: login_id.map(str::to_owned).into_iter().collect(),
        };
        let is_decided =
            |id: &String| by_name.owns(id) || (by_name.id.is_some() && owner_in(id).is_some());
        if embedded.iter().all(is_decided) {
            return Ok(by_name);
        }
        let TokenList { tokens, login_id, ext_error, .. } = query(login, invocation, ListTokens)?;
        let own_record = tokens.iter().find(|token| token.id == login_id);
        let id = own_record.map(|token| token.user.clone()).or(by_name.id);
        // The v3 API lists only the caller's tokens. The ext API shows an administrator everyone's.
        let own = tokens.into_iter().filter(|it| !it.is_ext() || Some(&it.user) == id.as_ref());
        let tokens = own.map(|token| token.id).chain([login_id]).collect();
        let user = Self { id, tokens };
        match ext_error {
            Some(error) if !embedded.iter().all(|id| user.owns(id)) => Err(error),
            _ => Ok(user),
        }
    }

    fn owns(&self, token_id: &str) -> bool {
        // Old versions of Rancher add no random suffix to the user's id.
        let owners = [owner_in(token_id), token_id.strip_prefix(ID_PREFIX)];
        self.tokens.contains(token_id)
            || (self.id.is_some() && owners.contains(&self.id.as_deref()))
    }
}

/// By server and account, each login that would replace embedded tokens, with the ids of those.
fn embedded_tokens(
    config: &Kubeconfig,
    account: Option<&str>,
) -> BTreeMap<(String, String), (RancherAccount, Vec<String>)> {
    let embedded = |name: &String| {
        let context = config.resolve(Some(name)).ok()?;
        let token = Bearer::parse(context.user?.token.as_ref()?.expose()).ok()?;
        let entry = context.user?.exec.as_ref().and_then(|exec| TokenEntry::parse(&exec.args));
        let account = account.or(entry.as_ref().map(|it| it.account)).unwrap_or(DEFAULT_ACCOUNT);
        let server = entry.map(|it| it.server).or_else(|| context.cluster.server.parse().ok())?;
        Some((RancherAccount::new(server, account), token.id().to_owned()))
    };
    let mut by_login = BTreeMap::new();
    for (login, id) in config.contexts.keys().filter_map(embedded) {
        let key = (login.server.to_string(), login.account.clone());
        by_login.entry(key).or_insert_with(|| (login, Vec::new())).1.push(id);
    }
    by_login
}

fn embedded_owner(user: &User) -> Option<String> {
    owner_in(Bearer::parse(user.token.as_ref()?.expose()).ok()?.id()).map(str::to_owned)
}

/// The user's id in the token id `kubeconfig-<user>xxxxx` or `kubeconfig-<user>.<cluster>xxxxx`.
fn owner_in(token_id: &str) -> Option<&str> {
    let name = token_id.strip_prefix(ID_PREFIX)?;
    if let Some((user, _)) = name.split_once('.') {
        return Some(user);
    }
    let user = name.get(..name.len().checked_sub(RANDOM_SUFFIX_LENGTH)?)?;
    user.split_once('-').filter(|(_, rest)| !rest.is_empty()).map(|_| user)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_read_from_a_tokens_name() {
        for (id, owner) in [
            ("kubeconfig-u-x7k2pabcde", Some("u-x7k2p")),
            ("kubeconfig-user-x7k2p.c-m-1abcde", Some("user-x7k2p")),
            ("kubeconfig-u-x7k2p", None),
            ("kubeconfig-u-1", None),
            ("token-abcde", None),
        ] {
            assert_eq!(owner_in(id), owner, "{id}");
        }
    }
}
