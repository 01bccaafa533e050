//! The server's users, who own the tokens.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_console::output::{self, name_and_id};
use kubecred_protocol::{Error, Result};

use crate::api::{LocalCluster, User};

/// A summary names this many users, so that it stays on one line.
const MAX_NAMED: usize = 4;
const MAX_NAME_LENGTH: usize = 40;

pub struct Users {
    by_id: HashMap<String, User>,
    listed_at: Timestamp,
}

/// How many tokens of some sort a user has.
#[derive(serde::Serialize)]
pub struct UserCount {
    pub name: String,
    pub id: String,
    pub count: usize,
}

impl Users {
    pub async fn load(cluster: &LocalCluster) -> Result<Self> {
        let users = cluster.users().await?.into_iter();
        Ok(Self { by_id: users.map(|it| (it.id.clone(), it)).collect(), listed_at: cluster.now() })
    }

    pub fn contains(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// The user's name, or the id if the user was deleted.
    pub fn name<'a>(&'a self, id: &'a str) -> &'a str {
        self.by_id.get(id).map_or(id, User::name)
    }

    /// The id of the user with this id, username, display name or principal, or among
    /// `ids_by_login_name`: only tokens record the name that a user of another provider logs in with.
    /// Text that names nobody is returned as it is, since it may be the id of a deleted user.
    pub fn find_id(&self, text: &str, ids_by_login_name: &BTreeSet<String>) -> Result<String> {
        if self.contains(text) {
            return Ok(text.to_owned());
        }
        let is_wanted = |name: &str| is_same_name(name, text);
        let users = self.by_id.values().filter(|user| names_of(user).any(is_wanted));
        let mut ids: BTreeSet<_> = users.map(|user| user.id.as_str()).collect();
        ids.extend(ids_by_login_name.iter().map(String::as_str));
        if ids.len() > 1 {
            let list = self.with_ids(ids.into_iter());
            return Err(Error::permanent(format!("several users are named {text}: {list}"))
                .hint("give --user the id in parentheses"));
        }
        Ok(ids.first().copied().unwrap_or(text).to_owned())
    }

    /// Such as `ann (u-abc12), bob (u-def34)`.
    pub fn with_ids<'a>(&self, ids: impl Iterator<Item = &'a str>) -> String {
        let mut names: Vec<_> = ids.map(|id| name_and_id(Some(self.name(id)), id)).collect();
        names.sort();
        names.join(", ")
    }

    /// Marks a system user's token as a system token, whatever its name.
    pub fn classify(&self, token: &mut TokenRecord) {
        if self.by_id.get(&token.user).is_some_and(User::is_system) {
            token.kind = TokenKind::System;
        }
    }

    /// Why the token's owner cannot use it, if the owner was deactivated or deleted.
    pub fn inactivity(&self, token: &TokenRecord) -> Option<&'static str> {
        match self.by_id.get(&token.user) {
            Some(user) => (!user.is_enabled).then_some("user deactivated"),
            // A newer token may belong to a user who is newer than the list too.
            None => (token.created <= Some(self.listed_at)).then_some("user deleted"),
        }
    }

    /// Whether Rancher would accept the token now.
    pub fn can_use(&self, token: &TokenRecord) -> bool {
        token.is_live() && self.inactivity(token).is_none()
    }

    /// Names the counts that are not zero, and puts the largest first.
    pub fn ranked<'a>(&self, counts: impl IntoIterator<Item = (&'a str, usize)>) -> Vec<UserCount> {
        let named =
            |(id, count): (&str, _)| UserCount { name: self.name(id).into(), id: id.into(), count };
        let mut ranked: Vec<_> = counts.into_iter().filter(|it| it.1 > 0).map(named).collect();
        ranked.sort_by(|a, b| (b.count, &a.name, &a.id).cmp(&(a.count, &b.name, &b.id)));
        ranked
    }
}

pub fn is_same_name(first: &str, second: &str) -> bool {
    first.to_lowercase() == second.to_lowercase()
}

/// A principal such as `keycloak_user://sam` counts both whole and as `sam`.
fn names_of(user: &User) -> impl Iterator<Item = &str> {
    let principals = || user.principal_ids.iter().map(String::as_str);
    let at_provider = principals().filter_map(|id| Some(id.split_once("_user://")?.1));
    let own = user.username.iter().chain(&user.display_name).map(String::as_str);
    own.chain(principals()).chain(at_provider)
}

/// Such as `ann (8), bob (3), and 2 more users`.
pub fn summarize(ranked: &[UserCount]) -> String {
    let named = ranked.iter().take(MAX_NAMED);
    let mut parts: Vec<_> =
        named.map(|it| format!("{} ({})", shorten(&it.name), it.count)).collect();
    if ranked.len() > MAX_NAMED {
        parts.push(format!("and {}", output::count(ranked.len() - MAX_NAMED, "more user")));
    }
    parts.join(", ")
}

/// Cuts text that a user wrote, so that it cannot push the rest off the screen.
pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_NAME_LENGTH) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
