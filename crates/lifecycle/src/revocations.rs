//! The stored queue of tokens to revoke. Every token that must go joins it, by id.
//!
//! 1. [`Revocations::add`] takes the tokens of a logout, a replaced or ended login, or an ended
//!    export, and those that a source has discarded.
//! 2. [`Revocations::start_due`] starts a task for the entry, once no older task of its login runs.
//! 3. [`Revocations::complete`] removes the entry if the server has said that every token is gone.
//!    After any failure the entry keeps the tokens that are left, and step 2 repeats.
//!
//! An entry also leaves when its tokens have expired ([`PendingRevocation::is_obsolete`]), when
//! `logout --force` cancels it, when a logout's entry takes over its tokens, and when the user logs
//! in again with the token that it would revoke.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{
    Error, ErrorKind, Key, Label, Login, Result, RevocationAttempt, RevocationReason, Timestamp,
    TokenToRevoke,
};
use serde::{Deserialize, Serialize};

use crate::backoff::{Backoff, Delays, retry_after};
use crate::clock::shift_every_field;
use crate::effects::{Effects, SaveUrgency, Tasks};
use crate::login_entry::LoginEntry;
use crate::task::{Task, TaskId, TaskKind, TaskOutput};
use crate::timers::is_due;

/// After this many refusals in a row (about an hour), or failures since its tokens expired, an entry
/// no longer keeps the daemon running. It is tried again whenever the daemon is awake anyway.
const FAILURES_TO_WAKE_FOR: u32 = 8;
/// A longer time between two attempts means a suspend, a restart or a clock step.
const LONGEST_RETRY_GAP: Duration = Duration::from_hours(1);
/// Removes an entry whose server is gone for good. It takes at least a day of attempts.
const MAX_FAILURES_AFTER_EXPIRY: u32 = 300;

#[derive(Default)]
pub struct Revocations {
    /// Every attempt at a revocation runs as a task with the revocation's id.
    pending: BTreeMap<TaskId, PendingRevocation>,
    random: fastrand::Rng,
}

