//! The stored queue of login tokens to revoke.
//!
//! A logout, a renewal, a new login or the end of a login calls [`Revocations::add`].
//! [`Revocations::start_due`] starts a task for the entry, once no older task may be using its
//! token. [`Revocations::complete`] then removes the entry, or schedules another attempt.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubecred_protocol::{ErrorKind, Key, Label, Login, Result, RevocationReason, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::clock::shift_every_field;
use crate::effects::{Effects, SaveUrgency, Tasks};
use crate::task::{Task, TaskId, TaskKind, TaskOutput};
use crate::timers::{Deadlines, Timers, is_due};

#[derive(Default)]
pub struct Revocations {
    /// Every attempt at a revocation runs as a task with the revocation's id.
    pending: BTreeMap<TaskId, PendingRevocation>,
    /// A revocation that is running, or that waits for another task, has no timer.
    timers: Timers<TaskId>,
    random: fastrand::Rng,
}

/// A login token that is still to be revoked at its server. Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingRevocation {
    #[serde(rename = "key")]
    pub login_key: Key,
    pub label: Label,
    #[serde(rename = "chain")]
    pub chain_id: String,
    pub login: Arc<Login>,
    #[serde(rename = "retirement")]
    pub reason: RevocationReason,
    pub backoff: Option<Backoff>,
}

shift_every_field! { Revocations: pending, timers, random }
shift_every_field! { PendingRevocation: login_key, label, chain_id, login, reason, backoff }

impl Revocations {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { random, ..Self::default() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &PendingRevocation)> {
        self.pending.iter().map(|(id, pending)| (*id, pending))
    }

    pub fn contains(&self, id: TaskId) -> bool {
        self.pending.contains_key(&id)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_work()
    }

    pub fn add(&mut self, pending: PendingRevocation, effects: &mut Effects) -> TaskId {
        effects.save(SaveUrgency::Now);
        self.insert(pending, &mut effects.tasks)
    }

    /// Adds a revocation that is already in the store.
    pub fn insert(&mut self, pending: PendingRevocation, tasks: &mut Tasks) -> TaskId {
        let id = tasks.next_id();
        self.pending.insert(id, pending);
        self.timers.set(id, at_once());
        id
    }

    pub fn cancel(&mut self, filter: impl Fn(&PendingRevocation) -> bool, effects: &mut Effects) {
        for (id, _) in self.pending.extract_if(.., |_, pending| filter(pending)) {
            self.timers.remove(id);
        }
        effects.save(SaveUrgency::Now);
    }

    /// Ends the backoff of the matching revocations.
    pub fn retry_now(&mut self, filter: impl Fn(&PendingRevocation) -> bool) {
        for (id, pending) in self.pending.iter_mut().filter(|(_, pending)| filter(pending)) {
            pending.backoff = None;
            self.timers.set(*id, at_once());
        }
    }

    /// Makes [`Self::start_due`] look at a login's revocations again, after one of its tasks.
    pub fn wake(&mut self, login_key: Key) {
        for (id, _) in self.pending.iter().filter(|(_, pending)| pending.login_key == login_key) {
            self.timers.set(*id, at_once());
        }
    }

    /// Revokes `login`, which `task` returned too late: the login that the task started with has
    /// since ended or been replaced. `held` is the login that the key has now.
    pub fn add_late_login(
        &mut self,
        task: &Task,
        login: Login,
        held: Option<&Arc<Login>>,
        effects: &mut Effects,
    ) {
        let login_key = task.login_key.unwrap_or(task.key);
        let login = Arc::new(login);
        // A refresh keeps the login's id but spends its refresh token, so a revocation that was
        // added meanwhile needs the new refresh token.
        let mut is_pending = false;
        for pending in self.pending.values_mut() {
            if pending.login_key == login_key && pending.login.id == login.id {
                pending.login = login.clone();
                is_pending = true;
                effects.save(SaveUrgency::Now);
            }
        }
        if is_pending || held.is_some_and(|held| held.id == login.id) {
            return;
        }
        let pending = PendingRevocation {
            login_key,
            label: task.label.clone(),
            chain_id: task.chain_id.clone(),
            login,
            reason: RevocationReason::Superseded,
            backoff: None,
        };
        self.add(pending, effects);
    }

    /// If the user logged out while `task` was issuing this lease, adds the lease to the logout's
    /// revocation.
    pub fn add_lease_if_logged_out(&mut self, task: &Task, lease_id: &str, effects: &mut Effects) {
        for pending in self.pending.values_mut() {
            if pending.chain_id == task.chain_id
                && let RevocationReason::LoggedOut(lease_ids) = &mut pending.reason
            {
                lease_ids.push(lease_id.to_owned());
                effects.save(SaveUrgency::Now);
            }
        }
    }

    /// Starts the revocations that are due. `throttled_until` gives a login key's `Retry-After`.
    pub fn start_due(
        &mut self,
        now: Timestamp,
        throttled_until: impl Fn(Key) -> Timestamp,
        effects: &mut Effects,
    ) {
        for id in self.timers.due(now) {
            self.timers.remove(id);
            let Some(pending) = self.pending.get(&id) else { continue };
            // Wait for a running attempt, and for older tasks that may be using the token.
            let must_wait =
                |task: &Task| task.id <= id && task.login_key == Some(pending.login_key);
            if effects.tasks.running().any(must_wait) {
                continue;
            }
            let throttled_until = throttled_until(pending.login_key);
            let due = Backoff::postpone(pending.backoff.as_ref(), throttled_until);
            if pending.has_failed_after_expiry() {
                self.pending.remove(&id);
                effects.save(SaveUrgency::Soon);
            } else if now < due {
                self.timers.set(id, Deadlines { work: Some(due), cleanup: None });
            } else {
                effects.tasks.start(now, pending.task(id), throttled_until);
            }
        }
    }

    pub fn complete(
        &mut self,
        now: Timestamp,
        id: TaskId,
        result: Result<TaskOutput>,
        effects: &mut Effects,
    ) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        match result {
            Err(error) if error.is_transient() || error.kind == ErrorKind::UnknownCa => {
                Backoff::record(&mut pending.backoff, now, error, None, &mut self.random);
            }
            // The server has revoked the token, or has refused in a way that a retry cannot change.
            Ok(_) | Err(_) => {
                self.pending.remove(&id);
                effects.save(SaveUrgency::Now);
            }
        }
    }
}

impl PendingRevocation {
    pub fn is_logout(&self) -> bool {
        matches!(self.reason, RevocationReason::LoggedOut(_))
    }

    /// The local clock may be wrong, so there is one attempt after the token's expiry.
    fn has_failed_after_expiry(&self) -> bool {
        self.backoff.as_ref().is_some_and(|last| is_due(self.login.expires_at, last.failed_at))
    }

    fn task(&self, id: TaskId) -> Task {
        Task {
            id,
            key: self.login_key,
            login_key: Some(self.login_key),
            label: self.label.clone(),
            kind: TaskKind::Revoke(self.reason.clone()),
            runs_in_caller: false,
            login: Some(self.login.clone()),
            chain_id: self.chain_id.clone(),
            login_ends_at: None,
        }
    }
}

fn at_once() -> Deadlines {
    Deadlines { work: Some(Timestamp::default()), cleanup: None }
}
