//! Applying the result of a task.

use kubecred_protocol::{Error, ErrorKind, Key, Lease, Result, RevocationReason, Timestamp};

use crate::backoff::{self, Backoff};
use crate::lease_entry::{CachedLease, LeaseEntry};
use crate::login_entry::LoginPhase;
use crate::logins::EndedBy;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{RunningTask, Task, TaskId, TaskKind, TaskOutput};
use crate::timing::TOLERANCE;

impl Lifecycle {
    /// Applies the result of a task, whether the daemon or a caller ran it.
    pub fn complete(&mut self, now: Timestamp, id: TaskId, mut result: Result<TaskOutput>) {
        let Some(running) = self.running.remove(&id) else { return };
        self.mark_unsaved(SaveUrgency::AtExit);
        let task = &running.task;
        let mut refusal = None;
        let error = match &mut result {
            Ok(output) => {
                running.correct_times(output);
                output.error_mut()
            }
            Err(error) => Some(error),
        };
        if let Some(error) = error {
            // Check the kind first: `next_expiry` scans all leases, which is too slow to do for
            // every failure in an outage.
            if matches!(error.kind, ErrorKind::Throttled(_)) {
                backoff::limit_retry_after(now, error, self.next_expiry(now, task));
            }
            if let Some(until) = self.throttled_until_mut(task) {
                *until = backoff::retry_after(now, error).max(*until);
            }
            if error.kind == ErrorKind::LoginEnded {
                refusal = self.current_login_key(task).zip(Some(error.message.clone()));
            }
        } else if running.ignores_retry_after {
            self.end_retry_after(now, task);
        }
        match &task.kind {
            TaskKind::LogIn | TaskKind::RenewLogin => self.complete_login(now, task, result),
            TaskKind::ReadIssueTime if matches!(result, Ok(TaskOutput::Login(_))) => {
                if let Some(entry) = self.logins.get_mut(&task.key).filter(|it| it.task == Some(id))
                {
                    entry.clock.needs_issue_time = false;
                }
                self.complete_login(now, task, result);
            }
            TaskKind::ReadIssueTime => self.complete_issue_time(now, &running, result),
            TaskKind::Issue { .. } => self.complete_issue(now, task, result),
            TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                self.complete_check(now, task, result);
            }
            TaskKind::Revoke(_) => self.complete_revocation(now, id, result),
        }
        if let Some((key, reason)) = refusal {
            self.end_login(now, key, reason, EndedBy::Server);
        }
        self.reschedule_after(now, task);
    }

    /// Drops the task of a caller that disconnected, so that another caller can take over.
    pub fn abandon(&mut self, now: Timestamp, id: TaskId) {
        let Some(RunningTask { task, .. }) = self.running.remove(&id) else { return };
        if let Some(entry) = self.leases.get_mut(&task.key) {
            entry.unsaved_state.issuing.take_if(|(issuing, _)| *issuing == id);
        }
        self.reschedule_after(now, &task);
    }

    /// A server's `Retry-After` applies to the task's whole login, or to a lease that has no login.
    fn throttled_until_mut(&mut self, task: &Task) -> Option<&mut Timestamp> {
        match task.login_key {
            Some(key) => self.logins.get_mut(&key).map(|login| &mut login.throttled_until),
            None => self.leases.get_mut(&task.key).map(|lease| &mut lease.throttled_until),
        }
    }

    /// The first expiry among the login and the leases in use that the task's `Retry-After` covers.
    fn next_expiry(&self, now: Timestamp, task: &Task) -> Option<Timestamp> {
        let login = task.login_key.and_then(|key| self.logins.get(&key)?.active()?.expires_at);
        let leases = self
            .leases
            .iter()
            .filter(|(key, it)| shares_retry_after(task, **key, it) && it.is_in_use(now));
        let expiries = leases.filter_map(|(_, lease)| Some(lease.token.as_ref()?.serve_until));
        expiries.chain(login).filter(|expiry| now < *expiry).min()
    }

    /// Clears a `Retry-After` and resumes the work that it delayed, after an early try succeeded.
    fn end_retry_after(&mut self, now: Timestamp, task: &Task) {
        if let Some(until) = self.throttled_until_mut(task) {
            *until = Timestamp::default();
        }
        let others = self
            .leases
            .iter_mut()
            .filter(|(key, it)| **key != task.key && shares_retry_after(task, **key, it));
        let others = others.map(|(key, lease)| {
            lease.backoff = None;
            *key
        });
        for key in others.collect::<Vec<_>>() {
            self.reschedule_lease(now, key);
        }
    }

    fn reschedule_after(&mut self, now: Timestamp, task: &Task) {
        for key in task.keys() {
            self.reschedule_lease(now, key);
        }
        if let Some(login_key) = task.login_key {
            self.reschedule_login(now, login_key);
            self.reschedule_revocations(now, |key| key == login_key);
        }
    }

    /// The task's login key, if the login that the task used has not been replaced or ended.
    fn current_login_key(&self, task: &Task) -> Option<Key> {
        let (key, used) = task.login_key.zip(task.login.as_ref())?;
        self.logins.get(&key)?.is_current(used).then_some(key)
    }

    fn complete_login(&mut self, now: Timestamp, task: &Task, result: Result<TaskOutput>) {
        let entry = self.logins.get_mut(&task.key).filter(|entry| entry.task == Some(task.id));
        match (entry, result) {
            (Some(entry), Ok(TaskOutput::Login(login))) => {
                entry.task = None;
                if matches!(task.kind, TaskKind::LogIn) {
                    entry.without_lease_since = Some(now);
                }
                self.replace_login(now, task.key, *login, RevocationReason::Renewed);
            }
            (None, Ok(TaskOutput::Login(login))) => {
                self.revoke_stale_task_result(now, task, *login);
            }
            (Some(entry), Err(error)) if error.kind == ErrorKind::PasswordRejected => {
                (entry.task, entry.phase) = (None, LoginPhase::PasswordRejected(error));
                self.remove_leases_of(task.key);
                self.mark_unsaved(SaveUrgency::Now);
            }
            (Some(entry), Err(error)) => {
                entry.task = None;
                let expiry = entry.active().and_then(|login| login.expires_at);
                Backoff::record(&mut entry.backoff, now, error, expiry, &mut self.random);
            }
            _ => {}
        }
    }

    fn complete_issue(&mut self, now: Timestamp, task: &Task, result: Result<TaskOutput>) {
        let current_login_key = self.current_login_key(task);
        let (lease, renewed_login) = match result {
            Ok(TaskOutput::Issued(issued)) => (issued.lease, issued.renewed_login),
            Ok(_) => (Err(Error::permanent("the source gave no credential")), None),
            Err(error) => (Err(error), None),
        };
        match (renewed_login, current_login_key) {
            (Some(login), Some(key)) => {
                self.replace_login(now, key, login, RevocationReason::Renewed);
            }
            (Some(login), None) => self.revoke_stale_task_result(now, task, login),
            (None, _) => {}
        }
        if let Ok(lease) = &lease {
            if let Some(entry) = current_login_key.and_then(|key| self.logins.get_mut(&key)) {
                entry.without_lease_since = None;
            }
            self.revoke_lease_if_logged_out(task, &lease.id);
        }
        let Some(entry) = self.leases.get_mut(&task.key) else { return };
        if entry.unsaved_state.issuing.take_if(|(id, _)| *id == task.id).is_none() {
            return;
        }
        let used_old_login = task.login.is_some() && current_login_key.is_none();
        let old_expiry = entry.token.as_ref().map(|token| token.lease.expires_at);
        match lease.and_then(|lease| accept_lease(now, lease, old_expiry, &mut self.random)) {
            Ok(token) => {
                entry.replace_token(token);
                self.mark_unsaved(SaveUrgency::Soon);
            }
            // The login that the server refused has been replaced, so retry without a backoff.
            Err(error) if error.kind == ErrorKind::LoginEnded && used_old_login => {}
            Err(error) => {
                Backoff::record(&mut entry.backoff, now, error, old_expiry, &mut self.random);
                entry.unsaved_state.renewal_reserved_until = Timestamp::default();
            }
        }
    }

    fn complete_revocation(&mut self, now: Timestamp, id: TaskId, result: Result<TaskOutput>) {
        let Some(pending) = self.revocations.get_mut(&id) else { return };
        match result {
            Err(error) if error.is_transient() || error.kind == ErrorKind::UnknownCa => {
                Backoff::record(&mut pending.backoff, now, error, None, &mut self.random);
            }
            _ => {
                self.revocations.remove(&id);
                self.mark_unsaved(SaveUrgency::Now);
            }
        }
    }
}

/// Whether a `Retry-After` that `task` receives applies to this lease.
fn shares_retry_after(task: &Task, key: Key, lease: &LeaseEntry) -> bool {
    key == task.key || task.login_key.is_some() && lease.login_key == task.login_key
}

fn accept_lease(
    now: Timestamp,
    mut lease: Lease,
    old_expiry: Option<Timestamp>,
    random: &mut fastrand::Rng,
) -> Result<CachedLease> {
    // A source that caches may return the same token again. Counting that token's life from now
    // keeps the next renewal from being due at once.
    if old_expiry.is_some_and(|expiry| lease.expires_at <= expiry + TOLERANCE) {
        lease.issued_at = now;
    }
    let token = CachedLease::new(now, lease, random);
    if token.serve_until <= now {
        let error = Error::transient("the new credential has already expired");
        return Err(error.hint("check this machine's clock"));
    }
    Ok(token)
}
