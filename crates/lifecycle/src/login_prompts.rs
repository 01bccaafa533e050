//! Asking a person to log in: the lock that allows one prompt per login key, the pauses after
//! attempts that failed, and the notice for callers that cannot prompt.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Key, Label, Timestamp};

use crate::clock::shift_every_field;
use crate::decision::{Caller, LockResponse};
use crate::effects::{Effects, Notice, SaveUrgency};

/// Clients run a failed plugin again at once, up to 20 times, although their user has declined.
const SAME_PARENT_PAUSE: Duration = Duration::from_mins(10);
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// A typo or a Ctrl-C should not stop the next command from prompting.
const FAILURES_WITHOUT_PAUSE: u32 = 2;
/// Yesterday's failed attempts should not delay today's login.
const FAILURE_RETENTION: Duration = Duration::from_hours(8);
/// Far more accounts than anybody has. Without a limit, mistyped ones would be stored for ever.
const MAX_REPORTED_MISSING: usize = 1000;

#[derive(Default)]
pub struct LoginPrompts {
    attempts: BTreeMap<Key, LoginAttempts>,
    /// The logins for which a [`Notice::LoginNeeded`] has been sent.
    pub reported_missing: BTreeSet<Key>,
}

#[derive(Default)]
struct LoginAttempts {
    /// The label of the login in progress. The lock is taken while this is set.
    pending: Option<Label>,
    failures: u32,
    last_failure: Option<FailedAttempt>,
}

pub struct FailedAttempt {
    pub at: Timestamp,
    pub parent_pid: Option<u32>,
    /// `None` if the caller disconnected.
    pub error: Option<Error>,
}

shift_every_field! { LoginPrompts: attempts, reported_missing }
shift_every_field! { LoginAttempts: pending, failures, last_failure }
shift_every_field! { FailedAttempt: at, parent_pid, error }

impl LoginPrompts {
    /// Takes the lock, unless it is taken or earlier failures mean that `caller` must not prompt.
    pub fn request_lock(
        &mut self,
        now: Timestamp,
        key: Key,
        label: &Label,
        caller: &Caller,
    ) -> LockResponse {
        self.attempts.retain(|_, attempts| !attempts.is_obsolete(now));
        let attempts = self.attempts.entry(key).or_default();
        if attempts.pending.is_some() {
            return LockResponse::Busy;
        }
        if let Some(last) = &attempts.last_failure {
            let waited_for_it = last.at >= caller.arrived_at;
            if waited_for_it && last.error.is_some() {
                return LockResponse::Refused(last.error.clone());
            }
            let same_parent = caller.parent_pid.is_some() && caller.parent_pid == last.parent_pid;
            let pause =
                if same_parent && !waited_for_it { SAME_PARENT_PAUSE } else { attempts.pause() };
            if now < last.at + pause {
                return LockResponse::Refused(None);
            }
        }
        attempts.pending = Some(label.without_scope());
        LockResponse::Acquired
    }

    /// Takes the lock if it is free, whatever attempts have failed.
    pub fn try_lock(&mut self, key: Key, label: &Label) -> bool {
        let attempts = self.attempts.entry(key).or_default();
        let is_free = attempts.pending.is_none();
        if is_free {
            attempts.pending = Some(label.without_scope());
        }
        is_free
    }

    pub fn release_lock(&mut self, key: Key, failure: FailedAttempt) {
        let Some(attempts) = self.attempts.get_mut(&key) else { return };
        // After a timeout or a second disconnect nobody seems to be there, and another attempt
        // would only open another browser tab. So skip the attempts that are allowed without a
        // pause.
        let user_is_away = match &failure.error {
            Some(error) => error.kind == ErrorKind::LoginNeeded,
            None => attempts.last_failure.as_ref().is_some_and(|last| last.error.is_none()),
        };
        attempts.failures += 1;
        if user_is_away {
            attempts.failures = attempts.failures.max(FAILURES_WITHOUT_PAUSE + 1);
        }
        attempts.pending = None;
        attempts.last_failure = Some(failure);
    }

    pub fn is_pending(&self, key: &Key) -> bool {
        self.attempts.get(key).is_some_and(|attempts| attempts.pending.is_some())
    }

    /// The labels of the logins in progress.
    pub fn pending(&self) -> impl Iterator<Item = &Label> {
        self.attempts.values().filter_map(|attempts| attempts.pending.as_ref())
    }

    /// Releases the lock, and forgets the attempts that failed.
    pub fn forget_attempts(&mut self, key: &Key) {
        self.attempts.remove(key);
    }

    /// Notifies the user that a login is needed, unless that has been done already.
    pub fn report_missing(&mut self, key: Key, label: &Label, effects: &mut Effects) {
        if self.reported_missing.contains(&key) {
            return;
        }
        if self.reported_missing.len() >= MAX_REPORTED_MISSING {
            self.reported_missing.pop_first();
        }
        self.reported_missing.insert(key);
        effects.notices.push(Notice::LoginNeeded { key, label: label.clone() });
        effects.save(SaveUrgency::AtExit);
    }
}

impl LoginAttempts {
    fn is_obsolete(&self, now: Timestamp) -> bool {
        let is_old = |failure: &FailedAttempt| now >= failure.at + FAILURE_RETENTION;
        self.pending.is_none() && self.last_failure.as_ref().is_none_or(is_old)
    }

    fn pause(&self) -> Duration {
        match self.failures.checked_sub(FAILURES_WITHOUT_PAUSE + 1) {
            Some(doublings) => (FIRST_PAUSE * 2_u32.pow(doublings.min(8))).min(MAX_PAUSE),
            None => Duration::ZERO,
        }
    }
}
