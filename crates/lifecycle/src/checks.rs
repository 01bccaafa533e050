//! Asking servers whether leases still work.
//!
//! Each lease in use is checked every [`CHECK_INTERVAL`]. Leases that can be checked in a batch
//! share their login's checks, so that the load does not grow with their number. Such a login also
//! has one check every [`QUICK_CHECK_INTERVAL`] for the leases that running clients hold.

use std::time::Duration;

use kubecred_protocol::{Key, Result, Timestamp, Validity};

use crate::decision_input::DecisionInput;
use crate::lease_entry::LeaseEntry;
use crate::login_entry::LoginEntry;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{Task, TaskId, TaskKind, TaskOutput};
use crate::timing::{
    CHECK_INTERVAL, CHECK_STALE_AFTER, CHECK_WAIT, EXPORT_CHECK_INTERVAL, MAX_SINGLE_CHECKS,
    QUICK_CHECK_INTERVAL, REPEAT_CHECK_INTERVAL, RUNNING_CLIENT_WINDOW,
};

/// How long a login avoids batch checks after one was costly or failed. The pause is limited so
/// that one failure does not permanently slow the checks for running clients.
const COSTLY_BATCH_PAUSE: Duration = Duration::from_mins(2);

impl Lifecycle {
    /// Starts a check if the last one is stale, or if a repeated call suggests a rejected token.
    pub(crate) fn check_for_call(&mut self, DecisionInput { now, spec, caller }: DecisionInput) {
        let is_throttled = now < self.lease_throttled_until(spec.key);
        let entry = self.lease_entry(now, spec);
        let Some(token) = entry.token.as_ref().filter(|it| it.lasts(now, spec.min_ttl)) else {
            return;
        };
        // A client calls again when its token is refused, or its printed expiry has passed.
        let running_pid = entry.unsaved_state.running_client.map(|(pid, _)| pid);
        let repeating_pid = caller
            .parent_pid
            .filter(|pid| token.parent_pids.contains(pid) || running_pid == Some(*pid));
        if let Some(pid) = repeating_pid.filter(|_| spec.can_check_batch) {
            entry.unsaved_state.running_client = Some((pid, now + RUNNING_CLIENT_WINDOW));
        }
        let is_in_doubt = match repeating_pid {
            Some(_) if !spec.can_check_batch => now >= token.checked_at + REPEAT_CHECK_INTERVAL,
            _ => now > token.checked_at + CHECK_STALE_AFTER,
        };
        if is_in_doubt && entry.can_start_check() && !is_throttled {
            self.start_regular_check(now, spec.key);
        }
    }

    /// Starts the check that is due for a lease, if any. Returns when the next one is due.
    pub(crate) fn run_due_check(&mut self, now: Timestamp, key: Key) -> Option<Timestamp> {
        let entry = self.leases.get(&key).filter(|entry| entry.can_start_check())?;
        let checked_at = entry.token.as_ref()?.checked_at;
        let not_before = self.lease_throttled_until(key).max(now);
        let login = self.batch_login(entry);
        let interval =
            if entry.unsaved_state.is_exported { EXPORT_CHECK_INTERVAL } else { CHECK_INTERVAL };
        let regular = Some((checked_at + interval).max(not_before));
        let regular = regular.filter(|due| entry.is_in_use(*due));
        let quick = login.map(|login| login.last_check_at.max(checked_at) + QUICK_CHECK_INTERVAL);
        let quick =
            quick.map(|due| due.max(not_before)).filter(|due| entry.has_running_client(*due));
        if regular == Some(now) {
            self.start_regular_check(now, key);
        } else if quick == Some(now) {
            self.start_quick_check(now, key);
        } else {
            return Timestamp::earliest(regular, quick);
        }
        // A quick check may have chosen another lease, so this lease may still need a deadline.
        self.run_due_check(now, key)
    }

    /// Checks a lease, together with the others of its login if that saves the server work.
    fn start_regular_check(&mut self, now: Timestamp, key: Key) {
        let asked_for =
            self.batch_of(now, key).filter(|(_, entry)| entry.unsaved_state.can_check_batch);
        let in_use = asked_for.filter(|(_, entry)| entry.is_in_use(now)).count();
        let max_singles = if self.is_batch_costly(now, key) { MAX_SINGLE_CHECKS } else { 1 };
        self.start_check(now, key, in_use > max_singles);
    }

    /// Checks the leases that running clients hold, one at a time if a batch is costly.
    fn start_quick_check(&mut self, now: Timestamp, key: Key) {
        let held = || self.batch_of(now, key).filter(|(_, entry)| entry.has_running_client(now));
        let oldest = held().min_by_key(|(_, entry)| entry.token.as_ref().map(|it| it.checked_at));
        let oldest = oldest.map_or(key, |(key, _)| key);
        let as_batch = held().count() > 1 && !self.is_batch_costly(now, key);
        self.start_check(now, oldest, as_batch);
    }

