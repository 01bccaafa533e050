//! All logins: making, renewing, replacing and ending them.
//!
//! A rolling login is renewed when `LoginEntry::renewal_due` says so. If the renewal fails,
//! [`Logins::complete`] keeps the old token and backs off. If that token expires before a renewal
//! succeeds, [`Logins::reschedule`] stops the login. A first token is replaced in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{
    Details, Error, ErrorKind, Key, Label, Login, Result, RevocationReason, Timestamp,
};

use crate::backoff::Backoff;
use crate::clock::shift_every_field;
use crate::effects::{Effects, Notice, SaveUrgency};
use crate::login_entry::{
    ClockDoubt, EndedLogin, LapseCause, LapsedLogin, LoginEntry, LoginPhase, has_expired,
};
use crate::login_verification::{self, apply_result};
use crate::revocations::{PendingRevocation, Revocations};
use crate::task::{RunningTask, Task, TaskKind, TaskOutput};
use crate::timers::{Deadlines, Timers, earliest, is_due};
use crate::timing::EARLY_END_WINDOW;

#[derive(Default)]
pub struct Logins {
    entries: BTreeMap<Key, LoginEntry>,
    /// The details of each account's last login, which outlast a logout.
    pub last_details: BTreeMap<Key, Details>,
    /// A login that is replaced or ends adds its token here.
    pub revocations: Revocations,
    pub timers: Timers,
    random: fastrand::Rng,
}

shift_every_field! { Logins: entries, last_details, revocations, timers, random }

impl Logins {
    pub fn new(random: fastrand::Rng, revocations: Revocations) -> Self {
        Self { revocations, random, ..Self::default() }
    }

    pub fn get(&self, key: impl Into<Option<Key>>) -> Option<&LoginEntry> {
        self.entries.get(&key.into()?)
    }

    pub fn get_mut(&mut self, key: impl Into<Option<Key>>) -> Option<&mut LoginEntry> {
        self.entries.get_mut(&key.into()?)
    }

    pub fn get_or_add(&mut self, now: Timestamp, key: Key, label: &Label) -> &mut LoginEntry {
        self.entries.entry(key).or_insert_with(|| LoginEntry::new(now, label, &mut self.random))
    }

    /// Adds an entry from a store. If another store had a login with this key, revokes that login.
    pub fn restore(&mut self, key: Key, entry: LoginEntry, effects: &mut Effects) {
        if let Some(old) = self.get(key)
            && let Some(old) = PendingRevocation::of_entry(key, old, RevocationReason::Superseded)
        {
            // The stores may be copies, in which a chain has the same token or a successor of it.
            let is_still_needed = entry.held().is_some_and(|new| {
                let is_successor =
                    old.chain_id == entry.chain_id && old.login.issued_at > new.issued_at;
                old.login.id == new.id || is_successor
            });
            if !is_still_needed {
                self.revocations.add(old, effects);
            }
        }
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, key: Key) -> Option<LoginEntry> {
        self.timers.remove(key);
        self.entries.remove(&key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &LoginEntry)> {
        self.entries.iter().map(|(key, entry)| (*key, entry))
    }

    pub fn keys_where(&self, filter: impl Fn(Key, &LoginEntry) -> bool) -> Vec<Key> {
        self.iter().filter(|(key, entry)| filter(*key, entry)).map(|(key, _)| key).collect()
    }

    /// The task's login key, if the login that the task used has not been replaced or ended.
    pub fn key_if_still_held(&self, task: &Task) -> Option<Key> {
        let entry = self.get(task.login_key)?;
        if entry.holds(task.login.as_ref()?) { task.login_key } else { None }
    }

    pub fn record_use(&mut self, now: Timestamp, key: Key, effects: &mut Effects) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        entry.last_used = now;
        effects.save(SaveUrgency::AtExit);
        // A crash loses an unsaved `last_used`, and the login then reaches its idle limit early.
        // Save often enough that at most 5% of the limit is lost.
        let idle_limit = entry.active().and_then(|login| login.renewal?.idle_limit);
        if idle_limit.is_some_and(|limit| now > entry.saved_last_used + limit / 20) {
            entry.saved_last_used = now;
            effects.save(SaveUrgency::Soon);
        }
    }

    /// Call this after all times have been moved back by `by`.
    pub fn note_clock_set_back(&mut self, now: Timestamp, by: Duration) {
        for entry in self.entries.values_mut() {
            login_verification::note_clock_set_back(entry, now, by);
        }
    }

    pub fn note_clock_jump(&mut self) {
        for entry in self.entries.values_mut() {
            entry.clock.no_jump_since_verified = false;
        }
    }