/// Tokens of one login that are still to be revoked at their server. Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredRevocation")]
pub struct PendingRevocation {
    #[serde(rename = "key")]
    pub login_key: Key,
    pub label: Label,
    #[serde(rename = "chain")]
    pub chain_id: String,
    /// Names the server, and authenticates. It is revoked only if `tokens` has its id.
    pub login: Arc<Login>,
    #[serde(rename = "retirement")]
    pub reason: RevocationReason,
    pub tokens: Vec<TokenToRevoke>,
    pub backoff: Option<Backoff>,
    /// The keys of an ended export's leases. A running task may yet issue a token for one.
    #[serde(skip)]
    pub lease_keys: BTreeSet<Key>,
    /// When the daemon must wake up for the next attempt. `None` while the entry waits for a task.
    #[serde(skip)]
    wake_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct StoredRevocation {
    key: Key,
    label: Label,
    chain: String,
    login: Arc<Login>,
    retirement: StoredReason,
    /// Version 0.1.0 stored none: each of its entries revoked the login's own token.
    tokens: Option<Vec<TokenToRevoke>>,
    backoff: Option<Backoff>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredReason {
    /// How version 0.1.0 stored a logout, with the ids of its leases.
    WithLeases {
        logged_out: Vec<String>,
    },
    Current(RevocationReason),
}

shift_every_field! { Revocations: pending, random }
shift_every_field! {
    PendingRevocation: login_key, label, chain_id, login, reason, tokens, backoff, lease_keys,
    wake_at
}

impl Revocations {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { random, ..Self::default() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &PendingRevocation)> {
        self.pending.iter().map(|(id, pending)| (*id, pending))
    }

    pub fn contains(&self, id: TaskId) -> bool {
        self.pending.contains_key(&id)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.pending.values().filter_map(|pending| pending.wake_at).min()
    }

    pub fn add(&mut self, pending: PendingRevocation, effects: &mut Effects) -> TaskId {
        effects.save(SaveUrgency::Now);
        self.insert(pending, &mut effects.tasks)
    }

    /// Like [`Self::add`], for what a source has discarded or lost.
    pub fn add_or_merge(&mut self, new: PendingRevocation, effects: &mut Effects) -> TaskId {
        // In an outage every request loses its reply. One search of the server finds them all.
        if let RevocationReason::RepliesLost(new_marks) = &new.reason {
            for (id, pending) in &mut self.pending {
                if pending.login.id == new.login.id
                    && !effects.tasks.running().any(|task| task.id == *id)
                    && let RevocationReason::RepliesLost(marks) = &mut pending.reason
                {
                    marks.extend_from_slice(new_marks);
                    effects.save(SaveUrgency::Now);
                    return *id;
                }
            }
        }
        self.add(new, effects)
    }

    /// Removes a login's entries that need it to authenticate, and returns their tokens.
    pub fn take_dependent(&mut self, login_key: Key) -> Vec<TokenToRevoke> {
        let is_dependent = |pending: &PendingRevocation| {
            pending.login_key == login_key
                && !pending.reason.ends_login()
                && !pending.tokens.iter().any(|token| token.id == pending.login.id)
        };
        let dependent = self.pending.extract_if(.., |_, pending| is_dependent(pending));
        dependent.flat_map(|(_, pending)| pending.tokens).collect()
    }

    /// Adds a revocation that is already in the store.
    pub fn insert(&mut self, pending: PendingRevocation, tasks: &mut Tasks) -> TaskId {
        let id = tasks.next_id();
        self.pending.insert(id, pending);
        id
    }

    pub fn cancel(&mut self, filter: impl Fn(&PendingRevocation) -> bool, effects: &mut Effects) {
        self.pending.retain(|_, pending| !filter(pending));
        effects.save(SaveUrgency::Now);
    }

    /// Ends the backoff of the matching revocations.
    pub fn retry_now(&mut self, filter: impl Fn(&PendingRevocation) -> bool) {
        for pending in self.pending.values_mut().filter(|pending| filter(pending)) {
            pending.backoff = None;
        }
    }

    /// Revokes `login`, which `task` returned too late: the login that the task started with has
    /// since ended or been replaced. `entry` is what the task's login key has now.
    pub fn add_late_login(
        &mut self,
        task: &Task,
        login: Login,
        entry: Option<&LoginEntry>,
        effects: &mut Effects,
    ) {
        let login_key = task.login_key.unwrap_or(task.key);
        let login = Arc::new(login);
        // A refresh keeps the login's id but spends its refresh token, so a revocation that was
        // added meanwhile needs the new refresh token.
        let mut is_pending = false;
        for pending in self.pending.values_mut() {
            if pending.login_key == login_key && pending.login.id == login.id {
                pending.login = login.clone();
                is_pending = true;
                effects.save(SaveUrgency::Now);
            }
        }
        if is_pending || entry.and_then(LoginEntry::held).is_some_and(|held| held.id == login.id) {
            return;
        }
        let reason = RevocationReason::Superseded;
        let pending = PendingRevocation::new(login_key, &task.label, &task.chain_id, login, reason);
        self.add(pending, effects);
    }

    /// If the user logged out, or the export ended, while `task` was issuing `token`, adds the token
    /// to that entry. Returns whether it did.
    pub fn add_late_lease(&mut self, task: &Task, token: TokenToRevoke) -> bool {
        let is_waiting = |pending: &&mut PendingRevocation| {
            pending.is_logout() && pending.chain_id == task.chain_id
                || pending.lease_keys.contains(&task.key)
        };
        let mut newer = self.pending.range_mut(task.id..).map(|(_, pending)| pending);
        let Some(pending) = newer.find(is_waiting) else { return false };
        pending.tokens.push(token);
        true
    }

    /// Starts the revocations that are due. Call this after every change to the queue, and after
    /// every task.
    pub fn start_due(
        &mut self,
        now: Timestamp,
        logins: &BTreeMap<Key, LoginEntry>,
        tasks: &mut Tasks,
    ) {
        let pauses = self.retry_after_by_login();
        for (id, pending) in &mut self.pending {
            let key = pending.login_key;
            let login = logins.get(&key);
            let of_login = login.map(|login| login.throttled_until);
            let throttled_until = of_login.max(pauses.get(&key).copied()).unwrap_or_default();
            let due = Backoff::postpone(pending.backoff.as_ref(), throttled_until);
            pending.wake_at = (now < due && pending.is_worth_waking_for()).then_some(due);
            // Wait for a running attempt, and for older tasks that may be using the token.
            let must_wait = |task: &Task| task.id <= *id && task.login_key == Some(key);
            if now >= due && !tasks.running().any(must_wait) {
                tasks.start(now, pending.task(*id, login), throttled_until);
            }
        }
    }

    /// The end of the `Retry-After` that any entry of a login has got. The login may be gone.
    fn retry_after_by_login(&self) -> BTreeMap<Key, Timestamp> {
        let mut pauses = BTreeMap::<_, Timestamp>::new();
        for pending in self.pending.values() {
            let Some(last) = &pending.backoff else { continue };
            let until = pauses.entry(pending.login_key).or_default();
            *until = retry_after(last.failed_at, &last.error).max(*until);
        }
        pauses
    }

    pub fn complete(
        &mut self,
        now: Timestamp,
        id: TaskId,
        result: Result<TaskOutput>,
        effects: &mut Effects,
    ) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        let error = match result {
            Ok(TaskOutput::NotRevoked(tokens, error)) => {
                pending.tokens = tokens;
                Some(error)
            }
            Err(error) => Some(error),
            Ok(_) => None,
        };
        match error {
            Some(error) if !pending.is_obsolete(now, &error) => {
                pending.back_off(now, error, &mut self.random);
                effects.save(SaveUrgency::Soon);
            }
            Some(_) | None => {
                self.pending.remove(&id);
                effects.save(SaveUrgency::Now);
            }
        }
    }
}

impl PendingRevocation {
    /// An entry with the login's own token if `reason` ends the login, and otherwise with none.
    pub fn new(
        login_key: Key,
        label: &Label,
        chain_id: &str,
        login: Arc<Login>,
        reason: RevocationReason,
    ) -> Self {
        let own_token = reason.ends_login().then(|| TokenToRevoke::of_login(&login));
        Self {
            login_key,
            label: label.without_scope(),
            chain_id: chain_id.to_owned(),
            login,
            reason,
            tokens: own_token.into_iter().collect(),
            backoff: None,
            lease_keys: BTreeSet::new(),
            wake_at: None,
        }
    }