    fn start_check(&mut self, now: Timestamp, key: Key, as_batch: bool) {
        let with_lease =
            |(key, entry): (Key, &LeaseEntry)| Some((key, entry.token.as_ref()?.lease.clone()));
        let Some((_, lease)) = with_lease((key, &self.leases[&key])) else { return };
        let kind = if as_batch {
            TaskKind::CheckBatch(self.batch_of(now, key).filter_map(with_lease).collect())
        } else {
            TaskKind::Check(lease)
        };
        let task = self.new_task(key, kind);
        for key in task.keys() {
            let Some(LeaseEntry { token: Some(token), unsaved_state, .. }) =
                self.leases.get_mut(&key)
            else {
                continue;
            };
            let is_stale = now > token.checked_at + CHECK_STALE_AFTER;
            unsaved_state.checking = Some((task.id, if is_stale { now + CHECK_WAIT } else { now }));
            token.checked_at = now;
        }
        if let Some(login) = task.login_key.and_then(|key| self.logins.get_mut(&key)) {
            login.last_check_at = now;
        }
        self.start_task(now, task);
    }

    /// The leases that can be checked together with lease `key`, including that one.
    fn batch_of(&self, now: Timestamp, key: Key) -> impl Iterator<Item = (Key, &LeaseEntry)> {
        let lease = &self.leases[&key];
        let candidates = self.batch_login(lease).map(|_| &self.leases).into_iter().flatten();
        candidates.map(|(key, entry)| (*key, entry)).filter(move |(_, entry)| {
            // A server's token list may omit a token that was only just created.
            let is_old_enough =
                entry.token.as_ref().is_some_and(|it| it.received_at + CHECK_WAIT <= now);
            // Include leases restored from the store, or each one's first call would start another
            // batch.
            let is_restored = entry.unsaved_state.issued_in.is_none();
            entry.login_key == lease.login_key
                && (entry.unsaved_state.can_check_batch || is_restored)
                && entry.unsaved_state.checking.is_none()
                && is_old_enough
        })
    }

    /// The lease's login, if its leases share their checks.
    fn batch_login(&self, lease: &LeaseEntry) -> Option<&LoginEntry> {
        self.logins.get(&lease.login_key.filter(|_| lease.unsaved_state.can_check_batch)?)
    }

    fn is_batch_costly(&self, now: Timestamp, key: Key) -> bool {
        self.batch_login(&self.leases[&key]).is_some_and(|login| now < login.batch_costly_until)
    }

    pub(crate) fn complete_check(
        &mut self,
        now: Timestamp,
        task: &Task,
        result: Result<TaskOutput>,
    ) {
        let outage = result.as_ref().err().filter(|error| error.is_transient()).cloned();
        let (validities, was_costly) = match result {
            Ok(TaskOutput::Checked(validity)) => (vec![validity], false),
            Ok(TaskOutput::CheckedBatch(batch)) => (batch.validities, batch.was_costly),
            // A check that fails says nothing about the tokens, which therefore stay.
            _ => (Vec::new(), true),
        };
        let login = task.login_key.and_then(|key| self.logins.get_mut(&key));
        if let (TaskKind::CheckBatch(_), Some(login)) = (&task.kind, login) {
            login.batch_costly_until = if was_costly { now + COSTLY_BATCH_PAUSE } else { now };
        }
        for (index, key) in task.keys().into_iter().enumerate() {
            self.apply_validity(now, key, task.id, validities.get(index).copied());
            if let Some(LeaseEntry { unsaved_state, .. }) = self.leases.get_mut(&key) {
                unsaved_state.check_failure =
                    outage.as_ref().filter(|_| unsaved_state.is_exported).cloned().map(Box::new);
            }
        }
    }

    fn apply_validity(&mut self, now: Timestamp, key: Key, id: TaskId, validity: Option<Validity>) {
        let Some(entry) = self.leases.get_mut(&key) else { return };
        if entry.unsaved_state.checking.take_if(|(checking, _)| *checking == id).is_none() {
            return;
        }
        match (validity, &mut entry.token) {
            (Some(Validity::Revoked), _) => {
                (entry.token, entry.unsaved_state.was_revoked) = (None, true);
                self.mark_unsaved(SaveUrgency::Soon);
            }
            (Some(Validity::NeedsRenewal), Some(token)) => {
                token.renew_at = token.renew_at.min(now);
                token.fresh_until = token.fresh_until.min(now);
                entry.unsaved_state.was_served = true;
            }
            _ => {}
        }
    }
}
