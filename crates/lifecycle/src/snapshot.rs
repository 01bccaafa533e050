//! The lifecycle as it is stored and shown.

use std::collections::{BTreeMap, BTreeSet};

use kubecred_protocol::{Details, Key, LeaseStatus, LoginState, LoginStatus, Moment};
use serde::{Deserialize, Serialize};

use crate::lease::LeaseEntry;
use crate::login::{Chore, LoginEntry, Standing};
use crate::{Lifecycle, Retirement};

/// What a restart keeps. Its serialised form is the store's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub taken_at: Moment,
    logins: Vec<(Key, LoginEntry)>,
    leases: Vec<(Key, LeaseEntry)>,
    chores: Vec<Chore>,
    habits: BTreeMap<Key, Details>,
    missed: BTreeSet<Key>,
}

/// The most important thing that has changed since the last snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsaved {
    Nothing,
    /// Worth saving on the way out.
    Times,
    /// Worth saving soon.
    Leases,
    /// To be saved now.
    Logins,
}

impl Lifecycle {
    pub fn unsaved(&self) -> Unsaved {
        self.unsaved
    }

    pub fn snapshot(&mut self, now: Moment) -> Snapshot {
        self.unsaved = Unsaved::Nothing;
        let storable = self.leases.iter().filter(|(_, entry)| !self.is_supplied_secret(entry));
        Snapshot {
            taken_at: now,
            logins: self.logins.iter().map(|(key, entry)| (*key, entry.clone())).collect(),
            leases: storable.map(|(key, entry)| (*key, entry.clone())).collect(),
            chores: self.chores.values().cloned().collect(),
            habits: self.habits.clone(),
            missed: self.missed.clone(),
        }
    }

    /// Whether a lease is the very secret that its caller supplied, which is never stored.
    fn is_supplied_secret(&self, lease: &LeaseEntry) -> bool {
        let login = lease.login.and_then(|key| self.logins.get(&key)).filter(|it| it.supplied);
        let both = login.and_then(LoginEntry::held).zip(lease.token.as_ref());
        both.is_some_and(|(login, token)| login.id == token.lease.id)
    }

    /// Notes that a snapshot could not be saved.
    pub fn keep_unsaved(&mut self, what: Unsaved) {
        self.changed(what);
    }

    /// Takes in a stored snapshot. Its logins replace those of the same key.
    pub fn restore(&mut self, now: Moment, snapshot: Snapshot) {
        for (key, mut entry) in snapshot.logins {
            (entry.flight, entry.saved_use) = (None, entry.last_used);
            self.drop_leases_of(key);
            self.logins.insert(key, entry);
        }
        for (key, entry) in snapshot.leases {
            self.leases.insert(key, LeaseEntry { live: crate::lease::Live::default(), ..entry });
        }
        for chore in snapshot.chores {
            let id = self.next_id();
            self.chores.insert(id, Chore { flight: None, ..chore });
        }
        self.habits.extend(snapshot.habits);
        self.missed.extend(snapshot.missed);
        self.set_clock_back(now, snapshot.taken_at.since(now));
    }

    /// Whether there is a login or a token to lose.
    pub fn holds_anything(&self) -> bool {
        self.logins.values().any(|entry| entry.held().is_some())
            || self.leases.values().any(|entry| entry.token.is_some())
    }

    pub fn login_statuses(&self) -> Vec<LoginStatus> {
        let bare = |label: &kubecred_protocol::Label, state| LoginStatus {
            label: label.clone(),
            state,
            id: None,
            ends_at: None,
            token_expires_at: None,
            rolling: false,
            details: Details::new(),
            note: None,
        };
        let mut statuses = Vec::new();
        for (key, entry) in &self.logins {
            let ended = |note: &String| LoginStatus {
                note: Some(note.clone()),
                details: self.habits.get(key).cloned().unwrap_or_default(),
                ..bare(&entry.label, LoginState::Ended)
            };
            statuses.push(match &entry.standing {
                Standing::Held { login, .. } => LoginStatus {
                    id: Some(login.id.clone()),
                    ends_at: entry.ends_at(),
                    token_expires_at: login.expires_at,
                    rolling: login.rolling.is_some(),
                    details: login.details.clone(),
                    note: login.note.clone(),
                    ..bare(&entry.label, LoginState::Active)
                },
                Standing::Ended { .. } if self.is_login_pending(key) => continue,
                Standing::Ended { reason, .. } => ended(reason),
                Standing::Rejected(problem) => ended(&problem.message),
                Standing::Absent => continue,
            });
        }
        let pending = self.prompts.values().filter_map(|prompts| prompts.pending.as_ref());
        statuses.extend(pending.map(|label| bare(label, LoginState::Pending)));
        let logouts = self.chores.values();
        let logouts = logouts.filter(|it| matches!(it.retirement, Retirement::LoggedOut(_)));
        statuses.extend(logouts.map(|chore| bare(&chore.label, LoginState::Revoking)));
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }

    pub fn lease_statuses(&self) -> Vec<LeaseStatus> {
        let status = |entry: &LeaseEntry| {
            let lease = &entry.token.as_ref()?.lease;
            Some(LeaseStatus {
                label: (*entry.label).clone(),
                id: lease.id.clone(),
                expires_at: lease.expires_at,
                last_used: entry.last_used,
                details: lease.details.clone(),
                note: lease.note.clone(),
            })
        };
        let mut statuses: Vec<_> = self.leases.values().filter_map(status).collect();
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }
}
