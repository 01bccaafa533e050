//! Verifying a login: asking its server whether it accepts the token, and when the token was made.
//!
//! A login that only a person could make again is not erased when it seems to have ended. It
//! lapses, and the server's answer decides what happens next.
//!
//! | Answer | A lapsed login |
//! |---|---|
//! | Accepted, and within its limits once its times are corrected | Is active again |
//! | Accepted, and past a limit | Ends, and its token is revoked |
//! | Refused, before the token's expiry | Is tried again, at a call and in the background |
//! | Refused, after the token's expiry | Ends |
//! | No answer | Stays lapsed |
//!
//! An active login is verified too if the local clock may have changed, to correct its times.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Replacement, Result, RollingLimits, Timestamp};

use crate::backoff::{Backoff, Delays};
use crate::clock::{Shift, ShiftTimes};
use crate::login_entry::{LapseCause, LapsedLogin, LoginEntry, LoginPhase, has_expired};
use crate::task::TaskOutput;
use crate::timing::{BACKGROUND_VERIFICATIONS, TOLERANCE};

/// Whether a caller that needs this login should wait for a verification.
pub fn may_reactivate(entry: &LoginEntry) -> bool {
    let LoginPhase::Lapsed(lapsed) = &entry.phase else { return false };
    match lapsed.cause {
        LapseCause::LocalClock => entry.clock.needs_issue_time,
        LapseCause::Refused(_) => true,
        LapseCause::RefusedForGood => false,
    }
}

/// When to verify the login in the background.
pub fn due(entry: &LoginEntry, now: Timestamp) -> Option<Timestamp> {
    let login = entry.held()?;
    if entry.task.is_some() {
        return None;
    }
    if let Some(refusal) = entry.refusal() {
        // A rolling login is lost unless it works again, and is renewed, before its token expires.
        let is_at_risk = login.renewal.is_some() && !has_expired(login, refusal.failed_at);
        let keeps_trying = is_at_risk || refusal.failures < BACKGROUND_VERIFICATIONS;
        return keeps_trying.then_some(refusal.retry_at.max(entry.throttled_until));
    }
    if entry.clock.needs_issue_time {
        let failures = entry.backoff.as_ref().map_or(0, |backoff| backoff.failures);
        let keeps_trying = !has_expired(login, now) || failures < BACKGROUND_VERIFICATIONS;
        let due = Backoff::postpone(entry.backoff.as_ref(), entry.throttled_until);
        return keeps_trying.then_some(due);
    }
    // A renewal gives the token new times and copies the limits, so correct the limits first if the
    // clock may have jumped.
    let copies_limits = match login.replacement {
        None => login.renewal.is_some_and(RollingLimits::has_limit),
        Some(Replacement::Preferred) => true,
        Some(Replacement::Required(_)) => false,
    };
    if copies_limits && !entry.clock.no_jump_since_verified && entry.is_irreplaceable() {
        return entry.renewal_due();
    }
    None
}

/// Records that the login's times were moved back by `by`. The clock may be wrong now, or have been
/// wrong before, so the login is verified.
pub fn note_clock_set_back(entry: &mut LoginEntry, now: Timestamp, by: Duration) {
    let Some(login) = entry.held() else { return };
    let has_end = login.expires_at.is_some() || login.renewal.is_some();
    if has_end && entry.is_irreplaceable() {
        let clock = &mut entry.clock;
        clock.needs_issue_time = true;
        clock.set_back += by;
        clock.set_back_from = Timestamp::earliest(clock.set_back_from, Some(now + by));
    }
}

/// The cause of a lapse, after one more attempt with the token has failed with `error`.
pub fn next_refusal(
    entry: &LoginEntry,
    now: Timestamp,
    error: Error,
    random: &mut fastrand::Rng,
) -> LapseCause {
    // Only a rolling login needs more attempts as its token's expiry comes closer.
    let rolling = entry.held().filter(|login| login.renewal.is_some());
    let expiry = rolling.and_then(|login| login.expires_at).filter(|expiry| now < *expiry);
    let delays = Delays::AFTER_REFUSAL;
    LapseCause::Refused(Backoff::next(entry.refusal(), delays, now, error, expiry, random))
}

