//! Revoking login tokens, with retries until the server answers.

use std::sync::Arc;

use kubecred_protocol::{Key, Login, RevocationReason, Selection, Timestamp};

use crate::backoff::Backoff;
use crate::login_entry::{PendingRevocation, has_expired};
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{Task, TaskId, TaskKind};
use crate::timers::{Deadlines, TimerId};

impl Lifecycle {
    /// Whether a revocation is still pending.
    pub fn is_revoking(&self, id: TaskId) -> bool {
        self.revocations.contains_key(&id)
    }

    pub fn cancel_revocations(&mut self, selection: &Selection) {
        self.remove_revocations(|revocation| selection.matches(&revocation.label));
    }

    pub(crate) fn remove_revocations(&mut self, filter: impl Fn(&PendingRevocation) -> bool) {
        for (id, _) in self.revocations.extract_if(.., |_, revocation| filter(revocation)) {
            self.timers.set(TimerId::Revocation(id), None);
        }
        self.mark_unsaved(SaveUrgency::Now);
    }

    pub(crate) fn add_revocation(&mut self, now: Timestamp, pending: PendingRevocation) -> TaskId {
        let id = self.next_task_id();
        self.revocations.insert(id, pending);
        self.mark_unsaved(SaveUrgency::Now);
        self.reschedule_revocation(now, id);
        id
    }

    /// Revokes `login`, which `task` returned too late: the login that the task started with has
    /// since ended or been replaced.
    pub(crate) fn revoke_stale_task_result(&mut self, now: Timestamp, task: &Task, login: Login) {
        let (login_key, login) = (task.login_key.unwrap_or(task.key), Arc::new(login));
        // A refresh keeps the login's id but spends its refresh token, so a revocation that was
        // added meanwhile needs the new refresh token.
        let mut is_pending = false;
        for pending in self.revocations.values_mut() {
            if pending.login_key == login_key && pending.login.id == login.id {
                (pending.login, is_pending) = (login.clone(), true);
            }
        }
        let active = self.logins.get(&login_key).and_then(|entry| entry.active());
        if is_pending {
            self.mark_unsaved(SaveUrgency::Now);
        } else if active.is_none_or(|active| active.id != login.id) {
            let (label, chain_id) = (task.label.clone(), task.chain_id.clone());
            let (reason, backoff) = (RevocationReason::Superseded, None);
            let pending = PendingRevocation { login_key, label, chain_id, login, reason, backoff };
            self.add_revocation(now, pending);
        }
    }

    /// If the user logged out while `task` was issuing this lease, adds the lease to the logout's
    /// pending revocation.
    pub(crate) fn revoke_lease_if_logged_out(&mut self, task: &Task, lease_id: &str) {
        for pending in self.revocations.values_mut().filter(|it| it.chain_id == task.chain_id) {
            if let RevocationReason::LoggedOut(lease_ids) = &mut pending.reason {
                lease_ids.push(lease_id.to_owned());
                self.unsaved = SaveUrgency::Now;
            }
        }
    }

    pub(crate) fn reschedule_revocations(&mut self, now: Timestamp, filter: impl Fn(Key) -> bool) {
        let matching = self.revocations.iter().filter(|(_, pending)| filter(pending.login_key));
        for id in matching.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.reschedule_revocation(now, id);
        }
    }

    /// Starts a revocation if it is due, and sets its timer.
    pub(crate) fn reschedule_revocation(&mut self, now: Timestamp, id: TaskId) {
        let deadlines = self.run_due_revocation(now, id);
        self.timers.set(TimerId::Revocation(id), deadlines);
    }

    fn run_due_revocation(&mut self, now: Timestamp, id: TaskId) -> Option<Deadlines> {
        let pending = self.revocations.get(&id)?;
        let login_key = Some(pending.login_key);
        // Wait for a running attempt, and for older tasks that may be using the token.
        if self.running.range(..=id).any(|(_, running)| running.task.login_key == login_key) {
            return None;
        }
        // The local clock may be wrong, so there is one try after the token's expiry.
        if pending.backoff.as_ref().is_some_and(|it| has_expired(&pending.login, it.failed_at)) {
            self.revocations.remove(&id);
            self.mark_unsaved(SaveUrgency::Soon);
            return None;
        }
        let due =
            Backoff::postpone(pending.backoff.as_ref(), self.login_throttled_until(login_key));
        if now < due {
            return Some(Deadlines { work: Some(due), cleanup: None });
        }
        let task = Task {
            id,
            key: pending.login_key,
            login_key,
            label: pending.label.clone(),
            kind: TaskKind::Revoke(pending.reason.clone()),
            runs_in_caller: false,
            login: Some(pending.login.clone()),
            chain_id: pending.chain_id.clone(),
            login_ends_at: None,
        };
        self.start_task(now, task);
        None
    }
}
