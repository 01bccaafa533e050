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

/// Each different error, once.
#[derive(Default)]
pub struct Errors(pub Vec<Error>);

impl Errors {
    pub fn add(&mut self, error: Error) {
        if !self.0.contains(&error) {
            self.0.push(error);
        }
    }
}

pub struct Plan<'a> {
    pub action: Action,
    /// Needed only to disable or enable.
    lifetimes: &'a Lifetimes,
    /// Whether the command is meant to cut off a user, a machine or a login.
    pub ends_logins: bool,
    pub entries: Vec<Entry>,
    /// The state of the entry with the same index. The entries are kept apart, so that a plan takes
    /// over a selection of every token without a copy.
    pub states: Vec<State>,
    /// How many matching tokens are already disabled, or already enabled.
    pub unchanged: usize,
    pub notes: Vec<String>,
    pub errors: Errors,
}

impl<'a> Plan<'a> {
    pub fn new(action: Action, lifetimes: &'a Lifetimes, ends_logins: bool) -> Self {
        Self {
            action,
            lifetimes,
            ends_logins,
            entries: Vec::new(),
            states: Vec::new(),
            unchanged: 0,
            notes: Vec::new(),
            errors: Errors::default(),
        }
    }

    pub fn add_named(&mut self, entries: Vec<Entry>) {
        self.add(entries, |_, _| State::Pending);
    }

    pub fn add_matches(&mut self, selection: Selection, target: &Target) {
        let credential_ids = target.credential_ids();
        self.add(selection.entries, |plan, token| {
            let is_in_use = credential_ids.contains(&token.id)
                || !token.expired && selection.own_logins.contains(token);
            // A user can make their own ext token name an owner, which must not prevent a cut-off.
            let is_owned = token.has_owner && !plan.ends_logins;
            if token.kind == TokenKind::System || is_owned {
                State::SparedSystem
            } else if is_in_use {
                State::SparedInUse
            } else if plan.action == Action::Enable && token.expired {
                State::SparedExpired
            } else if plan.shortened_life(token).is_some() {
                State::SparedLongLived
            } else {
                State::Pending
            }
        });
        self.notes.extend(selection.notes);
        if let Some(error) = selection.ext_error {
            self.errors.add(error);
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

    pub fn ids(&self) -> HashSet<&str> {
        self.entries.iter().map(|entry| entry.record.id.as_str()).collect()
    }

    pub fn items(&self) -> impl Iterator<Item = (&Entry, State)> + Clone {
        self.entries.iter().zip(self.states.iter().copied())
    }

    pub fn in_state(&self, wanted: State) -> impl Iterator<Item = &Entry> + Clone {
        self.items().filter(move |(_, state)| *state == wanted).map(|(entry, _)| entry)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.in_state(State::Pending)
    }

    pub fn has_failures(&self) -> bool {
        self.states.contains(&State::Failed)
    }

    fn add(&mut self, mut entries: Vec<Entry>, state_of: impl Fn(&Self, &TokenRecord) -> State) {
        let total = entries.len();
        entries.retain(|entry| self.action.would_change(&entry.record));
        self.unchanged += total - entries.len();
        for entry in &entries {
            self.states.push(state_of(self, &entry.record));
        }
        if self.entries.is_empty() {
            self.entries = entries;
        } else {
            self.entries.extend(entries);
        }
    }
}