    /// Like [`Self::new`], for the login that `entry` holds.
    pub fn of_entry(key: Key, entry: &LoginEntry, reason: RevocationReason) -> Option<Self> {
        Some(Self::new(key, &entry.label, &entry.chain_id, entry.held()?.clone(), reason))
    }

    pub fn is_logout(&self) -> bool {
        self.reason == RevocationReason::LoggedOut
    }

    /// Whether `status` and `logout` list the entry although its account has a login. A first token
    /// that could not be deleted may last far longer than its login, and no search finds it.
    pub fn is_always_listed(&self) -> bool {
        let has_first_token = self.login.replacement.is_some() && self.reason.ends_login();
        self.is_logout() || has_first_token && self.backoff.is_some()
    }

    /// Whether to give up after an attempt has failed with `error`. An expiry by the local clock is
    /// not enough: the clock may have been set forward, which also makes TLS fail.
    fn is_obsolete(&self, now: Timestamp, error: &Error) -> bool {
        if !self.has_expired(now) || retry_after(now, error) > now {
            return false;
        }
        if error.kind == ErrorKind::LoginEnded {
            return true;
        }
        match &self.backoff {
            None => false,
            Some(last) if self.has_expired(last.failed_at) => {
                last.failures >= MAX_FAILURES_AFTER_EXPIRY
            }
            Some(last) => now.since(last.failed_at) <= LONGEST_RETRY_GAP,
        }
    }

    /// Records a failure. The count starts again when refusals begin or end, and at the expiry.
    fn back_off(&mut self, now: Timestamp, error: Error, random: &mut fastrand::Rng) {
        let is_same_kind = |last: &&Backoff| {
            is_refusal(&last.error) == is_refusal(&error)
                && self.has_expired(last.failed_at) == self.has_expired(now)
        };
        let last = self.backoff.as_ref().filter(is_same_kind);
        let delays = if is_refusal(&error) { Delays::AFTER_REFUSAL } else { Delays::AFTER_FAILURE };
        self.backoff = Some(Backoff::next(last, delays, now, error, None, random));
    }

    /// An entry with no tokens only searches the server, and expires when its login does.
    fn has_expired(&self, now: Timestamp) -> bool {
        if self.tokens.is_empty() {
            return is_due(self.login.expires_at, now);
        }
        self.tokens.iter().all(|token| is_due(token.expires_at, now))
    }

    fn is_worth_waking_for(&self) -> bool {
        let Some(backoff) = &self.backoff else { return true };
        let is_outage = !is_refusal(&backoff.error) && !self.has_expired(backoff.failed_at);
        is_outage || backoff.failures < FAILURES_TO_WAKE_FOR
    }

    fn task(&self, id: TaskId, entry: Option<&LoginEntry>) -> Task {
        let is_same_user = |held: &&Arc<Login>| {
            held.identity == self.login.identity && held.trust == self.login.trust
        };
        let attempt = RevocationAttempt {
            reason: self.reason.clone(),
            tokens: self.tokens.clone(),
            current_login: entry.and_then(LoginEntry::held).filter(is_same_user).cloned(),
        };
        Task {
            id,
            key: self.login_key,
            login_key: Some(self.login_key),
            label: self.label.clone(),
            kind: TaskKind::Revoke(Box::new(attempt)),
            runs_in_caller: false,
            login: Some(self.login.clone()),
            chain_id: self.chain_id.clone(),
            login_ends_at: None,
        }
    }
}

impl From<StoredRevocation> for PendingRevocation {
    fn from(stored: StoredRevocation) -> Self {
        let (reason, lease_ids) = match stored.retirement {
            StoredReason::WithLeases { logged_out } => (RevocationReason::LoggedOut, logged_out),
            StoredReason::Current(reason) => (reason, Vec::new()),
        };
        let mut pending = Self::new(stored.key, &stored.label, &stored.chain, stored.login, reason);
        let expires_at = pending.login.expires_at;
        pending.tokens.extend(lease_ids.into_iter().map(|id| TokenToRevoke::new(id, expires_at)));
        if let Some(tokens) = stored.tokens {
            pending.tokens = tokens;
        }
        pending.backoff = stored.backoff;
        pending
    }
}

/// Whether the same attempt will probably fail until somebody changes something.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::LoginEnded | ErrorKind::Permanent)
}
