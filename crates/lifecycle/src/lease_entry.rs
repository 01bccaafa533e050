//! The state of one lease key. The serialised names are part of the store's format.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Error, IssuedIn, Key, Label, Lease, LeaseSpec, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::task::TaskId;
use crate::timing::{
    self, BACKGROUND_START_TIMEOUT, BACKGROUND_TRIES, IN_USE_WINDOW, MAX_PRINTED_TTL,
    MIN_EXPORT_LIFE, SHORT_PRINTED_TTL, TOKEN_FILE_OVERLAP, TOLERANCE,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeaseEntry {
    pub label: Arc<Label>,
    #[serde(rename = "login")]
    pub login_key: Option<Key>,
    pub token: Option<CachedLease>,
    pub last_used: Timestamp,
    pub backoff: Option<Backoff>,
    /// The end of the server's `Retry-After`, for a lease that has no login.
    #[serde(default, rename = "quiet_until")]
    pub throttled_until: Timestamp,
    /// The id of the export that alone is served this lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owning_export: Option<String>,
    #[serde(skip)]
    pub unsaved_state: UnsavedState,
}

/// What a restart forgets. A restored lease is not renewed or checked until a caller asks for it.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub struct UnsavedState {
    /// `None` until a caller has asked for the lease.
    pub issued_in: Option<IssuedIn>,
    pub can_check: bool,
    pub can_check_batch: bool,
    /// The latest caller was an export.
    pub is_exported: bool,
    /// The outage that made the last check fail. It is kept only for an export.
    pub check_failure: Option<Box<Error>>,
    /// The pid of the last client that called twice, and until when it counts as still running.
    pub running_client: Option<(u32, Timestamp)>,
    /// The running task that issues a token, and when it started.
    pub issuing: Option<(TaskId, Timestamp)>,
    /// The running task that checks the token, and until when callers wait for it.
    pub checking: Option<(TaskId, Timestamp)>,
    /// Only a token that has been served is renewed ahead of its expiry.
    pub was_served: bool,
    /// The token was revoked and has no replacement yet.
    pub was_revoked: bool,
    /// The token was made from an earlier login, whose end may have capped the token's lifetime.
    pub predates_login: bool,
    /// One caller was told to start a background renewal, so no other is told before this time.
    pub renewal_reserved_until: Timestamp,
}

/// A lease, with the times at which to act on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedLease {
    pub lease: Arc<Lease>,
    pub received_at: Timestamp,
    pub renew_at: Timestamp,
    /// After this, less than a quarter of the token's life is left.
    pub fresh_until: Timestamp,
    /// The latest expiry that may be printed, a little before the real one.
    #[serde(rename = "promised_until")]
    pub serve_until: Timestamp,
    /// When the last check started, or else when the token was received.
    pub checked_at: Timestamp,
    /// The parent processes of the last few callers that were served the token.
    #[serde(rename = "parents")]
    pub parent_pids: Vec<u32>,
}

impl CachedLease {
    pub fn new(now: Timestamp, lease: Lease, random: &mut fastrand::Rng) -> Self {
        // Sources report an expiry up to a second early, so add that second to get the real life.
        let life = lease.expires_at.since(lease.issued_at) + Duration::from_secs(1);
        let serve_until = (lease.expires_at - timing::expiry_margin(life)).floor_to_second();
        let fresh_until = serve_until - life / 4;
        let renew_at = lease.issued_at + timing::renewal_age(life, random);
        Self {
            received_at: now,
            renew_at: renew_at.min(fresh_until - life / 20).max(now + Duration::from_secs(1)),
            fresh_until,
            serve_until,
            checked_at: now,
            parent_pids: Vec::new(),
            lease: Arc::new(lease),
        }
    }

    /// The part of the token's life in which an export must replace it. `None` if that is too short.
    pub fn export_window(&self) -> Option<Duration> {
        let life = self.lease.expires_at.since(self.lease.issued_at);
        life.checked_sub(TOKEN_FILE_OVERLAP).filter(|_| life >= MIN_EXPORT_LIFE)
    }

    /// Moves the renewal to 60% of the export window. The export's first call after that time waits
    /// for the new token, or for a wrapped plugin runs that plugin itself.
    pub fn schedule_for_export(&mut self) {
        if let Some(window) = self.export_window() {
            self.renew_at = self.renew_at.min(self.lease.issued_at + window * 3 / 5);
        }
        self.fresh_until = self.fresh_until.min(self.renew_at);
    }

