//! The state of one login key. The serialised names are part of the store's format.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Error, Key, Label, Login, RevocationReason, RollingLimits, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::task::TaskId;
use crate::timing::{
    self, ISSUE_TIME_TRIES, LOGIN_IDLE_AFTER, REJECTION_RETENTION, TOLERANCE, WARNING_LEAD,
};

pub const TIME_LIMIT_REACHED: &str = "it reached its time limit";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoginEntry {
    pub label: Label,
    /// The daemon logs in with a secret that the caller supplies, and no person is involved.
    #[serde(rename = "supplied")]
    pub is_unattended: bool,
    #[serde(rename = "chain")]
    pub chain_id: String,
    #[serde(rename = "standing")]
    pub phase: LoginPhase,
    pub last_used: Timestamp,
    pub backoff: Option<Backoff>,
    /// The end of the server's `Retry-After`, which applies to all of the login's leases too.
    #[serde(rename = "quiet_until")]
    pub throttled_until: Timestamp,
    /// Whether the user has been warned that the login ends soon.
    pub warned: bool,
    #[serde(default, skip_serializing_if = "ClockState::is_settled")]
    pub clock: ClockState,
    /// The running task that logs in, renews the login or reads its issue time.
    #[serde(skip)]
    pub task: Option<TaskId>,
    /// The value of `last_used` in the store.
    #[serde(skip)]
    pub saved_last_used: Timestamp,
    /// When an unattended login was made. Cleared once a lease has been issued from it.
    #[serde(skip)]
    pub without_lease_since: Option<Timestamp>,
    /// When the last check of any of its leases started.
    #[serde(skip)]
    pub last_check_at: Timestamp,
    /// Batch checks are avoided until this time, because a recent one was costly or failed.
    #[serde(skip)]
    pub batch_costly_until: Timestamp,
}

/// Whether a login's times can be trusted after clock changes. See `login_issue_time.rs`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockState {
    /// Whether to ask the server when the login's token was issued.
    pub needs_issue_time: bool,
    /// The clock says that the login has ended, and no server has confirmed that.
    pub is_lapsed: bool,
    /// How far the login's times have been moved back since its issue time was last read.
    pub set_back: Duration,
    /// What the clock read before it was set back. The server is asked again when the clock reaches
    /// this time, because a correction forward cannot be distinguished from a suspend.
    pub set_back_from: Option<Timestamp>,
    /// There has been no restart, suspend or step forward since the issue time was last known.
    #[serde(skip)]
    pub is_uninterrupted: bool,
}

impl ClockState {
    fn is_settled(&self) -> bool {
        !self.needs_issue_time
            && !self.is_lapsed
            && self.set_back.is_zero()
            && self.set_back_from.is_none()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum LoginPhase {
    #[default]
    #[serde(rename = "absent")]
    NotLoggedIn,
    #[serde(rename = "held")]
    Active {
        login: Arc<Login>,
        #[serde(rename = "roll_at")]
        renew_at: Timestamp,
    },
    #[serde(rename = "ended")]
    Ended {
        reason: String,
        identity: String,
        trust: String,
        /// The login, if it has lapsed or the server refused it. A refused token works again if its
        /// user is reactivated, so a logout must still revoke it.
        #[serde(rename = "refused")]
        kept_login: Option<Arc<Login>>,
    },
    #[serde(rename = "rejected")]
    PasswordRejected(Error),
}

/// A login token that is still to be revoked at its server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingRevocation {
    #[serde(rename = "key")]
    pub login_key: Key,
    pub label: Label,
    #[serde(rename = "chain")]
    pub chain_id: String,
    pub login: Arc<Login>,
    #[serde(rename = "retirement")]
    pub reason: RevocationReason,
    pub backoff: Option<Backoff>,
}

impl PendingRevocation {
    pub fn is_logout(&self) -> bool {
        matches!(self.reason, RevocationReason::LoggedOut(_))
    }
}

pub fn has_expired(login: &Login, now: Timestamp) -> bool {
    login.expires_at.is_some_and(|expiry| expiry <= now)
}

pub fn new_chain_id(random: &mut fastrand::Rng) -> String {
    format!("{:012x}", random.u64(..1 << 48))
}

impl LoginEntry {
    pub fn new(now: Timestamp, label: &Label, random: &mut fastrand::Rng) -> Self {
        let (label, chain_id) = (label.without_scope(), new_chain_id(random));
        Self { label, chain_id, last_used: now, saved_last_used: now, ..Self::default() }
    }

    pub fn active(&self) -> Option<&Arc<Login>> {
        match &self.phase {
            LoginPhase::Active { login, .. } => Some(login),
            _ => None,
        }
    }

    /// Whether `login` is the active one. Times are not compared, as a clock change shifts them.
    pub fn is_current(&self, login: &Login) -> bool {
        self.active().is_some_and(|it| it.id == login.id && it.source_data == login.source_data)
    }

    /// The login that a logout or a new login must revoke.
    pub fn login_to_revoke(&self) -> Option<&Arc<Login>> {
        match &self.phase {
            LoginPhase::Ended { kept_login, .. } => kept_login.as_ref(),
            _ => self.active(),
        }
    }

    /// Prepares to revoke `login`, which is or was this entry's.
    pub fn revocation(
        &self,
        login_key: Key,
        login: Arc<Login>,
        reason: RevocationReason,
    ) -> PendingRevocation {
        let (label, chain_id) = (self.label.clone(), self.chain_id.clone());
        PendingRevocation { login_key, label, chain_id, login, reason, backoff: None }
    }

