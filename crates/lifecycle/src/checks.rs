//! Asking servers whether leases still work.
//!
//! Each lease in use has a *regular* check every [`CHECK_INTERVAL`]. If the source can check a
//! batch, many leases of one login are checked together, so that the load does not grow with their
//! number. A batch is far more work for the server than one check, so a few leases are not batched.
//! Such a login also has one *quick* check every [`QUICK_CHECK_INTERVAL`], which the leases of its
//! running clients share.
//!
//! [`Checks::complete`] drops a token that the server says is revoked. If the lease is in use,
//! `LeaseEntry::renewal_due` is then due at once. A check that fails changes no token.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Key, Result, Timestamp, Validity};

use crate::clock::shift_every_field;
use crate::decision_input::DecisionInput;
use crate::effects::{Effects, SaveUrgency, Tasks};
use crate::lease_entry::{LeaseEntries, LeaseEntry, RunningClient};
use crate::login_entry::LoginEntry;
use crate::task::{Task, TaskKind, TaskOutput};
use crate::timers::is_due;
use crate::timing::{
    CHECK_INTERVAL, CHECK_STALE_AFTER, CHECK_WAIT, COSTLY_BATCH_PAUSE, EXPORT_CHECK_INTERVAL,
    FAILED_BATCH_PAUSE, MAX_SINGLE_CHECKS, QUICK_CHECK_INTERVAL, REPEAT_CHECK_INTERVAL,
    RUNNING_CLIENT_WINDOW,
};

/// The schedule of checks. A method's `key` must be in its `leases`, and its `login` is the entry
/// of that lease's login.
#[derive(Default)]
pub struct Checks {
    by_login: BTreeMap<Key, SharedChecks>,
}

/// What the leases of one login share.
#[derive(Clone, Copy, Default)]
struct SharedChecks {
    /// When the last check that covered a running client's lease started.
    last_quick_check_at: Timestamp,
    /// Batches are avoided until this time, because a recent one was costly or failed.
    batch_costly_until: Timestamp,
}

enum Check {
    Single(Key),
    Batch(Vec<Key>),
}

shift_every_field! { Checks: by_login }
shift_every_field! { SharedChecks: last_quick_check_at, batch_costly_until }

impl Checks {
    /// Starts a check if the last one is stale, or if a repeated call suggests a rejected token.
    pub fn start_for_call(
        &mut self,
        input: DecisionInput,
        leases: &mut LeaseEntries,
        login: Option<&LoginEntry>,
        tasks: &mut Tasks,
    ) {
        let DecisionInput { now, spec, caller } = input;
        let Some(entry) = leases.get_mut(&spec.key).map(Arc::make_mut) else { return };
        let Some(token) = entry.token.as_ref().filter(|token| token.lasts(now, spec.min_ttl))
        else {
            return;
        };
        // A client calls again when its token is refused, or its printed expiry has passed.
        let running_pid = entry.unsaved_state.running_client.map(|client| client.pid);
        let is_repeat = |pid: &u32| token.parent_pids.contains(pid) || running_pid == Some(*pid);
        let mut is_in_doubt = now > token.checked_at + CHECK_STALE_AFTER;
        if let Some(pid) = caller.parent_pid.filter(is_repeat) {
            if spec.can_check_batch {
                let until = now + RUNNING_CLIENT_WINDOW;
                entry.unsaved_state.running_client = Some(RunningClient { pid, until });
            } else {
                is_in_doubt = now >= token.checked_at + REPEAT_CHECK_INTERVAL;
            }
        }
        if is_in_doubt && entry.can_start_check() && now >= entry.throttled_until(login) {
            let check = regular_check(now, spec.key, leases);
            self.start(now, spec.key, check, leases, login, tasks);
        }
    }

