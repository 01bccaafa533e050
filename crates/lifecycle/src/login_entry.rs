//! The state of one login key, and the times at which it needs work.
//!
//! ```text
//!              logs in          the local clock says that it has ended,
//! NotLoggedIn ────────▶ Active ── or the server refuses its token ──▶ Lapsed ──▶ Ended
//!                         ▲                                             │
//!                         └──────────── the server accepts it ──────────┘
//! ```
//!
//! A login that the daemon can make again by itself goes straight from `Active` to `Ended`.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Error, Label, Login, RollingLimits, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::clock::{Shift, ShiftTimes, shift_every_field};
use crate::task::TaskId;
use crate::timers::is_due;
use crate::timing::{self, LOGIN_IDLE_AFTER, REJECTION_RETENTION, TOLERANCE, WARNING_LEAD};

pub const TIME_LIMIT_REACHED: &str = "it reached its time limit";

#[derive(Debug, Default)]
pub struct LoginEntry {
    pub label: Label,
    /// The daemon logs in with a secret that the caller supplies, and no person is involved.
    pub is_unattended: bool,
    pub chain_id: String,
    pub phase: LoginPhase,
    pub last_used: Timestamp,
    /// The value of `last_used` in the store.
    pub saved_last_used: Timestamp,
    /// The running task that logs in, renews the login or verifies it.
    pub task: Option<TaskId>,
    /// The failures of those tasks. A refused login has its own, in [`LapseCause::Refused`].
    pub backoff: Option<Backoff>,
    /// The end of the server's `Retry-After`, which applies to all of the login's leases too.
    pub throttled_until: Timestamp,
    /// Whether the user has been warned that the login ends soon.
    pub warned: bool,
    pub clock: ClockDoubt,
    /// When an unattended login was made. Cleared once a lease has been issued from it.
    pub without_lease_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub enum LoginPhase {
    #[default]
    NotLoggedIn,
    Active(ActiveLogin),
    Lapsed(LapsedLogin),
    Ended(EndedLogin),
    PasswordRejected(Error),
}

#[derive(Debug)]
pub struct ActiveLogin {
    pub login: Arc<Login>,
    /// When to renew the login, if it is a rolling one.
    pub renew_at: Timestamp,
}

/// A login that seems to have ended, but may work again. It is kept, and not served.
/// `login_verification.rs` asks its server.
#[derive(Debug)]
pub struct LapsedLogin {
    pub login: Arc<Login>,
    /// What callers are told.
    pub reason: String,
    pub cause: LapseCause,
}

/// Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LapseCause {
    /// The local clock, which may be wrong, says that the login has reached a limit.
    LocalClock,
    /// The server refused the token. Rancher also does that in an outage, and an administrator can
    /// enable a token again. The backoff says when to try the token next.
    Refused(Backoff),
    /// The server refused the token, and the source cannot verify it. The login is kept only so
    /// that a logout can revoke it.
    RefusedForGood,
}

#[derive(Debug)]
pub struct EndedLogin {
    pub reason: String,
    pub identity: String,
    pub trust: String,
}

/// The reasons to doubt a login's times, which are on the local clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockDoubt {
    /// The server must be asked now when the login's token was issued.
    pub needs_issue_time: bool,
    /// How far the login's times have been moved back since its issue time was last read.
    pub set_back: Duration,
    /// What the clock read before it was set back. The server is asked again when the clock reaches
    /// this time, because a correction forward cannot be distinguished from a suspend.
    pub set_back_from: Option<Timestamp>,
    /// There has been no restart, suspend or step forward since the issue time was last known.
    pub no_jump_since_verified: bool,
}

shift_every_field! {
    LoginEntry: label, is_unattended, chain_id, phase, last_used, saved_last_used, task, backoff,
    throttled_until, warned, clock, without_lease_since
}
shift_every_field! { ActiveLogin: login, renew_at }
shift_every_field! { LapsedLogin: login, reason, cause }
shift_every_field! { EndedLogin: reason, identity, trust }