/// Applies the result of a verification that started at `asked_at`. Returns why the login must end,
/// if the server has confirmed that it is past a limit.
pub fn apply_result(
    entry: &mut LoginEntry,
    now: Timestamp,
    asked_at: Timestamp,
    result: Result<TaskOutput>,
    random: &mut fastrand::Rng,
) -> Option<&'static str> {
    let login = entry.held()?.clone();
    let was_refused = entry.refusal().is_some();
    let may_end = match result {
        // `Logins::record_refusal` handles a refusal, whichever task receives it.
        Err(error) if error.kind == ErrorKind::LoginEnded => return None,
        Err(error) if was_refused => {
            let cause = next_refusal(entry, now, error, random);
            set_lapse_cause(entry, cause);
            return None;
        }
        Ok(TaskOutput::CannotVerify) if was_refused => {
            set_lapse_cause(entry, LapseCause::RefusedForGood);
            entry.clock.needs_issue_time = false;
            return None;
        }
        Err(error) if error.is_transient() => {
            let expiry = login.expires_at.filter(|expiry| now < *expiry);
            Backoff::record(&mut entry.backoff, now, error, expiry, random);
            return None;
        }
        Ok(TaskOutput::Verified(Some(issued_at))) => {
            entry.clock.set_back = Duration::ZERO;
            correct_times(entry, now, login.issued_at, issued_at);
            true
        }
        // The source or its server cannot say when the token was made. End the login only if its
        // token has not expired, so that the token gets revoked.
        Ok(_) => {
            undo_set_back_if_lapsed(entry, now);
            entry.held().is_some_and(|login| !has_expired(login, now))
        }
        // A wrong clock also breaks TLS, so an error never ends the login.
        Err(_) => {
            undo_set_back_if_lapsed(entry, now);
            false
        }
    };
    entry.clock.needs_issue_time = false;
    entry.backoff = None;
    let LoginPhase::Lapsed(LapsedLogin { login, cause, .. }) = &entry.phase else { return None };
    if matches!(cause, LapseCause::RefusedForGood) {
        return None;
    }
    match entry.limit_reached(asked_at + TOLERANCE) {
        None => entry.activate(now, login.clone(), login.issued_at, random),
        Some(reason) if may_end => return Some(reason),
        // The login stays lapsed, in case the clock is corrected later.
        Some(_) => set_lapse_cause(entry, LapseCause::LocalClock),
    }
    None
}

fn set_lapse_cause(entry: &mut LoginEntry, cause: LapseCause) {
    if let LoginPhase::Lapsed(lapsed) = &mut entry.phase {
        lapsed.cause = cause;
    }
}

/// With no issue time from the server, the shift that was made when the clock was set back is only
/// a guess. That guess alone must not end the login.
fn undo_set_back_if_lapsed(entry: &mut LoginEntry, now: Timestamp) {
    let LoginPhase::Lapsed(lapsed) = &entry.phase else { return };
    let issued_at = lapsed.login.issued_at;
    let set_back = std::mem::take(&mut entry.clock.set_back);
    correct_times(entry, now, issued_at, issued_at + set_back);
}

/// Moves the login's times so that what was the time `old` becomes `new`.
fn correct_times(entry: &mut LoginEntry, now: Timestamp, old: Timestamp, new: Timestamp) {
    let later_by = new.since(old);
    if later_by.max(old.since(new)) <= TOLERANCE {
        return;
    }
    entry.phase.shift(Shift::between(old, new));
    entry.last_used = (entry.last_used + later_by).min(now);
    if !later_by.is_zero() {
        entry.warned = false;
    }
}