    /// Starts the check that is due for a lease, if any. Returns when the next one is due.
    pub fn start_due(
        &mut self,
        now: Timestamp,
        key: Key,
        leases: &mut LeaseEntries,
        login: Option<&LoginEntry>,
        tasks: &mut Tasks,
    ) -> Option<Timestamp> {
        let entry = leases.get(&key).filter(|entry| entry.can_start_check())?;
        let checked_at = entry.token.as_ref()?.checked_at;
        let not_before = entry.throttled_until(login).max(now);
        let interval =
            if entry.unsaved_state.is_exported { EXPORT_CHECK_INTERVAL } else { CHECK_INTERVAL };
        let regular_at = (checked_at + interval).max(not_before);
        let regular_due = entry.is_in_use(regular_at).then_some(regular_at);
        let quick_due = self.shared(entry).and_then(|shared| {
            let last_check_at = shared.last_quick_check_at.max(checked_at);
            let quick_at = (last_check_at + QUICK_CHECK_INTERVAL).max(not_before);
            entry.has_running_client(quick_at).then_some(quick_at)
        });
        let check = if is_due(regular_due, now) {
            regular_check(now, key, leases)
        } else if is_due(quick_due, now) {
            self.quick_check(now, key, leases)
        } else {
            return Timestamp::earliest(regular_due, quick_due);
        };
        self.start(now, key, check, leases, login, tasks);
        // A quick check may have chosen another lease, so this lease may still need a deadline.
        self.start_due(now, key, leases, login, tasks)
    }

    pub fn complete(
        &mut self,
        now: Timestamp,
        task: &Task,
        result: Result<TaskOutput>,
        leases: &mut LeaseEntries,
        effects: &mut Effects,
    ) {
        let outage = result.as_ref().err().filter(|error| error.is_transient()).cloned();
        let (validities, batch_pause) = match result {
            Ok(TaskOutput::Checked(validity)) => (vec![validity], Duration::ZERO),
            Ok(TaskOutput::CheckedBatch(batch)) => {
                let pause = if batch.was_costly { COSTLY_BATCH_PAUSE } else { Duration::ZERO };
                (batch.validities, pause)
            }
            // A check that fails says nothing about the tokens, which therefore stay.
            Ok(_) | Err(_) => (Vec::new(), FAILED_BATCH_PAUSE),
        };
        if matches!(task.kind, TaskKind::CheckBatch(_))
            && let Some(login_key) = task.login_key
        {
            self.by_login.entry(login_key).or_default().batch_costly_until = now + batch_pause;
        }
        for (index, key) in task.keys().into_iter().enumerate() {
            let Some(entry) = leases.get_mut(&key).map(Arc::make_mut) else { continue };
            let state = &mut entry.unsaved_state;
            state.check_failure =
                if state.is_exported { outage.clone().map(Box::new) } else { None };
            // A token that was replaced during the check is no longer marked with the task.
            if state.checking.take_if(|check| check.task == task.id).is_none() {
                continue;
            }
            match validities.get(index) {
                Some(Validity::Revoked) => {
                    entry.drop_revoked_token();
                    effects.save(SaveUrgency::Soon);
                }
                Some(Validity::NeedsRenewal) => {
                    let Some(token) = &mut entry.token else { continue };
                    token.renew_at = token.renew_at.min(now);
                    token.fresh_until = token.fresh_until.min(now);
                    state.was_served = true;
                }
                Some(Validity::Valid) | None => {}
            }
        }
    }

    pub fn forget_login(&mut self, login_key: Key) {
        self.by_login.remove(&login_key);
    }

    /// Checks the leases that running clients hold: together if they are many and a batch is cheap,
    /// and otherwise in rotation.
    fn quick_check(&self, now: Timestamp, key: Key, leases: &LeaseEntries) -> Check {
        let held = || batch_of(now, key, leases).filter(|(_, entry)| entry.has_running_client(now));
        if held().count() > MAX_SINGLE_CHECKS && !self.is_batch_costly(now, &leases[&key]) {
            return Check::Batch(batch_of(now, key, leases).map(|(key, _)| key).collect());
        }
        let checked_at = |entry: &LeaseEntry| entry.token.as_ref().map(|token| token.checked_at);
        let longest_unchecked = held().min_by_key(|(_, entry)| checked_at(entry));
        Check::Single(longest_unchecked.map_or(key, |(key, _)| key))
    }

