//! The lock that allows one login prompt per key, and the pauses after attempts that failed.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Label, Timestamp};

use crate::decision::{Caller, LockResponse};

/// Clients run a failed plugin again at once, up to 20 times, although their user has declined.
const SAME_PARENT_PAUSE: Duration = Duration::from_mins(10);
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// A typo or a Ctrl-C should not stop the next command from prompting.
const FAILURES_WITHOUT_PAUSE: u32 = 2;
/// Yesterday's failed attempts should not delay today's login.
const FAILURE_RETENTION: Duration = Duration::from_hours(8);

#[derive(Default)]
pub struct LoginAttempts {
    /// The label of the login in progress. The lock is taken while this is set.
    pub pending: Option<Label>,
    failures: u32,
    pub last_failure: Option<FailedAttempt>,
}

pub struct FailedAttempt {
    pub at: Timestamp,
    pub parent_pid: Option<u32>,
    /// `None` if the caller disconnected.
    pub error: Option<Error>,
}

impl LoginAttempts {
    pub fn is_obsolete(&self, now: Timestamp) -> bool {
        let is_old = |failure: &FailedAttempt| now >= failure.at + FAILURE_RETENTION;
        self.pending.is_none() && self.last_failure.as_ref().is_none_or(is_old)
    }

    /// Takes the lock, unless it is taken or earlier failures mean that `caller` must not prompt.
    pub fn request_lock(&mut self, now: Timestamp, label: &Label, caller: &Caller) -> LockResponse {
        if self.pending.is_some() {
            return LockResponse::Busy;
        }
        if let Some(last) = &self.last_failure {
            let waited_for_it = last.at >= caller.arrived_at;
            if waited_for_it && last.error.is_some() {
                return LockResponse::Refused(last.error.clone());
            }
            let same_parent = caller.parent_pid.is_some() && caller.parent_pid == last.parent_pid;
            let pause = match self.failures.checked_sub(FAILURES_WITHOUT_PAUSE + 1) {
                _ if same_parent && !waited_for_it => SAME_PARENT_PAUSE,
                Some(doublings) => (FIRST_PAUSE * (1 << doublings.min(8))).min(MAX_PAUSE),
                None => Duration::ZERO,
            };
            if now < last.at + pause {
                return LockResponse::Refused(None);
            }
        }
        self.pending = Some(label.without_scope());
        LockResponse::Acquired
    }

    pub fn release_lock(&mut self, failure: FailedAttempt) {
        // After a timeout or a second disconnect nobody seems to be there, and another attempt
        // would only open another browser tab. So skip the attempts that are allowed without a
        // pause.
        let user_is_away = match &failure.error {
            Some(error) => error.kind == ErrorKind::LoginNeeded,
            None => self.last_failure.as_ref().is_some_and(|last| last.error.is_none()),
        };
        let at_least = if user_is_away { FAILURES_WITHOUT_PAUSE + 1 } else { 0 };
        self.failures = (self.failures + 1).max(at_least);
        (self.pending, self.last_failure) = (None, Some(failure));
    }
}
