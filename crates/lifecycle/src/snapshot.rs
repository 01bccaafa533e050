//! The lifecycle as it is stored and shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Details, Key, LeaseStatus, LoginState, LoginStatus, Moment};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::lease::LeaseEntry;
use crate::login::{Chore, LoginEntry, Standing};
use crate::schedule::Subject;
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
        Snapshot {
            taken_at: now,
            logins: self.logins.iter().map(|(key, entry)| (*key, entry.clone())).collect(),
            leases: self.leases.iter().map(|(key, entry)| (*key, entry.clone())).collect(),
            chores: self.chores.values().cloned().collect(),
            habits: self.habits.clone(),
            missed: self.missed.clone(),
        }
    }

    /// Notes that a snapshot could not be saved.
    pub fn keep_unsaved(&mut self, what: Unsaved) {
        self.changed(what);
    }

    /// Takes in a stored snapshot. Its logins replace those of the same key.
    pub fn restore(&mut self, now: Moment, snapshot: Snapshot) {
        for (key, mut entry) in snapshot.logins {
            (entry.flight, entry.saved_use) = (None, entry.last_used);
            self.leases.retain(|_, lease| lease.login != Some(key));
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

    /// Follows a clock that was set back, which would otherwise make tokens seem to last longer.
    pub fn set_clock_back(&mut self, now: Moment, by: Duration) {
        if !by.is_zero() {
            self.logins.values_mut().for_each(|entry| shift_login(entry, by));
            self.leases.values_mut().for_each(|entry| shift_lease(entry, by));
            self.prompts.retain(|_, prompts| prompts.pending.is_some());
            self.changed(Unsaved::Leases);
        }
        let logins = self.logins.keys().copied().map(Subject::Login);
        let leases = self.leases.keys().copied().map(Subject::Lease);
        let chores = self.chores.keys().copied().map(Subject::Chore);
        for subject in logins.chain(leases).chain(chores).collect::<Vec<_>>() {
            self.tend(now, subject);
        }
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

fn shift<'a>(times: impl IntoIterator<Item = &'a mut Moment>, by: Duration) {
    times.into_iter().for_each(|time| *time = *time - by);
}

fn shift_backoff(backoff: &mut Option<Backoff>, by: Duration) {
    shift(backoff.iter_mut().flat_map(|run| [&mut run.failed_at, &mut run.retry_at]), by);
}

fn shift_login(entry: &mut LoginEntry, by: Duration) {
    shift([&mut entry.last_used, &mut entry.saved_use, &mut entry.quiet_until], by);
    shift_backoff(&mut entry.backoff, by);
    if let Standing::Held { login, roll_at } = &mut entry.standing {
        let login = Arc::make_mut(login);
        shift([roll_at, &mut login.issued_at], by);
        shift(&mut login.expires_at, by);
        shift(login.rolling.iter_mut().flat_map(|rolling| &mut rolling.until), by);
    }
}

fn shift_lease(entry: &mut LeaseEntry, by: Duration) {
    shift([&mut entry.last_used, &mut entry.live.child_expected_until], by);
    shift(entry.live.issuing.iter_mut().chain(&mut entry.live.checking).map(|(_, at)| at), by);
    shift_backoff(&mut entry.backoff, by);
    if let Some(token) = &mut entry.token {
        let lease = Arc::make_mut(&mut token.lease);
        shift([&mut lease.issued_at, &mut lease.expires_at, &mut token.received_at], by);
        shift([&mut token.renew_at, &mut token.fresh_until, &mut token.checked_at], by);
        token.promised_until = (token.promised_until - by).whole_second();
    }
}