impl ShiftTimes for LoginPhase {
    fn shift(&mut self, by: Shift) {
        match self {
            Self::NotLoggedIn => {}
            Self::Active(active) => active.shift(by),
            Self::Lapsed(lapsed) => lapsed.shift(by),
            Self::Ended(ended) => ended.shift(by),
            Self::PasswordRejected(error) => error.shift(by),
        }
    }
}

impl ShiftTimes for LapseCause {
    fn shift(&mut self, by: Shift) {
        match self {
            Self::Refused(backoff) => backoff.shift(by),
            Self::LocalClock | Self::RefusedForGood => {}
        }
    }
}

impl ShiftTimes for ClockDoubt {
    /// `set_back_from` is a reading of the clock before the step, so it must not move. The pattern
    /// names every field so that a new field has to be considered here.
    fn shift(&mut self, _: Shift) {
        let Self { needs_issue_time: _, set_back: _, set_back_from: _, no_jump_since_verified: _ } =
            self;
    }
}

impl LoginEntry {
    pub fn new(now: Timestamp, label: &Label, random: &mut fastrand::Rng) -> Self {
        Self {
            label: label.without_scope(),
            chain_id: format!("{:012x}", random.u64(..1 << 48)),
            last_used: now,
            saved_last_used: now,
            ..Self::default()
        }
    }

    pub fn active(&self) -> Option<&Arc<Login>> {
        match &self.phase {
            LoginPhase::Active(active) => Some(&active.login),
            _ => None,
        }
    }

    /// The active or lapsed login: the one whose token a logout or a new login must revoke.
    pub fn held(&self) -> Option<&Arc<Login>> {
        match &self.phase {
            LoginPhase::Lapsed(lapsed) => Some(&lapsed.login),
            _ => self.active(),
        }
    }

    /// Whether `login` is the held one. Times are not compared, as a clock change shifts them.
    pub fn holds(&self, login: &Login) -> bool {
        self.held().is_some_and(|held| held.id == login.id && held.source_data == login.source_data)
    }

    /// When to try the token again, if the server has refused it.
    pub fn refusal(&self) -> Option<&Backoff> {
        match &self.phase {
            LoginPhase::Lapsed(LapsedLogin { cause: LapseCause::Refused(backoff), .. }) => {
                Some(backoff)
            }
            _ => None,
        }
    }

    /// Why the login lapsed or ended.
    pub fn inactive_reason(&self) -> Option<&String> {
        match &self.phase {
            LoginPhase::Lapsed(lapsed) => Some(&lapsed.reason),
            LoginPhase::Ended(ended) => Some(&ended.reason),
            _ => None,
        }
    }

    /// The identity and trust settings of the last login.
    pub fn identity_and_trust(&self) -> Option<(&str, &str)> {
        match &self.phase {
            LoginPhase::Ended(ended) => Some((&ended.identity, &ended.trust)),
            _ => self.held().map(|login| (login.identity.as_str(), login.trust.as_str())),
        }
    }

    /// Whether only a person could make the login again. That includes an unattended login that
    /// renews without limit, because the secret that it was made with may no longer work.
    pub fn is_irreplaceable(&self) -> bool {
        let renewal = self.held().and_then(|login| login.renewal);
        !self.is_unattended || renewal.is_some_and(|limits| !limits.has_limit())
    }

    /// Makes `login` the active one. Its renewal interval, if it has one, counts from `held_since`.
    pub fn activate(
        &mut self,
        now: Timestamp,
        login: Arc<Login>,
        held_since: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        let life = login.expires_at.map(|end| end.since(login.issued_at));
        let by_age = life.map(|life| login.issued_at + timing::renewal_age(life, random));
        let by_interval = login.renewal.and_then(|limits| Some(held_since + limits.interval?));
        let due = Timestamp::earliest(by_age, by_interval).unwrap_or(Timestamp(i64::MAX));
        self.phase = LoginPhase::Active(ActiveLogin { login, renew_at: due.max(now + TOLERANCE) });
        self.backoff = None;
        self.clock.set_back = Duration::ZERO;
    }

