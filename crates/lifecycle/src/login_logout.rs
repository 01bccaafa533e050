//! Interactive logins, their lock, and logouts.

use kubecred_protocol::{
    Error, Key, Label, Login, LoginDefaults, RevocationReason, Selection, Timestamp,
};

use crate::decision::{Caller, LockResponse};
use crate::login_attempts::FailedAttempt;
use crate::login_entry::{ClockState, LoginEntry, new_chain_id};
use crate::state::{Lifecycle, Notice, SaveUrgency};
use crate::task::TaskId;

/// Far more accounts than anybody has. Without a limit, mistyped ones would be stored for ever.
const MAX_REPORTED_MISSING: usize = 1000;

/// A login or lease that a logout removed.
#[derive(Debug)]
pub struct LoggedOut {
    pub label: Label,
    /// `None` for a lease with no login.
    pub login_key: Option<Key>,
    /// The task that will revoke the login, if there is a token to revoke.
    pub revocation: Option<TaskId>,
}

impl Lifecycle {
    /// Asks to prompt for a login during a credential request.
    pub fn request_login_lock(
        &mut self,
        now: Timestamp,
        key: Key,
        label: &Label,
        caller: &Caller,
    ) -> LockResponse {
        let caller = self.adjust_for_clock_change(now, *caller);
        self.login_attempts.retain(|_, attempts| !attempts.is_obsolete(now));
        self.login_attempts.entry(key).or_default().request_lock(now, label, &caller)
    }

    /// Takes the lock, if it is free, for an explicit `kubecred login`. Earlier failed attempts do
    /// not delay it.
    pub fn try_lock_login(&mut self, key: Key, label: &Label) -> bool {
        let pending = &mut self.login_attempts.entry(key).or_default().pending;
        let is_free = pending.is_none();
        pending.get_or_insert_with(|| label.without_scope());
        is_free
    }

    /// Releases the lock after a failed attempt. No `error` means that the caller disconnected.
    pub fn release_login_lock(
        &mut self,
        now: Timestamp,
        key: Key,
        parent_pid: Option<u32>,
        error: Option<Error>,
    ) {
        if let Some(attempts) = self.login_attempts.get_mut(&key) {
            attempts.release_lock(FailedAttempt { at: now, parent_pid, error });
        }
    }

    pub fn is_login_pending(&self, key: &Key) -> bool {
        self.login_attempts.get(key).is_some_and(|attempts| attempts.pending.is_some())
    }

    /// Records that a caller which cannot prompt needed this login. The user is notified once.
    pub fn note_missing_login(&mut self, key: Key, label: &Label) {
        if !self.reported_missing.contains(&key) {
            if self.reported_missing.len() >= MAX_REPORTED_MISSING {
                self.reported_missing.pop_first();
            }
            self.reported_missing.insert(key);
            self.notices.push(Notice::LoginNeeded { key, label: label.clone() });
            self.mark_unsaved(SaveUrgency::AtExit);
        }
    }

    pub fn login_defaults(&self, key: &Key) -> LoginDefaults {
        let last = self.logins.get(key).and_then(LoginEntry::identity_and_trust);
        LoginDefaults {
            details: self.last_login_details.get(key).cloned().unwrap_or_default(),
            trust: last.map(|(_, trust)| trust.to_owned()),
            reason: None,
            identity: last.map(|(identity, _)| identity.to_owned()),
        }
    }

    /// Stores an interactive login and releases its lock. The last login's leases are kept if the
    /// user and the trust settings are the same.
    pub fn log_in(&mut self, now: Timestamp, key: Key, label: &Label, login: Login) {
        let new_entry = || LoginEntry::new(now, label, &mut self.random);
        let entry = self.logins.entry(key).or_insert_with(new_entry);
        let last = entry.identity_and_trust();
        let keeps_leases = last == Some((&login.identity, &login.trust));
        let is_other_user = last.is_some_and(|(identity, _)| identity != login.identity);
        (entry.last_used, entry.saved_last_used) = (now, now);
        (entry.warned, entry.task, entry.throttled_until) = (false, None, Timestamp::default());
        entry.clock = ClockState { is_uninterrupted: true, ..ClockState::default() };
        self.last_login_details.insert(key, login.details.clone());
        self.reported_missing.remove(&key);
        self.login_attempts.remove(&key);
        let removed = if keeps_leases { Vec::new() } else { self.remove_leases_of(key) };
        if is_other_user {
            // The new login cannot revoke another user's leases later, so log that user out now.
            self.replace_login(now, key, login, RevocationReason::LoggedOut(removed));
            self.logins.entry(key).and_modify(|it| it.chain_id = new_chain_id(&mut self.random));
        } else {
            self.replace_login(now, key, login, RevocationReason::Superseded);
        }
        self.reschedule_login(now, key);
        let kept = self.leases.iter_mut().filter(|(_, lease)| lease.login_key == Some(key));
        let kept = kept.map(|(lease_key, lease)| {
            (lease.backoff, lease.unsaved_state.predates_login) = (None, true);
            *lease_key
        });
        for lease_key in kept.collect::<Vec<_>>() {
            self.reschedule_lease(now, lease_key);
        }
    }

    /// Stops serving the selected logins and leases at once, and starts revoking them. `only`
    /// narrows the selection to one login, since the logins of CI jobs can share a label.
    pub fn log_out(
        &mut self,
        now: Timestamp,
        selection: &Selection,
        only: Option<Key>,
    ) -> Vec<LoggedOut> {
        let is_selected = |login_key: Option<Key>, label: &Label| {
            selection.matches(label) && (only.is_none() || only == login_key)
        };
        let mut logged_out = Vec::new();
        // Earlier revocations that could not reach the server are retried now.
        for (id, pending) in &mut self.revocations {
            let (label, login_key) = (pending.label.clone(), Some(pending.login_key));
            if is_selected(login_key, &label) {
                pending.backoff = None;
                if pending.is_logout() {
                    logged_out.push(LoggedOut { label, login_key, revocation: Some(*id) });
                }
            }
        }
        let logins = self.logins.extract_if(.., |key, entry| is_selected(Some(*key), &entry.label));
        for (key, entry) in logins.collect::<Vec<_>>() {
            logged_out.push(self.revoke_removed_login(now, key, entry));
        }
        for lease in self.remove_leases(|lease| is_selected(lease.login_key, &lease.label)) {
            let (label, login_key) = (Label::clone(&lease.label), lease.login_key);
            logged_out.push(LoggedOut { label, login_key, revocation: None });
        }
        self.reschedule_revocations(now, |_| true);
        self.mark_unsaved(SaveUrgency::Now);
        logged_out
    }

    fn revoke_removed_login(&mut self, now: Timestamp, key: Key, entry: LoginEntry) -> LoggedOut {
        let reason = RevocationReason::LoggedOut(self.remove_leases_of(key));
        let pending =
            entry.login_to_revoke().map(|login| entry.revocation(key, login.clone(), reason));
        let revocation = pending.map(|pending| self.add_revocation(now, pending));
        if !self.is_login_pending(&key) {
            self.login_attempts.remove(&key);
        }
        self.reschedule_login(now, key);
        LoggedOut { label: entry.label, login_key: Some(key), revocation }
    }
}