    pub fn activate(&mut self, now: Timestamp, login: Login, random: &mut fastrand::Rng) {
        let life = login.expires_at.map(|end| end.since(login.issued_at));
        let by_age = life.map(|life| login.issued_at + timing::renewal_age(life, random));
        let by_interval = login.renewal.and_then(|renewal| Some(now + renewal.interval?));
        let due = Timestamp::earliest(by_age, by_interval).unwrap_or(Timestamp(i64::MAX));
        let renew_at = due.max(now + TOLERANCE);
        self.phase = LoginPhase::Active { login: Arc::new(login), renew_at };
        (self.backoff, self.clock.is_lapsed, self.clock.set_back) = (None, false, Duration::ZERO);
    }

    /// Applies `change` to each time of the login itself.
    pub fn move_login_times(&mut self, change: impl Fn(Timestamp) -> Timestamp) {
        let (login, renew_at) = match &mut self.phase {
            LoginPhase::Active { login, renew_at } => (login, Some(renew_at)),
            LoginPhase::Ended { kept_login: Some(login), .. } => (login, None),
            _ => return,
        };
        let Login { issued_at, expires_at, renewal, .. } = Arc::make_mut(login);
        let until = renewal.as_mut().and_then(|renewal| renewal.until.as_mut());
        for time in [Some(issued_at), expires_at.as_mut(), until, renew_at].into_iter().flatten() {
            *time = change(*time);
        }
    }

    /// The active login, or the lapsed one.
    pub fn active_or_lapsed(&self) -> Option<&Arc<Login>> {
        if self.clock.is_lapsed { self.login_to_revoke() } else { self.active() }
    }

    /// Whether only a person could make the login again. That includes an unattended login that
    /// renews without limit, because the secret that it was made with may no longer work.
    pub fn is_irreplaceable(&self) -> bool {
        let renewal = self.active_or_lapsed().and_then(|login| login.renewal);
        !self.is_unattended || renewal.is_some_and(|it| !it.has_limit())
    }

    /// When to ask the server how old the login's token is.
    pub fn issue_time_due(&self, now: Timestamp) -> Option<Timestamp> {
        let login = self.active_or_lapsed().filter(|_| self.task.is_none())?;
        // A renewal gives the token new times and copies the limits, so correct the limits first if
        // the clock may have jumped.
        let has_limits = login.renewal.is_some_and(RollingLimits::has_limit);
        if !self.clock.needs_issue_time {
            let is_needed = !self.clock.is_uninterrupted && has_limits && self.is_irreplaceable();
            return self.renewal_due().filter(|_| is_needed);
        }
        let has_given_up = has_expired(login, now)
            && self.backoff.as_ref().is_some_and(|it| it.failures >= ISSUE_TIME_TRIES);
        let due = Backoff::postpone(self.backoff.as_ref(), self.throttled_until);
        (!has_given_up).then_some(due)
    }

    /// The identity and trust settings of the active or ended login.
    pub fn identity_and_trust(&self) -> Option<(&str, &str)> {
        match &self.phase {
            LoginPhase::Active { login, .. } => Some((&login.identity, &login.trust)),
            LoginPhase::Ended { identity, trust, .. } => Some((identity, trust)),
            LoginPhase::NotLoggedIn | LoginPhase::PasswordRejected(_) => None,
        }
    }

    /// When a new login will be needed, if there is no further use. `None` means never.
    pub fn ends_at(&self) -> Option<Timestamp> {
        let idle_limit = self.active()?.renewal.and_then(|renewal| renewal.idle_limit);
        Timestamp::earliest(self.time_limit(), idle_limit.map(|limit| self.last_used + limit))
    }

    /// When the login ends however much it is used.
    pub fn time_limit(&self) -> Option<Timestamp> {
        let login = self.active()?;
        login.renewal.map_or(login.expires_at, |renewal| renewal.until)
    }

    /// When to renew a rolling login, if a new token would last longer than the current one.
    pub fn renewal_due(&self) -> Option<Timestamp> {
        let LoginPhase::Active { login, renew_at } = &self.phase else { return None };
        let ends = self.ends_at().zip(login.expires_at);
        let would_last_longer = ends.is_none_or(|(end, expiry)| end > expiry + TOLERANCE);
        let due = Backoff::postpone(self.backoff.as_ref(), self.throttled_until.max(*renew_at));
        (login.renewal.is_some() && would_last_longer && self.task.is_none()).then_some(due)
    }

    /// When to warn that the login ends soon, if it is still in use then.
    pub fn warning_due(&self) -> Option<Timestamp> {
        let (login, end) = (self.active()?, self.time_limit()?);
        let due = end - WARNING_LEAD.min(end.since(login.issued_at) / 4);
        let is_in_use = due <= self.last_used + LOGIN_IDLE_AFTER;
        (!self.is_unattended && !self.warned && is_in_use).then_some(due)
    }

    /// Why the login must end now, if it must.
    pub fn end_reason(&self, now: Timestamp) -> Option<&'static str> {
        let has_passed = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        if has_passed(self.time_limit()) {
            Some(TIME_LIMIT_REACHED)
        } else if has_passed(self.ends_at()) {
            Some("it went unused for too long")
        } else {
            // A running renewal may still replace the expired token.
            let is_lost = has_passed(self.active()?.expires_at) && self.task.is_none();
            is_lost.then_some("its token expired before it could be renewed")
        }
    }

    /// When the entry can be removed. An interactive login's entry stays, to say why it ended.
    pub fn removable_at(&self) -> Option<Timestamp> {
        match &self.phase {
            _ if !self.is_unattended || self.clock.is_lapsed => None,
            LoginPhase::PasswordRejected(_) => Some(self.last_used + REJECTION_RETENTION),
            LoginPhase::Active { login, .. } if login.renewal.is_some() => None,
            _ => Some(self.last_used + LOGIN_IDLE_AFTER),
        }
    }
}
