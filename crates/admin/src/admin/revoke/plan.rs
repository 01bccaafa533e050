//! Which tokens `admin revoke` changes and which it spares, and what has become of each.

use std::collections::HashSet;
use std::time::Duration;

use kubecred_api::rancher::{TokenKind, TokenRecord};
use kubecred_protocol::Error;
use serde::Serialize;

use crate::admin::lifetimes::Lifetimes;
use crate::admin::logins::Entry;
use crate::admin::selection::Selection;
use crate::admin::target::Target;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Delete,
    Disable,
    Enable,
}

impl Action {
    pub fn imperative(self) -> &'static str {
        match self {
            Self::Delete => "Delete",
            Self::Disable => "Disable",
            Self::Enable => "Enable",
        }
    }

    pub fn participle(self) -> &'static str {
        match self {
            Self::Delete => "deleted",
            Self::Disable => "disabled",
            Self::Enable => "enabled",
        }
    }

    fn would_change(self, token: &TokenRecord) -> bool {
        match self {
            Self::Delete => true,
            Self::Disable => token.enabled,
            Self::Enable => !token.enabled,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Pending,
    Done,
    Failed,
    /// Somebody deleted the token before it could be disabled.
    Gone,
    /// A token that Rancher or one of its objects needs.
    SparedSystem,
    /// An ext token whose life Rancher would cut at any change.
    SparedLongLived,
    /// An expired token, which would not work if it were enabled.
    SparedExpired,
    /// This command's credential, or another token of the same login.
    SparedInUse,
}

impl State {
    pub const SPARED: [Self; 4] =
        [Self::SparedSystem, Self::SparedLongLived, Self::SparedExpired, Self::SparedInUse];
}

pub struct Item {
    pub entry: Entry,
    pub state: State,
}

pub struct Plan<'a> {
    pub action: Action,
    /// Needed only to disable or enable.
    lifetimes: &'a Lifetimes,
    /// Whether the command is meant to cut off a user, a machine or a login.
    pub ends_logins: bool,
    pub items: Vec<Item>,
    /// How many matching tokens are already disabled, or already enabled.
    pub unchanged: usize,
    pub notes: Vec<String>,
    /// Each different error, once.
    pub errors: Vec<Error>,
    known_ids: HashSet<String>,
}

impl<'a> Plan<'a> {
    pub fn new(action: Action, lifetimes: &'a Lifetimes, ends_logins: bool) -> Self {
        Self {
            action,
            lifetimes,
            ends_logins,
            items: Vec::new(),
            unchanged: 0,
            notes: Vec::new(),
            errors: Vec::new(),
            known_ids: HashSet::new(),
        }
    }

    pub fn add_named(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            self.add(entry, State::Pending);
        }
    }

    pub fn add_matches(&mut self, selection: Selection, target: &Target) {
        let credential_ids = target.credential_ids();
        for entry in selection.entries {
            let token = &entry.record;
            let is_in_use = credential_ids.contains(&token.id)
                || !token.expired && selection.own_logins.contains(token);
            // A user can make their own ext token name an owner, which must not prevent a cut-off.
            let is_owned = token.has_owner && !self.ends_logins;
            let state = if token.kind == TokenKind::System || is_owned {
                State::SparedSystem
            } else if is_in_use {
                State::SparedInUse
            } else if self.action == Action::Enable && token.expired {
                State::SparedExpired
            } else if self.shortened_life(token).is_some() {
                State::SparedLongLived
            } else {
                State::Pending
            };
            self.add(entry, state);
        }
        self.notes.extend(selection.notes);
        if let Some(error) = selection.ext_error {
            self.add_error(error);
        }
    }

    /// Adds new matches, but only of the users that the confirmed plan showed.
    pub fn add_successors(&mut self, mut selection: Selection, target: &Target) {
        let owners: HashSet<_> = self.in_state(State::Done).map(|it| &it.record.user).collect();
        selection.entries.retain(|entry| owners.contains(&entry.record.user));
        selection.notes.clear();
        self.add_matches(selection, target);
    }

    /// The shorter life that Rancher would give this token because of the action.
    pub fn shortened_life(&self, token: &TokenRecord) -> Option<Duration> {
        match self.action {
            Action::Delete => None,
            Action::Disable | Action::Enable => self.lifetimes.life_after_update(token),
        }
    }

    pub fn has_no_match(&self) -> bool {
        self.known_ids.is_empty()
    }

    pub fn add_error(&mut self, error: Error) {
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &Entry> {
        self.items.iter().filter(move |item| item.state == state).map(|item| &item.entry)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Entry> {
        self.in_state(State::Pending)
    }

    pub fn has_failures(&self) -> bool {
        self.in_state(State::Failed).next().is_some()
    }

    /// A deleted token stays listed until its finalizers have run, so each id is added only once.
    fn add(&mut self, entry: Entry, state: State) {
        if !self.known_ids.insert(entry.record.id.clone()) {
            return;
        }
        if self.action.would_change(&entry.record) {
            self.items.push(Item { entry, state });
        } else {
            self.unchanged += 1;
        }
    }
}