    /// A batch is sent with the settings of the latest call for lease `key`.
    fn start(
        &mut self,
        now: Timestamp,
        key: Key,
        check: Check,
        leases: &mut LeaseEntries,
        login: Option<&LoginEntry>,
        tasks: &mut Tasks,
    ) {
        let lease_of = |key: Key| Some(leases[&key].token.as_ref()?.lease.clone());
        let (key, kind) = match check {
            Check::Single(key) => {
                let Some(lease) = lease_of(key) else { return };
                (key, TaskKind::Check(lease))
            }
            Check::Batch(keys) => {
                let batch = keys.into_iter().filter_map(|key| Some((key, lease_of(key)?)));
                (key, TaskKind::CheckBatch(batch.collect()))
            }
        };
        let task = leases[&key].new_task(tasks.next_id(), key, kind, login);
        let mut covers_running_client = false;
        for key in task.keys() {
            if let Some(entry) = leases.get_mut(&key).map(Arc::make_mut) {
                entry.note_check_started(now, task.id);
                covers_running_client |= entry.has_running_client(now);
            }
        }
        if covers_running_client && let Some(login_key) = task.login_key {
            self.by_login.entry(login_key).or_default().last_quick_check_at = now;
        }
        tasks.start(now, task, leases[&key].throttled_until(login));
    }

    /// `None` if the lease does not share its checks with others.
    fn shared(&self, lease: &LeaseEntry) -> Option<SharedChecks> {
        Some(self.by_login.get(&batch_login_key(lease)?).copied().unwrap_or_default())
    }

    fn is_batch_costly(&self, now: Timestamp, lease: &LeaseEntry) -> bool {
        self.shared(lease).is_some_and(|shared| now < shared.batch_costly_until)
    }
}

/// Checks a lease, together with the others of its login if that saves the server work.
fn regular_check(now: Timestamp, key: Key, leases: &LeaseEntries) -> Check {
    let is_held = |entry: &LeaseEntry| entry.has_running_client(now);
    let mut batch: Vec<_> = batch_of(now, key, leases).collect();
    let held_count = batch.iter().filter(|(_, entry)| is_held(entry)).count();
    let in_use_count = batch
        .iter()
        .filter(|(_, entry)| entry.unsaved_state.can_check_batch && entry.is_in_use(now))
        .count();
    // A batch may take many seconds, and must not hold up the quick checks of a few leases.
    if held_count <= MAX_SINGLE_CHECKS {
        batch.retain(|(_, entry)| !is_held(entry));
    }
    let keys: Vec<_> = batch.into_iter().map(|(key, _)| key).collect();
    if in_use_count > MAX_SINGLE_CHECKS && keys.contains(&key) {
        Check::Batch(keys)
    } else {
        Check::Single(key)
    }
}

/// The key of the lease's login, if that login's leases share their checks.
fn batch_login_key(lease: &LeaseEntry) -> Option<Key> {
    if lease.unsaved_state.can_check_batch { lease.login_key } else { None }
}

/// The leases that can be checked together with lease `key`, including that one.
fn batch_of(
    now: Timestamp,
    key: Key,
    leases: &LeaseEntries,
) -> impl Iterator<Item = (Key, &LeaseEntry)> {
    let of_login = batch_login_key(&leases[&key]).into_iter().flat_map(|login_key| {
        leases.iter().filter(move |(_, entry)| entry.login_key == Some(login_key))
    });
    of_login.map(|(key, entry)| (*key, entry.as_ref())).filter(move |(_, entry)| {
        let state = &entry.unsaved_state;
        // A server's token list may omit a token that was only just created.
        let is_old_enough =
            entry.token.as_ref().is_some_and(|token| token.received_at + CHECK_WAIT <= now);
        // Include leases restored from the store, or each one's first call would start another
        // batch.
        let is_restored = state.issued_in.is_none();
        (state.can_check_batch || is_restored) && state.checking.is_none() && is_old_enough
    })
}