    /// Stops, verifies, renews or warns about a login if that is due, and sets its timer.
    pub fn reschedule(&mut self, now: Timestamp, key: Key, effects: &mut Effects) {
        let active = self.get(key).filter(|entry| entry.active().is_some());
        if let Some(reason) = active.and_then(|entry| entry.limit_reached(now)) {
            self.stop_by_local_clock(now, key, reason, effects);
        }
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if is_due(entry.clock.set_back_from, now) {
            entry.clock.set_back_from = None;
            entry.clock.needs_issue_time = true;
        }
        if is_due(login_verification::due(entry, now), now) {
            start_task(entry, now, key, TaskKind::VerifyLogin, effects);
        } else if is_due(entry.renewal_due(), now) {
            start_task(entry, now, key, TaskKind::RenewLogin, effects);
        }
        if is_due(entry.warning_due(), now)
            && let Some(at) = entry.time_limit()
        {
            entry.warned = true;
            effects.notices.push(Notice::LoginEnding { key, label: entry.label.clone(), at });
            effects.save(SaveUrgency::Soon);
        }
        self.timers.set(key, deadlines(entry, now));
    }

    pub fn start_due_revocations(&mut self, now: Timestamp, effects: &mut Effects) {
        self.revocations.start_due(now, &self.entries, &mut effects.tasks);
    }

    /// Applies the result of a task that logs in, renews a login or verifies one.
    pub fn complete(
        &mut self,
        now: Timestamp,
        running: &RunningTask,
        result: Result<TaskOutput>,
        effects: &mut Effects,
    ) {
        let task = &running.task;
        let is_verification = matches!(task.kind, TaskKind::VerifyLogin);
        let entry = self.entries.get_mut(&task.key).filter(|entry| entry.task == Some(task.id));
        let Some(entry) = entry else {
            // The login was replaced or stopped while the task ran.
            if let Ok(TaskOutput::Login(login)) = result {
                self.revocations.add_late_login(task, *login, self.entries.get(&task.key), effects);
            }
            return;
        };
        entry.task = None;
        match result {
            Ok(TaskOutput::Login(login)) => {
                if matches!(task.kind, TaskKind::LogIn) {
                    entry.without_lease_since = Some(now);
                }
                // Some sources verify a login by renewing it, which also gives it correct times.
                if is_verification {
                    entry.clock.needs_issue_time = false;
                }
                self.replace(now, task.key, *login, RevocationReason::Renewed, effects);
            }
            // The issue time may be from before the clock was set back, so the task is repeated.
            _ if is_verification && !running.clock_set_back.is_zero() => {}
            result if is_verification => {
                let is_answer = result.is_ok();
                let confirmed_end =
                    apply_result(entry, now, running.started_at, result, &mut self.random);
                if let Some(reason) = confirmed_end {
                    self.end(now, task.key, reason.into(), effects);
                }
                effects.save(if is_answer { SaveUrgency::Now } else { SaveUrgency::Soon });
            }
            Err(error) if error.kind == ErrorKind::PasswordRejected => {
                entry.phase = LoginPhase::PasswordRejected(error);
                effects.save(SaveUrgency::Now);
            }
            Err(error) => {
                let expiry = entry.active().and_then(|login| login.expires_at);
                let reason = error.message.clone();
                Backoff::record(&mut entry.backoff, now, error, expiry, &mut self.random);
                if entry.active().is_some_and(|login| login.required_expiry().is_some()) {
                    entry.without_lease_since = None;
                    self.end(now, task.key, reason, effects);
                }
            }
            Ok(_) => {}
        }
    }

    /// Takes the login that issuing a lease has renewed, as spending a refresh token does.
    pub fn accept_renewed(
        &mut self,
        now: Timestamp,
        task: &Task,
        login: Login,
        effects: &mut Effects,
    ) {
        if let Some(key) = self.key_if_still_held(task) {
            return self.replace(now, key, login, RevocationReason::Renewed, effects);
        }
        let entry = task.login_key.and_then(|key| self.entries.get(&key));
        self.revocations.add_late_login(task, login, entry, effects);
    }

    /// Stores a login that a person has made, and revokes the one that it replaces.
    pub fn log_in(&mut self, now: Timestamp, key: Key, login: Login, effects: &mut Effects) {
        self.last_details.insert(key, login.details.clone());
        self.replace(now, key, login, RevocationReason::Superseded, effects);
        let Some(entry) = self.entries.get_mut(&key) else { return };
        entry.last_used = now;
        entry.saved_last_used = now;
        entry.warned = false;
        entry.task = None;
        entry.throttled_until = Timestamp::default();
        entry.clock = ClockDoubt { no_jump_since_verified: true, ..ClockDoubt::default() };
        // The new login may be able to revoke what an older one could not.
        self.revocations.retry_now(|pending| pending.login_key == key);
    }

