//! Handling deadlines, and a wall clock that is set back. Without a correction, setting the clock
//! back would make tokens seem to last longer than they do.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Lease, Login, Timestamp};

use crate::backoff::Backoff;
use crate::lease_entry::LeaseEntry;
use crate::login_entry::LoginEntry;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{RunningTask, TaskOutput};
use crate::timers::TimerId;

impl Lifecycle {
    /// When to call [`Self::handle_timeout`]. `None` means that there is nothing to wake up for.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_work()
    }

    /// Starts the tasks that are due, and removes what has expired.
    pub fn handle_timeout(&mut self, now: Timestamp) {
        self.reschedule(now, self.timers.due(now));
    }

    /// Moves all recorded times back by `by`, and sets every timer again.
    pub fn set_clock_back(&mut self, now: Timestamp, by: Duration) {
        if !by.is_zero() {
            self.logins.values_mut().for_each(|entry| shift_login_entry(now, entry, by));
            self.leases.values_mut().for_each(|entry| shift_lease_entry(entry, by));
            self.revocations.values_mut().for_each(|it| shift_backoff(&mut it.backoff, by));
            for running in self.running.values_mut() {
                running.started_at = running.started_at - by;
                running.clock_set_back += by;
            }
            let failures = self.login_attempts.values_mut().flat_map(|it| &mut it.last_failure);
            shift(failures.map(|failure| &mut failure.at), by);
            self.clock_set_back_at = now;
            // Save now: after a restart, nothing would show that the stored times are too late.
            self.mark_unsaved(SaveUrgency::Now);
        }
        let logins = self.logins.keys().copied().map(TimerId::Login);
        let leases = self.leases.keys().copied().map(TimerId::Lease);
        let revocations = self.revocations.keys().copied().map(TimerId::Revocation);
        self.reschedule(now, logins.chain(leases).chain(revocations).collect::<Vec<_>>());
    }

    /// The wall clock has run ahead of the monotonic one: it was set forward, or the machine slept.
    pub fn note_clock_jump(&mut self) {
        self.logins.values_mut().for_each(|entry| entry.clock.is_uninterrupted = false);
    }

    fn reschedule(&mut self, now: Timestamp, timers: impl IntoIterator<Item = TimerId>) {
        for timer in timers {
            match timer {
                TimerId::Login(key) => self.reschedule_login(now, key),
                TimerId::Lease(key) => self.reschedule_lease(now, key),
                TimerId::Revocation(id) => self.reschedule_revocation(now, id),
            }
        }
    }
}

impl RunningTask {
    /// Corrects an output whose source may have read the clock before it was set back.
    pub fn correct_times(&self, output: &mut TaskOutput) {
        match output {
            TaskOutput::Login(login) => self.correct_login(login),
            TaskOutput::Issued(issued) => {
                issued
                    .lease
                    .iter_mut()
                    .for_each(|it| shift_lease(it, self.correction(it.issued_at)));
                issued.renewed_login.iter_mut().for_each(|login| self.correct_login(login));
            }
            TaskOutput::Checked(_)
            | TaskOutput::CheckedBatch(_)
            | TaskOutput::IssueTime(_)
            | TaskOutput::Revoked(_) => {}
        }
    }

    fn correct_login(&self, login: &mut Login) {
        // Times that the source copied from the task's login are from before the clock changed.
        let (copied, new) = (self.clock_set_back, self.correction(login.issued_at));
        match &self.task.login {
            Some(used) if used.issued_at == login.issued_at => shift_login(login, copied, copied),
            Some(_) => shift_login(login, new, copied),
            None => shift_login(login, new, new),
        }
    }

    /// How far to move a new token's times back. The issue time never moves to before the task's
    /// start.
    fn correction(&self, issued_at: Timestamp) -> Duration {
        issued_at.since(self.started_at).min(self.clock_set_back)
    }
}

fn shift<'a>(times: impl IntoIterator<Item = &'a mut Timestamp>, by: Duration) {
    times.into_iter().for_each(|time| *time = *time - by);
}

fn shift_backoff(backoff: &mut Option<Backoff>, by: Duration) {
    shift(backoff.iter_mut().flat_map(|it| [&mut it.failed_at, &mut it.retry_at]), by);
}

fn shift_login(login: &mut Login, token_by: Duration, time_limit_by: Duration) {
    shift([&mut login.issued_at].into_iter().chain(&mut login.expires_at), token_by);
    shift(login.renewal.iter_mut().flat_map(|renewal| &mut renewal.until), time_limit_by);
}

fn shift_lease(lease: &mut Lease, by: Duration) {
    shift([&mut lease.issued_at, &mut lease.expires_at], by);
}

fn shift_login_entry(now: Timestamp, entry: &mut LoginEntry, by: Duration) {
    // The clock may be wrong now, or have been wrong before. Only the server knows which.
    let has_end =
        entry.active_or_lapsed().is_some_and(|it| it.expires_at.is_some() || it.renewal.is_some());
    if has_end && entry.is_irreplaceable() {
        let clock = &mut entry.clock;
        (clock.needs_issue_time, clock.set_back) = (true, clock.set_back + by);
        clock.set_back_from = Timestamp::earliest(clock.set_back_from, Some(now + by));
    }
    shift([&mut entry.last_used, &mut entry.saved_last_used, &mut entry.throttled_until], by);
    shift(&mut entry.without_lease_since, by);
    shift([&mut entry.last_check_at, &mut entry.batch_costly_until], by);
    shift_backoff(&mut entry.backoff, by);
    entry.move_login_times(|time| time - by);
}

fn shift_lease_entry(entry: &mut LeaseEntry, by: Duration) {
    let LeaseEntry { last_used, throttled_until, unsaved_state, .. } = entry;
    shift([last_used, throttled_until, &mut unsaved_state.renewal_reserved_until], by);
    shift(
        unsaved_state.issuing.iter_mut().chain(&mut unsaved_state.checking).map(|(_, at)| at),
        by,
    );
    shift(unsaved_state.running_client.iter_mut().map(|(_, until)| until), by);
    shift_backoff(&mut entry.backoff, by);
    if let Some(token) = &mut entry.token {
        shift_lease(Arc::make_mut(&mut token.lease), by);
        shift([&mut token.received_at, &mut token.checked_at], by);
        shift([&mut token.renew_at, &mut token.fresh_until], by);
        token.serve_until = (token.serve_until - by).floor_to_second();
    }
}