    /// When the active login needs replacing, if there is no further use. `None` means never.
    pub fn ends_at(&self) -> Option<Timestamp> {
        end_of(self.active()?, self.last_used)
    }

    /// When the active login ends however much it is used.
    pub fn time_limit(&self) -> Option<Timestamp> {
        time_limit_of(self.active()?)
    }

    /// Why the local clock says that the held login has ended by the time `at`, if it does.
    pub fn limit_reached(&self, at: Timestamp) -> Option<&'static str> {
        let login = self.held()?;
        if is_due(time_limit_of(login), at) {
            Some(TIME_LIMIT_REACHED)
        } else if is_due(end_of(login, self.last_used), at) {
            Some("it went unused for too long")
        } else {
            // A running renewal may still replace the expired token.
            let is_lost = has_expired(login, at) && self.task.is_none();
            is_lost.then_some("its token expired before it could be renewed")
        }
    }

    /// When to replace a first token, or to renew a rolling login whose new token would last longer.
    pub fn renewal_due(&self) -> Option<Timestamp> {
        let LoginPhase::Active(ActiveLogin { login, renew_at }) = &self.phase else { return None };
        // If the server does not allow the replacement, only a use of the login causes another try.
        let may_succeed =
            |last: &Backoff| last.error.is_transient() || last.failed_at < self.last_used;
        if login.replacement.is_some() && self.backoff.as_ref().is_none_or(may_succeed) {
            let due = Backoff::postpone(self.backoff.as_ref(), self.throttled_until);
            return self.task.is_none().then_some(due);
        }
        let would_last_longer = match (self.ends_at(), login.expires_at) {
            (Some(end), Some(expiry)) => end > expiry + TOLERANCE,
            (None, _) | (_, None) => true,
        };
        let due = Backoff::postpone(self.backoff.as_ref(), self.throttled_until.max(*renew_at));
        (login.renewal.is_some() && would_last_longer && self.task.is_none()).then_some(due)
    }

    /// When to warn that the login ends soon, if it is still in use then.
    pub fn warning_due(&self) -> Option<Timestamp> {
        let end = self.time_limit()?;
        let due = end - WARNING_LEAD.min(end.since(self.active()?.issued_at) / 4);
        let is_in_use = due <= self.last_used + LOGIN_IDLE_AFTER;
        (!self.is_unattended && !self.warned && is_in_use).then_some(due)
    }

    /// When the entry can be removed. An interactive login's entry stays, to say why it ended.
    pub fn removable_at(&self) -> Option<Timestamp> {
        if !self.is_unattended || self.task.is_some() {
            return None;
        }
        match &self.phase {
            LoginPhase::Lapsed(_) => None,
            LoginPhase::Active(active) if active.login.renewal.is_some() => None,
            LoginPhase::PasswordRejected(_) => Some(self.last_used + REJECTION_RETENTION),
            LoginPhase::NotLoggedIn | LoginPhase::Active(_) | LoginPhase::Ended(_) => {
                Some(self.last_used + LOGIN_IDLE_AFTER)
            }
        }
    }
}

pub fn has_expired(login: &Login, now: Timestamp) -> bool {
    is_due(login.expires_at, now)
}

fn time_limit_of(login: &Login) -> Option<Timestamp> {
    match login.renewal {
        Some(RollingLimits { until, .. }) => until,
        None => Timestamp::earliest(login.expires_at, login.required_expiry()),
    }
}

fn end_of(login: &Login, last_used: Timestamp) -> Option<Timestamp> {
    let idle_end = login.renewal.and_then(|limits| Some(last_used + limits.idle_limit?));
    Timestamp::earliest(time_limit_of(login), idle_end)
}
