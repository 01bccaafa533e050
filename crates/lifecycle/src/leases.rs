//! All leases: renewing and dropping them.
//!
//! A renewal goes through these steps.
//!
//! 1. [`Leases::reschedule`] starts an issue task when `LeaseEntry::renewal_due` says so.
//! 2. [`Leases::complete_issue`] stores the new token. After a failure it keeps the old token and
//!    records a backoff, which postpones `renewal_due`. So step 1 repeats.
//! 3. Meanwhile `decide.rs` serves the old token, until its `serve_until`.
//! 4. After that, `reschedule` drops the token and makes no more attempts. Only a call starts one,
//!    and a call that comes too soon after a failure gets that failure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kubecred_protocol::{ErrorKind, Key, Lease, LeaseSpec, Result, Timestamp};

use crate::checks::Checks;
use crate::clock::shift_every_field;
use crate::decision_input::DecisionInput;
use crate::effects::{Effects, SaveUrgency};
use crate::lease_entry::{LeaseEntries, LeaseEntry, UnsavedState};
use crate::logins::Logins;
use crate::task::{Task, TaskOutput};
use crate::timers::{Deadlines, Timers, earliest, is_due};

/// Leases read their logins, and never change them.
#[derive(Default)]
pub struct Leases {
    entries: LeaseEntries,
    checks: Checks,
    pub timers: Timers,
    random: fastrand::Rng,
}

shift_every_field! { Leases: entries, checks, timers, random }

