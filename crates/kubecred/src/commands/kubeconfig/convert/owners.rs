//! Whose embedded tokens are. A converted entry acts as whoever is logged in, so a token of
//! somebody else must not be converted along with the rest.

use std::collections::{BTreeMap, BTreeSet};

use kubecred_kubeconfig::{FileList, Kubeconfig, User};
use kubecred_protocol::{Ask, Status};
use kubecred_sources::rancher::{Bearer, Server};

use crate::client::{self, RancherLogin};

const PREFIX: &str = "kubeconfig-";
const RANDOM_LETTERS: usize = 5;

pub struct Owners {
    status: Option<Status>,
    by_server: BTreeMap<String, BTreeSet<String>>,
}

pub enum Verdict {
    /// The token is of the user who is logged in.
    Same,
    Unknown,
    /// Why the entry must not use this login.
    Other(String),
}

impl Owners {
    /// This may start the daemon, so it comes before the kubeconfig is locked.
    pub fn new(files: &FileList) -> Self {
        let has_owned = Kubeconfig::load(files)
            .is_ok_and(|config| config.users.values().any(|user| embedded_owner(user).is_some()));
        let is_needed = has_owned && client::existing_places().store().exists();
        let status = is_needed.then(|| client::ask(Ask::Status).ok()).flatten();
        Self { status, by_server: BTreeMap::new() }
    }

    pub fn add(&mut self, server: &Server, user: &User) {
        self.by_server.entry(server.to_string()).or_default().extend(embedded_owner(user));
    }

    pub fn judge(&self, token: &Bearer, server: &Server, account: &str) -> Verdict {
        let login = RancherLogin::new(server.clone(), account);
        let held = self.status.as_ref().and_then(|it| login.find(it)?.id.as_deref());
        let mut others = self.by_server.get(server.as_str()).into_iter().flatten();
        match (owner_in(token.id()), held.and_then(owner_in)) {
            // Old versions of Rancher added no letters to the user's id.
            (_, Some(user)) if token.id().strip_prefix(PREFIX) == Some(user) => Verdict::Same,
            (None, _) => Verdict::Unknown,
            (Some(owner), Some(user)) if owner == user => Verdict::Same,
            (Some(owner), Some(user)) => Verdict::Other(format!(
                "its token is of Rancher user {owner}, but account {account} is logged in as {user}"
            )),
            (Some(owner), None) => others.find(|it| *it != owner).map_or(Verdict::Unknown, |other| {
                Verdict::Other(format!(
                    "its token is of Rancher user {owner}, and another for {server} is of {other}"
                ))
            }),
        }
    }
}

fn embedded_owner(user: &User) -> Option<String> {
    owner_in(Bearer::parse(user.token.as_ref()?.expose()).ok()?.id()).map(str::to_owned)
}

/// The user's id in `kubeconfig-<user>xxxxx` or `kubeconfig-<user>.<cluster>xxxxx`.
fn owner_in(id: &str) -> Option<&str> {
    let name = id.strip_prefix(PREFIX)?;
    if let Some((user, _)) = name.split_once('.') {
        return Some(user);
    }
    let user = name.get(..name.len().checked_sub(RANDOM_LETTERS)?)?;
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
