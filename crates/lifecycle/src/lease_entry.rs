//! The state of one lease key. The serialised names are part of the store's format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Error, IssuedIn, Key, Label, Lease, LeaseSpec, Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::clock::shift_every_field;
use crate::effects::Tasks;
use crate::login_entry::LoginEntry;
use crate::repeated_calls::RepeatedCalls;
use crate::task::{Task, TaskId, TaskKind};
use crate::timing::{
    self, BACKGROUND_START_TIMEOUT, BACKGROUND_TRIES, CERTIFICATE_FILE_OVERLAP, CHECK_STALE_AFTER,
    CHECK_WAIT, IN_USE_WINDOW, MAX_PRINTED_TTL, MIN_EXPORT_WINDOW, SHORT_PRINTED_TTL,
    TOKEN_FILE_OVERLAP, TOLERANCE,
};

/// A snapshot shares the entries, so a save copies only those that change while it runs.
pub type LeaseEntries = BTreeMap<Key, Arc<LeaseEntry>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeaseEntry {
    pub label: Label,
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
    pub is_memory_only: bool,
    /// The latest caller was an export.
    pub is_exported: bool,
    /// The outage that made the last check fail. It is kept only for an export.
    pub check_failure: Option<Box<Error>>,
    pub running_client: Option<RunningClient>,
    pub repeated_calls: RepeatedCalls,
    pub issuing: Option<RunningIssue>,
    pub checking: Option<RunningCheck>,
    /// Only a token that has been served is renewed ahead of its expiry.
    pub was_served: bool,
    /// The token was revoked and has no replacement yet.
    pub was_revoked: bool,
    /// The token was made from an earlier login, whose end may have capped the token's lifetime.
    pub predates_login: bool,
    /// One caller was told to start a background renewal, so no other is told before this time.
    pub renewal_reserved_until: Timestamp,
}

/// The last client that called twice. Such a client keeps running, as k9s does.
#[derive(Clone, Copy, Debug)]
pub struct RunningClient {
    pub pid: u32,
    /// Without another call, the client counts as gone after this.
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub struct RunningIssue {
    pub task: TaskId,
    pub started_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub struct RunningCheck {
    pub task: TaskId,
    pub callers_wait_until: Timestamp,
}

/// A lease, with the times at which to act on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedLease {
    pub lease: Arc<Lease>,
    pub received_at: Timestamp,
    pub renew_at: Timestamp,
    /// After this, less than a quarter of the token's life is left.
    pub fresh_until: Timestamp,
    #[serde(rename = "promised_until")]
    serve_until: Timestamp,
    /// When the last check started, or else when the token was received.
    pub checked_at: Timestamp,
    /// The parent processes of the last few callers that were served the token.
    #[serde(rename = "parents")]
    pub parent_pids: Vec<u32>,
}

shift_every_field! {
    LeaseEntry: label, login_key, token, last_used, backoff, throttled_until, owning_export,
    unsaved_state
}
shift_every_field! {
    UnsavedState: issued_in, can_check, can_check_batch, is_exported, check_failure, running_client,
    issuing, checking, was_served, was_revoked, predates_login, renewal_reserved_until,
    repeated_calls, is_memory_only
}
shift_every_field! { RunningClient: pid, until }
shift_every_field! { RunningIssue: task, started_at }
shift_every_field! { RunningCheck: task, callers_wait_until }
shift_every_field! {
    CachedLease: lease, received_at, renew_at, fresh_until, serve_until, checked_at, parent_pids
}

impl CachedLease {
    fn new(now: Timestamp, lease: Lease, random: &mut fastrand::Rng) -> Self {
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

    /// The latest expiry that may be printed: a whole second, a little before the real expiry.
    pub fn serve_until(&self) -> Timestamp {
        self.serve_until.floor_to_second()
    }

    /// The part of the token's life in which an export must replace it. `None` if that is too short.
    pub fn export_window(&self) -> Option<Duration> {
        let life = self.lease.expires_at.since(self.lease.issued_at);
        let is_certificate = self.lease.credential.client_certificate_data.is_some();
        let overlap = if is_certificate { CERTIFICATE_FILE_OVERLAP } else { TOKEN_FILE_OVERLAP };
        life.checked_sub(overlap).filter(|window| *window >= MIN_EXPORT_WINDOW)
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
        now < self.serve_until() && now + min_ttl <= self.serve_until()
    }

    pub fn printed_expiry(&self, now: Timestamp, spec: &LeaseSpec) -> Timestamp {
        let limit = if spec.short_printed_expiry { SHORT_PRINTED_TTL } else { MAX_PRINTED_TTL };
        let needed_until = now + spec.min_ttl + Duration::from_secs(2);
        (now + limit).max(needed_until).floor_to_second().min(self.serve_until())
    }

    pub fn remember_parent_pid(&mut self, pid: u32) {
        if !self.parent_pids.contains(&pid) {
            self.parent_pids.truncate(7);
            self.parent_pids.insert(0, pid);
        }
    }

    /// Whether a new token could expire later than this one, which the login's end may prevent.
    pub fn is_worth_renewing(&self, login: Option<&LoginEntry>) -> bool {
        let login_ends_at = login.and_then(LoginEntry::ends_at);
        login_ends_at.is_none_or(|end| end > self.lease.expires_at + TOLERANCE)
    }
}

/// Several methods take `login`: the entry of the lease's login, if the lease needs one.
impl LeaseEntry {
    pub fn new(now: Timestamp, spec: &LeaseSpec) -> Self {
        Self {
            label: spec.label.clone(),
            login_key: spec.login_key(),
            owning_export: spec.owning_export().cloned(),
            last_used: now,
            ..Self::default()
        }
    }

