//! Which Rancher user an embedded token belongs to. A converted entry acts as whoever is logged
//! in, so converting another user's token would silently change the context's identity.

use std::collections::{BTreeMap, BTreeSet};

use kubecred_api::rancher::{Bearer, Server};
use kubecred_kubeconfig::{FileList, Kubeconfig, User};
use kubecred_protocol::Status;
use kubecred_protocol::requests::GetStatus;

use crate::client::{self, RancherAccount};

const ID_PREFIX: &str = "kubeconfig-";
const RANDOM_SUFFIX_LENGTH: usize = 5;

pub struct TokenOwners {
    daemon_status: Option<Status>,
    /// The ids of the Rancher users whose tokens the kubeconfig embeds.
    by_server: BTreeMap<String, BTreeSet<String>>,
}

/// Whether a token belongs to the Rancher user who is, or will be, logged in.
pub enum OwnerMatch {
    Same,
    Unknown,
    Different { reason: String },
}

impl TokenOwners {
    /// This may start the daemon, so call it before the kubeconfig is locked.
    pub fn new(files: &FileList) -> Self {
        let needs_status = Kubeconfig::load(files)
            .is_ok_and(|config| config.users.values().any(|user| embedded_owner(user).is_some()))
            && client::existing_paths().store().exists();
        let daemon_status = needs_status.then(|| client::send(GetStatus).ok()).flatten();
        Self { daemon_status, by_server: BTreeMap::new() }
    }

    pub fn add(&mut self, server: &Server, user: &User) {
        self.by_server.entry(server.to_string()).or_default().extend(embedded_owner(user));
    }

    pub fn compare(&self, token: &Bearer, server: &Server, account: &str) -> OwnerMatch {
        let login = RancherAccount::new(server.clone(), account);
        let login_id = self.daemon_status.as_ref().and_then(|it| login.find_in(it)?.id.as_deref());
        let logged_in = login_id.and_then(owner_in);
        // Old versions of Rancher add no random suffix to the user's id.
        let owners = [owner_in(token.id()), token.id().strip_prefix(ID_PREFIX)];
        if logged_in.is_some() && owners.contains(&logged_in) {
            return OwnerMatch::Same;
        }
        let Some(owner) = owner_in(token.id()) else { return OwnerMatch::Unknown };
        let mut embedded = self.by_server.get(server.as_str()).into_iter().flatten();
        let conflict = match (logged_in, embedded.find(|other| *other != owner)) {
            (Some(user), _) => format!("but account {account} is logged in as {user}"),
            (None, Some(other)) => format!("and another token for {server} belongs to {other}"),
            (None, None) => return OwnerMatch::Unknown,
        };
        let reason = format!("its token belongs to Rancher user {owner}, {conflict}");
        OwnerMatch::Different { reason }
    }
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
