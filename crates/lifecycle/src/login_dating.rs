//! Correcting a login's times with its server's word.
//!
//! When the local clock says that an irreplaceable login has ended, the login only lapses: it is
//! not served, but it is kept. Its server then tells how old its token is, which shows how far the
//! login's times are off. The server is asked after the clock is set back too.

use std::time::Duration;

use kubecred_protocol::{ErrorKind, Key, Login, Result, Timestamp};

use crate::backoff::Backoff;
use crate::login_entry::{LoginEntry, LoginPhase, has_expired};
use crate::logins::EndedBy;
use crate::state::{Lifecycle, Unsaved};
use crate::task::{RunningTask, TaskOutput};
use crate::timing::TOLERANCE;

impl Lifecycle {
    pub(crate) fn complete_dating(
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
            // The answer may be for the clock as it was, so the server is asked again.
            _ if !running.clock_set_back.is_zero() => return,
            Err(error) if error.is_transient() => {
                let expiry = login.expires_at.filter(|expiry| now < *expiry);
                return Backoff::record(&mut entry.backoff, now, error, expiry, &mut self.random);
            }
            Err(error) if error.kind == ErrorKind::LoginEnded => {
                (entry.clock.is_lapsed, entry.clock.needs_dating) = (false, false);
                if let LoginPhase::Ended { refused, .. } = &mut entry.phase {
                    refused.take_if(|login| has_expired(login, now));
                }
                return self.mark_unsaved(Unsaved::Logins);
            }
            Ok(TaskOutput::Dated(Some(issued_at))) => {
                entry.clock.set_back = Duration::ZERO;
                entry.correct_times(now, login.issued_at, issued_at);
                true
            }
            // With no word from the server, a clock that was set back must not have cost any time.
            result if entry.clock.is_lapsed => {
                let set_back = std::mem::take(&mut entry.clock.set_back);
                entry.correct_times(now, login.issued_at, login.issued_at + set_back);
                // If no server can ever tell, a token that outlasts its login is still revoked.
                // An error is different: a wrong clock makes certificates fail too.
                result.is_ok() && entry.revocable().is_some_and(|it| !has_expired(it, now))
            }
            _ => false,
        };
        (entry.clock.needs_dating, entry.backoff) = (false, None);
        self.mark_unsaved(Unsaved::Logins);
        self.settle_lapse(now, key, running.started_at, may_end);
    }

    /// Makes a lapsed login active again if it had not ended at `asked_at`, and otherwise ends it
    /// if it `may_end`.
    fn settle_lapse(&mut self, now: Timestamp, key: Key, asked_at: Timestamp, may_end: bool) {
        let Some(entry) = self.logins.get_mut(&key).filter(|it| it.clock.is_lapsed) else { return };
        let Some(login) = entry.revocable().cloned() else { return };
        let mut revived = entry.clone();
        revived.activate(now, Login::clone(&login), &mut self.random);
        match revived.end_reason(asked_at + TOLERANCE) {
            None => *entry = revived,
            // The login stays lapsed, in case the clock is corrected later.
            Some(_) if !may_end => {}
            Some(reason) => {
                *entry = revived;
                self.end_login(now, key, reason.into(), EndedBy::Limit);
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