    pub fn lasts(&self, now: Timestamp, min_ttl: Duration) -> bool {
        now < self.serve_until && now + min_ttl <= self.serve_until
    }

    pub fn printed_expiry(&self, now: Timestamp, spec: &LeaseSpec) -> Timestamp {
        let limit = if spec.short_printed_expiry { SHORT_PRINTED_TTL } else { MAX_PRINTED_TTL };
        let needed_until = now + spec.min_ttl + Duration::from_secs(2);
        (now + limit).max(needed_until).floor_to_second().min(self.serve_until)
    }

    pub fn remember_parent_pid(&mut self, pid: u32) {
        if !self.parent_pids.contains(&pid) {
            self.parent_pids.truncate(7);
            self.parent_pids.insert(0, pid);
        }
    }

    /// Whether a new token could expire later than this one, which the login's end may prevent.
    pub fn is_worth_renewing(&self, login_ends_at: Option<Timestamp>) -> bool {
        login_ends_at.is_none_or(|end| end > self.lease.expires_at + TOLERANCE)
    }
}

impl LeaseEntry {
    pub fn new(now: Timestamp, spec: &LeaseSpec) -> Self {
        let label = Arc::new(spec.label.clone());
        let (login_key, owning_export) = (spec.login_key(), spec.owning_export().cloned());
        Self { label, login_key, owning_export, last_used: now, ..Self::default() }
    }

    /// When the daemon should issue the next token. `None` if no renewal should be scheduled.
    pub fn renewal_due(
        &self,
        not_before: Timestamp,
        login_ends_at: Option<Timestamp>,
    ) -> Option<Timestamp> {
        if self.unsaved_state.issued_in != Some(IssuedIn::Daemon)
            || self.unsaved_state.issuing.is_some()
        {
            return None;
        }
        let not_before = Backoff::postpone(self.backoff.as_ref(), not_before);
        match &self.token {
            Some(token)
                if self.unsaved_state.was_served && token.is_worth_renewing(login_ends_at) =>
            {
                Some(token.renew_at.max(not_before)).filter(|due| *due < token.serve_until)
            }
            None if self.unsaved_state.was_revoked => {
                Some(not_before).filter(|due| self.is_in_use(*due))
            }
            _ => None,
        }
    }

    /// Whether the caller being served should start a background process to run the wrapped plugin.
    /// The process is started before the renewal is due and waits for it, because the next call
    /// may come too late.
    pub fn claim_background_renewal(&mut self, now: Timestamp) -> bool {
        let (Some(token), backoff) = (&self.token, self.backoff.as_ref()) else { return false };
        let due = Backoff::postpone(backoff, token.renew_at);
        let should_start = now >= due - token.renew_at.since(token.received_at) / 3
            && now >= self.unsaved_state.renewal_reserved_until
            && self.unsaved_state.issuing.is_none()
            && backoff.is_none_or(|it| it.error.is_transient() && it.failures < BACKGROUND_TRIES);
        if should_start {
            self.unsaved_state.renewal_reserved_until = due.max(now) + BACKGROUND_START_TIMEOUT;
        }
        should_start
    }

    pub fn replace_token(&mut self, token: CachedLease) {
        let UnsavedState { issued_in, can_check, can_check_batch, running_client, .. } =
            self.unsaved_state;
        self.unsaved_state = UnsavedState {
            issued_in,
            can_check,
            can_check_batch,
            running_client,
            ..UnsavedState::default()
        };
        (self.token, self.backoff) = (Some(token), None);
    }

    pub fn can_start_check(&self) -> bool {
        self.unsaved_state.can_check && self.unsaved_state.checking.is_none()
    }

    pub fn is_in_use(&self, at: Timestamp) -> bool {
        at <= self.last_used + IN_USE_WINDOW
    }

    pub fn has_running_client(&self, at: Timestamp) -> bool {
        self.unsaved_state.running_client.is_some_and(|(_, until)| at <= until)
    }

    /// When to remove the token. With no token, when to remove the entry.
    pub fn removable_at(&self) -> Timestamp {
        let unused_at = (self.last_used + IN_USE_WINDOW).max(self.throttled_until);
        match &self.token {
            Some(token) => token.serve_until,
            None => Backoff::postpone(self.backoff.as_ref(), unused_at),
        }
    }
}