    /// Makes `login` the active one, and revokes the token that it replaces for `reason`.
    fn replace(
        &mut self,
        now: Timestamp,
        key: Key,
        login: Login,
        reason: RevocationReason,
        effects: &mut Effects,
    ) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        // A user may log in again with an API key that was superseded. It must not be revoked now.
        let supersedes_login = |pending: &PendingRevocation| {
            let is_replaced = pending.reason.ends_login() && !pending.is_logout();
            is_replaced && pending.login_key == key && pending.login.id == login.id
        };
        self.revocations.cancel(supersedes_login, effects);
        if let Some(old) = PendingRevocation::of_entry(key, entry, reason)
            && old.login.id != login.id
        {
            self.revocations.add(old, effects);
        }
        entry.activate(now, Arc::new(login), now, &mut self.random);
        effects.save(SaveUrgency::Now);
    }

    /// Stops serving an active login that has reached a limit by the local clock.
    pub fn stop_by_local_clock(
        &mut self,
        now: Timestamp,
        key: Key,
        reason: &str,
        effects: &mut Effects,
    ) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if !entry.is_irreplaceable() {
            return self.end(now, key, reason.into(), effects);
        }
        let Some(login) = entry.active().cloned() else { return };
        let lapsed = LapsedLogin { login, reason: reason.into(), cause: LapseCause::LocalClock };
        entry.phase = LoginPhase::Lapsed(lapsed);
        entry.task = None;
        entry.backoff = None;
        entry.without_lease_since = None;
        entry.clock.needs_issue_time = true;
        effects.save(SaveUrgency::Now);
    }

    /// Stops serving a login whose token the server has refused with `error`.
    pub fn record_refusal(
        &mut self,
        now: Timestamp,
        key: Key,
        error: Error,
        effects: &mut Effects,
    ) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(login) = entry.held().cloned() else { return };
        let reason = entry.inactive_reason().unwrap_or(&error.message).clone();
        if !entry.is_irreplaceable() || has_expired(&login, now) {
            return self.end(now, key, reason, effects);
        }
        if entry.active().is_some() {
            entry.task = None;
            back_off_if_ended_early(entry, now, &reason, &mut self.random);
            effects.save(SaveUrgency::Now);
        }
        let cause = login_verification::next_refusal(entry, now, error, &mut self.random);
        entry.phase = LoginPhase::Lapsed(LapsedLogin { login, reason, cause });
    }

    /// Erases the held login. Its token may still work, so it is revoked unless it has expired.
    fn end(&mut self, now: Timestamp, key: Key, reason: String, effects: &mut Effects) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(old) = PendingRevocation::of_entry(key, entry, RevocationReason::Superseded)
        else {
            return;
        };
        back_off_if_ended_early(entry, now, &reason, &mut self.random);
        entry.phase = LoginPhase::Ended(EndedLogin {
            reason,
            identity: old.login.identity.clone(),
            trust: old.login.trust.clone(),
        });
        entry.task = None;
        entry.clock.needs_issue_time = false;
        if !has_expired(&old.login, now) {
            self.revocations.add(old, effects);
        }
        effects.save(SaveUrgency::Now);
    }
}

/// Starts a task that logs in, renews or verifies the login of `entry`, whose key is `key`.
pub fn start_task(
    entry: &mut LoginEntry,
    now: Timestamp,
    key: Key,
    kind: TaskKind,
    effects: &mut Effects,
) {
    let mut login = entry.active().cloned();
    if matches!(kind, TaskKind::VerifyLogin) {
        login = entry.held().cloned();
        entry.clock.needs_issue_time = true;
        entry.clock.no_jump_since_verified = true;
    }
    let task = Task {
        id: effects.tasks.next_id(),
        key,
        login_key: Some(key),
        label: entry.label.clone(),
        kind,
        runs_in_caller: false,
        login,
        chain_id: entry.chain_id.clone(),
        login_ends_at: entry.ends_at(),
    };
    entry.task = Some(task.id);
    effects.tasks.start(now, task, entry.throttled_until);
}

fn deadlines(entry: &LoginEntry, now: Timestamp) -> Deadlines {
    let ends_at = entry.ends_at();
    let token_expiry = entry.active().and_then(|login| login.expires_at);
    // A token that would outlast its login must be revoked on time.
    let revoke_at = ends_at.filter(|end| token_expiry.is_none_or(|expiry| expiry > *end));
    let verify_at = login_verification::due(entry, now);
    Deadlines {
        work: earliest([verify_at, entry.renewal_due(), entry.warning_due(), revoke_at]),
        cleanup: earliest([ends_at, token_expiry, entry.removable_at(), entry.clock.set_back_from]),
    }
}

/// An unattended login is made again on demand, so back off if it keeps ending at once.
fn back_off_if_ended_early(
    entry: &mut LoginEntry,
    now: Timestamp,
    reason: &str,
    random: &mut fastrand::Rng,
) {
    if entry.without_lease_since.take().is_some_and(|since| now < since + EARLY_END_WINDOW) {
        Backoff::record(&mut entry.backoff, now, Error::permanent(reason), None, random);
    }
}