    /// Whether the token is the secret that its caller supplied, which is never stored.
    pub fn is_supplied_secret(&self, login: Option<&LoginEntry>) -> bool {
        // A job's API key is served as it is only if the server says that the key has a scope.
        let job_login = login.filter(|entry| entry.is_unattended).and_then(LoginEntry::active);
        let job_lease = job_login.zip(self.token.as_ref());
        self.unsaved_state.is_memory_only
            || job_lease.is_some_and(|(login, token)| login.id == token.lease.id)
    }

    /// The end of the `Retry-After` that applies to this lease.
    pub fn throttled_until(&self, login: Option<&LoginEntry>) -> Timestamp {
        login.map_or(self.throttled_until, |login| login.throttled_until)
    }

    /// When the daemon should issue the next token. `None` if no renewal should be scheduled.
    pub fn renewal_due(&self, login: Option<&LoginEntry>) -> Option<Timestamp> {
        let state = &self.unsaved_state;
        if state.issued_in != Some(IssuedIn::Daemon) || state.issuing.is_some() {
            return None;
        }
        let not_before = Backoff::postpone(self.backoff.as_ref(), self.throttled_until(login));
        let Some(token) = &self.token else {
            // A revoked token is replaced while the lease is in use. An expired token is not.
            return (state.was_revoked && self.is_in_use(not_before)).then_some(not_before);
        };
        let due = token.renew_at.max(not_before);
        let is_needed = state.was_served && token.is_worth_renewing(login);
        (is_needed && due < token.serve_until()).then_some(due)
    }

    /// Whether the caller being served should start a background process to run the wrapped plugin.
    /// The process is started before the renewal is due and waits for it, because the next call
    /// may come too late.
    pub fn claim_background_renewal(&mut self, now: Timestamp) -> bool {
        let Some(token) = &self.token else { return false };
        let due = Backoff::postpone(self.backoff.as_ref(), token.renew_at);
        let lead = token.renew_at.since(token.received_at) / 3;
        let needs_person = self.backoff.as_ref().is_some_and(|backoff| {
            !backoff.error.is_transient() || backoff.failures >= BACKGROUND_TRIES
        });
        let state = &mut self.unsaved_state;
        let is_taken = now < state.renewal_reserved_until || state.issuing.is_some();
        if now < due - lead || is_taken || needs_person {
            return false;
        }
        state.renewal_reserved_until = due.max(now) + BACKGROUND_START_TIMEOUT;
        true
    }