impl Leases {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { random, ..Self::default() }
    }

    pub fn get(&self, key: Key) -> Option<&LeaseEntry> {
        self.entries.get(&key).map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut LeaseEntry> {
        self.entries.get_mut(&key).map(Arc::make_mut)
    }

    /// Finds or adds the entry for `spec`, and fills in what a restart has forgotten.
    pub fn get_or_add(&mut self, now: Timestamp, spec: &LeaseSpec) -> &mut LeaseEntry {
        let new_entry = || Arc::new(LeaseEntry::new(now, spec));
        let entry = Arc::make_mut(self.entries.entry(spec.key).or_insert_with(new_entry));
        entry.unsaved_state.issued_in = Some(spec.issued_in);
        entry.unsaved_state.can_check = spec.can_check;
        entry.unsaved_state.can_check_batch = spec.can_check_batch;
        entry.unsaved_state.is_memory_only = spec.is_memory_only;
        entry.unsaved_state.is_exported = spec.exported.is_some();
        if spec.exported.is_some()
            && let Some(token) = &mut entry.token
        {
            token.schedule_for_export();
        }
        entry
    }

    /// Adds an entry from a store.
    pub fn restore(&mut self, key: Key, mut entry: Arc<LeaseEntry>) {
        Arc::make_mut(&mut entry).unsaved_state = UnsavedState::default();
        self.entries.insert(key, entry);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Arc<LeaseEntry>)> {
        self.entries.iter().map(|(key, entry)| (*key, entry))
    }

    pub fn keys_where(&self, filter: impl Fn(Key, &LeaseEntry) -> bool) -> Vec<Key> {
        self.iter().filter(|(key, entry)| filter(*key, entry)).map(|(key, _)| key).collect()
    }

    /// Removes the matching leases without revoking them, and returns those that had a token.
    pub fn remove(&mut self, filter: impl Fn(&LeaseEntry) -> bool) -> Vec<Arc<LeaseEntry>> {
        let mut with_token = Vec::new();
        for (key, entry) in self.entries.extract_if(.., |_, entry| filter(entry)) {
            self.timers.remove(key);
            if entry.token.is_some() {
                with_token.push(entry);
            }
        }
        with_token
    }

    pub fn remove_of_login(&mut self, login_key: Key) {
        self.checks.forget_login(login_key);
        self.remove(|entry| entry.login_key == Some(login_key));
    }

    /// Drops the tokens with these ids, as a check would. Returns the keys of their leases.
    pub fn drop_revoked(&mut self, token_ids: &[String], effects: &mut Effects) -> Vec<Key> {
        let mut keys = Vec::new();
        for (key, entry) in &mut self.entries {
            if entry.token.as_ref().is_some_and(|token| token_ids.contains(&token.lease.id)) {
                Arc::make_mut(entry).drop_revoked_token();
                effects.save(SaveUrgency::Now);
                keys.push(*key);
            }
        }
        keys
    }

    /// Whether a token that was made from this login can still be served.
    pub fn has_token_of_login(&self, now: Timestamp, login_key: Key) -> bool {
        let of_login = self.entries.values().filter(|entry| entry.login_key == Some(login_key));
        of_login.filter_map(|entry| entry.token.as_ref()).any(|token| now < token.serve_until())
    }

    /// Removes an export's own leases, and returns their keys by their logins.
    pub fn remove_of_export(&mut self, id: &str) -> BTreeMap<Key, BTreeSet<Key>> {
        let is_owned = |entry: &LeaseEntry| entry.owning_export.as_deref() == Some(id);
        let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, entry) in self.iter().filter(|(_, entry)| is_owned(entry)) {
            if let Some(login_key) = entry.login_key {
                keys.entry(login_key).or_default().insert(key);
            }
        }
        self.remove(is_owned);
        keys
    }

    pub fn record_use(&mut self, input: DecisionInput, logins: &Logins, effects: &mut Effects) {
        let entry = self.get_or_add(input.now, input.spec);
        entry.last_used = input.now;
        if let (Some(pid), Some(token)) = (input.caller.parent_pid, &entry.token)
            && input.spec.repeat_means_refused
            && entry.unsaved_state.repeated_calls.note_call(input.now, pid, &token.lease.id)
        {
            entry.drop_revoked_token();
            effects.save(SaveUrgency::Soon);
        }
        let login = logins.get(input.spec.login_key());
        self.checks.start_for_call(input, &mut self.entries, login, &mut effects.tasks);
    }

    /// Removes, renews or checks a lease if that is due, and sets its timer.
    pub fn reschedule(&mut self, now: Timestamp, key: Key, logins: &Logins, effects: &mut Effects) {
        let Some(entry) = self.entries.get_mut(&key).map(Arc::make_mut) else { return };
        let login = logins.get(entry.login_key);
        entry.token.take_if(|token| token.serve_until() <= now);
        let removable_at = entry.removable_at();
        if entry.token.is_none() && entry.unsaved_state.issuing.is_none() && removable_at < now {
            self.entries.remove(&key);
            self.timers.remove(key);
            return effects.save(SaveUrgency::AtExit);
        }
        if is_due(entry.renewal_due(login), now) {
            entry.start_issue(now, key, login, &mut effects.tasks);
        }
        let renew_at = entry.renewal_due(login);
        let check_at =
            self.checks.start_due(now, key, &mut self.entries, login, &mut effects.tasks);
        let work = earliest([renew_at, check_at]);
        self.timers.set(key, Deadlines { work, cleanup: Some(removable_at) });
    }

    /// `used_old_login` says that the task's login was replaced or ended while the task ran.
    pub fn complete_issue(
        &mut self,
        now: Timestamp,
        task: &Task,
        result: Result<Lease>,
        used_old_login: bool,
        effects: &mut Effects,
    ) {
        let Some(entry) = self.entries.get_mut(&task.key).map(Arc::make_mut) else { return };
        // An entry that was removed and added again does not wait for this task.
        if entry.unsaved_state.issuing.take_if(|issue| issue.task == task.id).is_none() {
            return;
        }
        match result.and_then(|lease| entry.replace_token(now, lease, &mut self.random)) {
            Ok(()) => effects.save(SaveUrgency::Soon),
            // The login that the server refused has been replaced, so retry without a backoff.
            Err(error) if error.kind == ErrorKind::LoginEnded && used_old_login => {}
            Err(error) => entry.record_issue_failure(now, error, &mut self.random),
        }
    }

    /// Forgets an issue task that will have no result.
    pub fn abandon_issue(&mut self, task: &Task) {
        if let Some(entry) = self.get_mut(task.key) {
            entry.unsaved_state.issuing.take_if(|issue| issue.task == task.id);
        }
    }

    pub fn complete_check(
        &mut self,
        now: Timestamp,
        task: &Task,
        result: Result<TaskOutput>,
        effects: &mut Effects,
    ) {
        self.checks.complete(now, task, result, &mut self.entries, effects);
    }
}
