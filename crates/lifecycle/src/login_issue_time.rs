//! Asking a login's server when the token was issued, to correct for a wrong local clock.
//!
//! A login that only a person could recreate is not deleted when the local clock says that it has
//! ended. It is marked as lapsed: kept, but not served. The token's age at the server then shows
//! how far the login's times are off. The server is also asked after the clock is set back.

use std::time::Duration;

use kubecred_protocol::{ErrorKind, Key, Login, Result, Timestamp};

use crate::backoff::Backoff;
use crate::login_entry::{LoginEntry, LoginPhase, has_expired};
use crate::logins::EndedBy;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{RunningTask, TaskOutput};
use crate::timing::TOLERANCE;

impl Lifecycle {
    pub(crate) fn complete_issue_time(
        &mut self,
        now: Timestamp,
        running: &RunningTask,
        result: Result<TaskOutput>,
    ) {
        let (key, id) = (running.task.key, running.task.id);
        let Some(entry) = self.logins.get_mut(&key).filter(|it| it.task == Some(id)) else {
            return;
        };
        entry.task = None;
        let Some(login) = entry.active_or_lapsed().cloned() else { return };
        let may_end = match result {
            // The clock was set back during the task, so discard the result and ask again.
            _ if !running.clock_set_back.is_zero() => return,
            Err(error) if error.is_transient() => {
                let expiry = login.expires_at.filter(|expiry| now < *expiry);
                return Backoff::record(&mut entry.backoff, now, error, expiry, &mut self.random);
            }
            Err(error) if error.kind == ErrorKind::LoginEnded => {
                (entry.clock.is_lapsed, entry.clock.needs_issue_time) = (false, false);
                if let LoginPhase::Ended { kept_login, .. } = &mut entry.phase {
                    kept_login.take_if(|login| has_expired(login, now));
                }
                return self.mark_unsaved(SaveUrgency::Now);
            }
            Ok(TaskOutput::IssueTime(Some(issued_at))) => {
                entry.clock.set_back = Duration::ZERO;
                entry.correct_times(now, login.issued_at, issued_at);
                true
            }
            // The server gave no issue time. Undo the shift made when the clock was set back, so
            // that the shift alone cannot end the login.
            result if entry.clock.is_lapsed => {
                let set_back = std::mem::take(&mut entry.clock.set_back);
                entry.correct_times(now, login.issued_at, login.issued_at + set_back);
                // If the server cannot report issue times, end the login so that its unexpired
                // token is revoked. After an error, keep it: a wrong clock also breaks TLS.
                result.is_ok() && entry.login_to_revoke().is_some_and(|it| !has_expired(it, now))
            }
            _ => false,
        };
        (entry.clock.needs_issue_time, entry.backoff) = (false, None);
        self.mark_unsaved(SaveUrgency::Now);
        self.reactivate_or_end_lapsed(now, key, running.started_at, may_end);
    }

    /// Makes a lapsed login active again if it had not ended at `asked_at`, and otherwise ends it
    /// if it `may_end`.
    fn reactivate_or_end_lapsed(
        &mut self,
        now: Timestamp,
        key: Key,
        asked_at: Timestamp,
        may_end: bool,
    ) {
        let Some(entry) = self.logins.get_mut(&key).filter(|it| it.clock.is_lapsed) else { return };
        let Some(login) = entry.login_to_revoke().cloned() else { return };
        let mut revived = entry.clone();
        revived.activate(now, Login::clone(&login), &mut self.random);
        match revived.end_reason(asked_at + TOLERANCE) {
            None => *entry = revived,
            // The login stays lapsed, in case the clock is corrected later.
            Some(_) if !may_end => {}
            Some(reason) => {
                *entry = revived;
                self.end_login(now, key, reason.into(), EndedBy::ConfirmedLimit);
            }
        }
    }
}

impl LoginEntry {
    /// Moves the login's times so that what was the time `old` becomes `new`.
    fn correct_times(&mut self, now: Timestamp, old: Timestamp, new: Timestamp) {
        let (later, earlier) = (new.since(old), old.since(new));
        if later.max(earlier) > TOLERANCE {
            self.move_login_times(|time| time + later - earlier);
            self.last_used = (self.last_used + later).min(now);
            self.warned &= later.is_zero();
        }
    }
}