    /// Starts the task that issues the next token of this lease, whose key is `key`.
    pub fn start_issue(
        &mut self,
        now: Timestamp,
        key: Key,
        login: Option<&LoginEntry>,
        tasks: &mut Tasks,
    ) -> TaskId {
        let id = tasks.next_id();
        let old_lease_until = self.token.as_ref().map(CachedLease::serve_until);
        let mut task = self.new_task(id, key, TaskKind::Issue { old_lease_until }, login);
        task.runs_in_caller = self.unsaved_state.issued_in == Some(IssuedIn::Caller);
        tasks.start(now, task, self.throttled_until(login));
        self.unsaved_state.issuing = Some(RunningIssue { task: id, started_at: now });
        id
    }

    pub fn new_task(
        &self,
        id: TaskId,
        key: Key,
        kind: TaskKind,
        login: Option<&LoginEntry>,
    ) -> Task {
        Task {
            id,
            key,
            login_key: self.login_key,
            label: self.label.clone(),
            kind,
            runs_in_caller: false,
            login: login.and_then(LoginEntry::active).cloned(),
            chain_id: login.map(|login| login.chain_id.clone()).unwrap_or_default(),
            login_ends_at: login.and_then(LoginEntry::ends_at),
        }
    }

    /// Makes `lease` the token that is served. The old token is left to expire, because a client
    /// may still hold it.
    pub fn replace_token(
        &mut self,
        now: Timestamp,
        mut lease: Lease,
        random: &mut fastrand::Rng,
    ) -> Result<()> {
        // A source that caches may return the same token again. Counting that token's life from now
        // keeps the next renewal from being due at once.
        if self.expires_at().is_some_and(|old_expiry| lease.expires_at <= old_expiry + TOLERANCE) {
            lease.issued_at = now;
        }
        let token = CachedLease::new(now, lease, random);
        if token.serve_until() <= now {
            let error = Error::transient("the new credential has already expired");
            return Err(error.hint("check this machine's clock"));
        }
        let state = &mut self.unsaved_state;
        state.checking = None;
        state.check_failure = None;
        state.was_served = false;
        state.was_revoked = false;
        state.predates_login = false;
        state.renewal_reserved_until = Timestamp::default();
        self.token = Some(token);
        self.backoff = None;
        Ok(())
    }

    /// Keeps the old token, and postpones the next attempt to replace it.
    pub fn record_issue_failure(
        &mut self,
        now: Timestamp,
        error: Error,
        random: &mut fastrand::Rng,
    ) {
        let old_expiry = self.expires_at();
        Backoff::record(&mut self.backoff, now, error, old_expiry, random);
        self.unsaved_state.renewal_reserved_until = Timestamp::default();
    }

    /// If the lease is in use, [`Self::renewal_due`] is then due at once.
    pub fn drop_revoked_token(&mut self) {
        self.token = None;
        self.unsaved_state.was_revoked = true;
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.token.as_ref().map(|token| token.lease.expires_at)
    }

    pub fn can_start_check(&self) -> bool {
        self.unsaved_state.can_check && self.unsaved_state.checking.is_none()
    }

    pub fn note_check_started(&mut self, now: Timestamp, task: TaskId) {
        let Some(token) = &mut self.token else { return };
        let is_stale = now > token.checked_at + CHECK_STALE_AFTER;
        let callers_wait_until = if is_stale { now + CHECK_WAIT } else { now };
        self.unsaved_state.checking = Some(RunningCheck { task, callers_wait_until });
        token.checked_at = now;
    }

    pub fn is_in_use(&self, at: Timestamp) -> bool {
        at <= self.last_used + IN_USE_WINDOW
    }

    pub fn has_running_client(&self, at: Timestamp) -> bool {
        self.unsaved_state.running_client.is_some_and(|client| at <= client.until)
    }

    /// When to remove the token. With no token, when to remove the entry.
    pub fn removable_at(&self) -> Timestamp {
        let unused_at = (self.last_used + IN_USE_WINDOW).max(self.throttled_until);
        match &self.token {
            Some(token) => token.serve_until(),
            None => Backoff::postpone(self.backoff.as_ref(), unused_at),
        }
    }
}
