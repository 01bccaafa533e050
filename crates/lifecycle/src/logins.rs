//! Renewing, replacing and ending logins.

use std::sync::Arc;

use kubecred_protocol::{Error, Key, Login, RevocationReason, Timestamp};

use crate::backoff::Backoff;
use crate::login_entry::{LoginPhase, has_expired};
use crate::state::{Lifecycle, Notice, SaveUrgency};
use crate::task::TaskKind;
use crate::timers::{Deadlines, TimerId};
use crate::timing::EARLY_END_WINDOW;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndedBy {
    /// The local clock says that the login has reached a limit. The clock may be wrong, so a login
    /// that the daemon cannot make again is kept as lapsed.
    LocalClock,
    /// The server has confirmed that the login reached a limit. Its token may still work, so it is revoked.
    ConfirmedLimit,
    /// The server refused the login's token.
    Server,
}

impl Lifecycle {
    /// The active login and its chain id.
    pub fn login(&self, key: &Key) -> Option<(Arc<Login>, String)> {
        let entry = self.logins.get(key)?;
        Some((entry.active()?.clone(), entry.chain_id.clone()))
    }

    /// The active login whose token has this id.
    pub fn login_with_id(&self, id: &str) -> Option<&Login> {
        self.logins.values().filter_map(|it| it.active()).find(|it| it.id == id).map(Arc::as_ref)
    }

    /// The login that a new one would replace, even if the server has refused it.
    pub fn previous_login(&self, key: &Key) -> Option<&Login> {
        self.logins.get(key)?.login_to_revoke().map(Arc::as_ref)
    }

    /// Whether a login would be lost if the daemon missed a deadline.
    pub fn has_rolling_login(&self) -> bool {
        self.logins.values().any(|entry| entry.renewal_due().is_some())
    }

    /// Ends a login that the server refused outside any task, unless it has been replaced since.
    pub fn end_refused_login(&mut self, now: Timestamp, key: Key, login: &Login, reason: String) {
        if self.logins.get(&key).is_some_and(|entry| entry.is_current(login)) {
            self.end_login(now, key, reason, EndedBy::Server);
        }
    }

    pub(crate) fn end_login(&mut self, now: Timestamp, key: Key, reason: String, by: EndedBy) {
        let Some(entry) = self.logins.get_mut(&key) else { return };
        let Some(login) = entry.active().cloned() else { return };
        let (identity, trust) = (login.identity.clone(), login.trust.clone());
        let is_lapsed = by == EndedBy::LocalClock && entry.is_irreplaceable();
        (entry.clock.is_lapsed, entry.clock.needs_issue_time) = (is_lapsed, is_lapsed);
        let is_kept = is_lapsed || by == EndedBy::Server && !entry.is_unattended;
        let kept_login = is_kept.then(|| login.clone());
        entry.phase = LoginPhase::Ended { reason: reason.clone(), identity, trust, kept_login };
        entry.task = None;
        // An unattended login is made again on demand. Back off if it keeps ending at once.
        if entry.without_lease_since.take().is_some_and(|since| now < since + EARLY_END_WINDOW) {
            let error = Error::permanent(reason);
            Backoff::record(&mut entry.backoff, now, error, None, &mut self.random);
        }
        if is_lapsed {
            entry.backoff = None;
        } else if by != EndedBy::Server && !has_expired(&login, now) {
            let revocation = entry.revocation(key, login, RevocationReason::Superseded);
            self.add_revocation(now, revocation);
        }
        self.remove_leases_of(key);
        self.mark_unsaved(SaveUrgency::Now);
    }

    /// Makes `login` the active one, and revokes the token that it replaces for `reason`.
    pub(crate) fn replace_login(
        &mut self,
        now: Timestamp,
        key: Key,
        login: Login,
        reason: RevocationReason,
    ) {
        let Some(entry) = self.logins.get_mut(&key) else { return };
        let id = login.id.clone();
        let old = entry.login_to_revoke().filter(|old| old.id != id);
        let revocation = old.map(|old| entry.revocation(key, old.clone(), reason));
        entry.activate(now, login, &mut self.random);
        self.mark_unsaved(SaveUrgency::Now);
        // A user may log in again with an API key that was superseded. It must not be revoked now.
        self.remove_revocations(|it| it.login_key == key && it.login.id == id && !it.is_logout());
        if let Some(revocation) = revocation {
            self.add_revocation(now, revocation);
        }
    }

    pub(crate) fn start_login_task(&mut self, now: Timestamp, key: Key, kind: TaskKind) {
        let mut task = self.new_task(key, kind);
        let Some(entry) = self.logins.get_mut(&key) else { return };
        entry.task = Some(task.id);
        if matches!(task.kind, TaskKind::ReadIssueTime) {
            (entry.clock.needs_issue_time, entry.clock.is_uninterrupted) = (true, true);
            task.login = entry.active_or_lapsed().cloned();
        }
        self.start_task(now, task);
    }

    /// Ends, removes, renews or warns about a login if that is due, and sets its timer.
    pub(crate) fn reschedule_login(&mut self, now: Timestamp, key: Key) {
        let deadlines = self.run_due_login_work(now, key);
        self.timers.set(TimerId::Login(key), deadlines);
    }

    fn run_due_login_work(&mut self, now: Timestamp, key: Key) -> Option<Deadlines> {
        let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        if let Some(reason) = self.logins.get(&key)?.end_reason(now) {
            self.end_login(now, key, reason.into(), EndedBy::LocalClock);
        }
        let clock = &mut self.logins.get_mut(&key)?.clock;
        clock.needs_issue_time |= clock.set_back_from.take_if(|from| *from <= now).is_some();
        let entry = self.logins.get(&key)?;
        if is_due(entry.removable_at()) && entry.task.is_none() && !self.has_valid_lease(now, key) {
            self.logins.remove(&key);
            self.mark_unsaved(SaveUrgency::Soon);
            return None;
        }
        if is_due(entry.issue_time_due(now)) {
            self.start_login_task(now, key, TaskKind::ReadIssueTime);
        } else if is_due(entry.renewal_due()) {
            self.start_login_task(now, key, TaskKind::RenewLogin);
        }
        let entry = self.logins.get_mut(&key)?;
        if let Some(at) = entry.time_limit().filter(|_| is_due(entry.warning_due())) {
            entry.warned = true;
            self.notices.push(Notice::LoginEnding { key, label: entry.label.clone(), at });
            self.unsaved = self.unsaved.max(SaveUrgency::Soon);
        }
        let (ends_at, expiry) = (entry.ends_at(), entry.active().and_then(|it| it.expires_at));
        // A token that would outlast its login must be revoked on time.
        let revoke_at = ends_at.filter(|end| expiry.is_none_or(|expiry| expiry > *end));
        Some(Deadlines {
            work: [entry.issue_time_due(now), entry.renewal_due(), entry.warning_due(), revoke_at]
                .into_iter()
                .flatten()
                .min(),
            cleanup: [ends_at, expiry, entry.removable_at(), entry.clock.set_back_from]
                .into_iter()
                .flatten()
                .min(),
        })
    }

    fn has_valid_lease(&self, now: Timestamp, login_key: Key) -> bool {
        let leases = self.leases.values().filter(|lease| lease.login_key == Some(login_key));
        leases.filter_map(|lease| lease.token.as_ref()).any(|token| now < token.serve_until)
    }
}
