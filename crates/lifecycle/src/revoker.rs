//! Deciding which tokens join the revocation queue at a logout, or at the end of an export.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubecred_protocol::{
    Key, Label, Login, NewRevocation, RevocationReason, Selection, Timestamp, TokenToRevoke,
};

use crate::effects::{Effects, SaveUrgency};
use crate::issued_tokens::IssuedTokens;
use crate::leases::Leases;
use crate::login_prompts::LoginPrompts;
use crate::logins::Logins;
use crate::revocations::PendingRevocation;
use crate::task::TaskId;

/// A login or lease that a logout removed, or a login whose exported tokens are being revoked.
#[derive(Debug)]
pub struct LoggedOut {
    pub label: Label,
    /// `None` for a lease with no login.
    pub login_key: Option<Key>,
    /// The task that will revoke the login, if there is a token to revoke.
    pub revocation: Option<TaskId>,
    /// The ids of unexpired tokens that cannot be revoked, because their login has already ended.
    pub left_to_expire: Vec<String>,
}

impl LoggedOut {
    pub fn new(label: Label, login_key: Option<Key>, revocation: Option<TaskId>) -> Self {
        Self { label, login_key, revocation, left_to_expire: Vec::new() }
    }
}

/// Moves tokens from the parts that serve them to the queue.
pub struct Revoker<'a> {
    pub now: Timestamp,
    pub logins: &'a mut Logins,
    pub leases: &'a mut Leases,
    pub issued: &'a mut IssuedTokens,
    pub prompts: &'a mut LoginPrompts,
    pub effects: &'a mut Effects,
}

impl Revoker<'_> {
    pub fn log_out(&mut self, selection: &Selection, only: Option<Key>) -> Vec<LoggedOut> {
        let is_selected = |login_key: Option<Key>, label: &Label| {
            selection.matches(label) && (only.is_none() || only == login_key)
        };
        let mut logged_out = Vec::new();
        for (id, pending) in self.logins.revocations.iter() {
            let login_key = Some(pending.login_key);
            let is_listed = pending.is_always_listed() || self.logins.get(login_key).is_none();
            if is_listed && is_selected(login_key, &pending.label) {
                let label = pending.label.clone();
                logged_out.push(LoggedOut::new(label, login_key, Some(id)));
            }
        }
        // Earlier revocations that could not reach the server are retried now.
        self.logins
            .revocations
            .retry_now(|pending| is_selected(Some(pending.login_key), &pending.label));
        for key in self.logins.keys_where(|key, entry| is_selected(Some(key), &entry.label)) {
            logged_out.extend(self.log_out_login(key));
        }
        for lease in self.leases.remove(|lease| is_selected(lease.login_key, &lease.label)) {
            let label = Label::clone(&lease.label);
            logged_out.push(LoggedOut::new(label, lease.login_key, None));
        }
        self.logins.start_due_revocations(self.now, self.effects);
        self.effects.save(SaveUrgency::Now);
        logged_out
    }

    pub fn log_out_login(&mut self, key: Key) -> Option<LoggedOut> {
        let pending = self.new_revocation(key, RevocationReason::LoggedOut);
        let entry = self.logins.remove(key)?;
        self.leases.remove_of_login(key);
        self.issued.forget_expired(self.now);
        let lease_tokens = self.issued.take_of_login(key);
        let mut logged_out = LoggedOut::new(entry.label, Some(key), None);
        if let Some(mut pending) = pending {
            pending.tokens.extend(lease_tokens);
            pending.tokens.extend(self.logins.revocations.take_dependent(key));
            logged_out.revocation = Some(self.logins.revocations.add(pending, self.effects));
        } else {
            logged_out.left_to_expire = lease_tokens.into_iter().map(|token| token.id).collect();
        }
        if !self.prompts.is_pending(&key) {
            self.prompts.forget_attempts(&key);
        }
        Some(logged_out)
    }

    /// An entry for the login with this key. If a server has refused a job's login, only the queue
    /// still has that login.
    fn new_revocation(&self, key: Key, reason: RevocationReason) -> Option<PendingRevocation> {
        let entry = self.logins.get(key)?;
        let mut queued = self.logins.revocations.iter().map(|(_, pending)| pending);
        let queued = queued.find(|pending| pending.chain_id == entry.chain_id);
        let login = entry.held().or(queued.map(|pending| &pending.login))?.clone();
        Some(PendingRevocation::new(key, &entry.label, &entry.chain_id, login, reason))
    }

    /// Queues tokens that a source has discarded or lost. They belong to the login with `key`.
    pub fn queue_discarded(&mut self, key: Key, label: &Label, new: NewRevocation) -> TaskId {
        let chain_id = self.logins.get(key).map_or("", |entry| &entry.chain_id);
        let mut pending =
            PendingRevocation::new(key, label, chain_id, new.login.into(), new.reason);
        pending.tokens = new.tokens;
        let id = self.logins.revocations.add_or_merge(pending, self.effects);
        self.logins.start_due_revocations(self.now, self.effects);
        id
    }

    /// Removes the leases that an export has to itself, and queues their tokens.
    pub fn end_export(&mut self, id: &str) -> Vec<LoggedOut> {
        self.issued.forget_expired(self.now);
        let mut lease_keys = self.leases.remove_of_export(id);
        let mut tokens = self.issued.take_of_export(id);
        let login_keys: BTreeSet<_> = lease_keys.keys().chain(tokens.keys()).copied().collect();
        let mut started = Vec::new();
        for key in login_keys {
            let reason = RevocationReason::ExportEnded(id.to_owned());
            let Some(mut pending) = self.new_revocation(key, reason) else { continue };
            pending.lease_keys = lease_keys.remove(&key).unwrap_or_default();
            pending.tokens = tokens.remove(&key).unwrap_or_default();
            self.remove_logins_made_with(&mut pending.tokens);
            let label = pending.label.clone();
            let revocation = Some(self.logins.revocations.add(pending, self.effects));
            started.push(LoggedOut::new(label, Some(key), revocation));
        }
        self.effects.save(SaveUrgency::Now);
        self.logins.start_due_revocations(self.now, self.effects);
        started
    }

    /// A job can use an exported token as its API key. Removes such logins, and adds the tokens of
    /// their leases to `tokens`.
    fn remove_logins_made_with(&mut self, tokens: &mut Vec<TokenToRevoke>) {
        let keys = self.logins.keys_where(|_, entry| {
            let has_token = |login: &Arc<Login>| tokens.iter().any(|token| token.id == login.id);
            entry.is_unattended && entry.held().is_some_and(has_token)
        });
        for key in keys {
            self.logins.remove(key);
            self.leases.remove_of_login(key);
            tokens.extend(self.issued.take_of_login(key));
        }
    }
}
