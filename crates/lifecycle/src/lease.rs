//! The state of one lease key.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Key, Label, Lease, Moment};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::timing::{self, ACTIVE, CHECK_EVERY, HORIZON};
use crate::{JobId, Worker};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseEntry {
    pub label: Arc<Label>,
    pub login: Option<Key>,
    pub token: Option<Token>,
    pub last_used: Moment,
    pub backoff: Option<Backoff>,
    /// The server asked that nothing be sent for this lease before this.
    #[serde(default)]
    pub quiet_until: Moment,
    #[serde(skip)]
    pub live: Live,
}

/// What a restart forgets. A restored lease therefore rests until it is asked for.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub struct Live {
    /// Who renews it; `None` until a caller has said.
    pub worker: Option<Worker>,
    pub checkable: bool,
    pub issuing: Option<(JobId, Moment)>,
    pub checking: Option<(JobId, Moment)>,
    /// Only a token that somebody took is renewed ahead.
    pub handed_out: bool,
    /// Its token was revoked and has no replacement yet.
    pub bereft: bool,
    /// Its token was made under an earlier login, whose end may have cut it short.
    pub predates_login: bool,
    /// No other caller is asked to start a background renewal before this.
    pub child_expected_until: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub lease: Arc<Lease>,
    pub received_at: Moment,
    pub renew_at: Moment,
    /// After this, less than a quarter of its life is left.
    pub fresh_until: Moment,
    /// The latest expiry that may be printed.
    pub promised_until: Moment,
    /// When a check last began, or the token arrived.
    pub checked_at: Moment,
    /// The last few processes that it was handed to.
    pub parents: Vec<u32>,
}

impl Token {
    pub fn new(now: Moment, lease: Lease, random: &mut fastrand::Rng) -> Self {
        // Expiries are up to a second early, and the quarter is of the real life.
        let life = lease.expires_at.since(lease.issued_at) + Duration::from_secs(1);
        let promised_until = (lease.expires_at - timing::margin(life)).whole_second();
        let fresh_until = promised_until - life / 4;
        let renew_at = lease.issued_at + timing::renewal_age(life, random);
        Self {
            received_at: now,
            renew_at: renew_at.min(fresh_until - life / 20).max(now + Duration::from_secs(1)),
            fresh_until,
            promised_until,
            checked_at: now,
            parents: Vec::new(),
            lease: Arc::new(lease),
        }
    }

    pub fn lasts(&self, now: Moment, needed: Duration) -> bool {
        now < self.promised_until && now + needed <= self.promised_until
    }

    /// The expiry to print.
    pub fn printed_expiry(&self, now: Moment, needed: Duration) -> Moment {
        let needed_until = (now + needed + Duration::from_secs(2)).whole_second();
        (now + HORIZON).whole_second().max(needed_until).min(self.promised_until)
    }

    pub fn remember_parent(&mut self, parent: u32) {
        if !self.parents.contains(&parent) {
            self.parents.truncate(7);
            self.parents.insert(0, parent);
        }
    }
}

impl LeaseEntry {
    pub fn new(now: Moment, label: Label, login: Option<Key>) -> Self {
        Self {
            label: Arc::new(label),
            login,
            token: None,
            last_used: now,
            backoff: None,
            quiet_until: Moment::default(),
            live: Live::default(),
        }
    }

    /// When the daemon should make a successor, if one would be of use.
    pub fn renewal_due(&self, not_before: Moment, login_end: Option<Moment>) -> Option<Moment> {
        if self.live.worker != Some(Worker::Daemon) || self.live.issuing.is_some() {
            return None;
        }
        let not_before = not_before.max(Backoff::retry_at(self.backoff.as_ref()));
        match &self.token {
            Some(token) if self.live.handed_out && self.successor_ends_later(login_end) => {
                Some(token.renew_at.max(not_before)).filter(|due| *due < token.promised_until)
            }
            None if self.live.bereft => Some(not_before).filter(|due| self.is_active(*due)),
            _ => None,
        }
    }

    pub fn check_due(&self, not_before: Moment) -> Option<Moment> {
        let token = self.token.as_ref().filter(|_| self.can_check())?;
        Some((token.checked_at + CHECK_EVERY).max(not_before)).filter(|due| self.is_active(*due))
    }

    pub fn can_check(&self) -> bool {
        self.live.checkable && self.live.checking.is_none()
    }

    pub fn successor_ends_later(&self, login_end: Option<Moment>) -> bool {
        let (Some(token), Some(end)) = (&self.token, login_end) else { return true };
        end > token.lease.expires_at + timing::SLACK
    }

    pub fn is_active(&self, at: Moment) -> bool {
        at <= self.last_used + ACTIVE
    }

    /// When its token, or else the entry itself, is of no more use.
    pub fn lapses_at(&self) -> Moment {
        match &self.token {
            Some(token) => token.promised_until,
            None => (self.last_used + ACTIVE)
                .max(Backoff::retry_at(self.backoff.as_ref()))
                .max(self.quiet_until),
        }
    }
}
