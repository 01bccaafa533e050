//! Describing logins and leases for `kubecred status`.

use kubecred_protocol::{
    Details, Key, Label, LeaseStatus, Login, LoginEnd, LoginState, LoginStatus, Timestamp,
};

use crate::lease_entry::LeaseEntry;
use crate::login_entry::{LoginEntry, LoginPhase};
use crate::state::Lifecycle;
use crate::timing::TERMINAL_WARNING_LEAD;

impl Lifecycle {
    /// Whether there is an active login or a token.
    pub fn has_credentials(&self) -> bool {
        self.logins.values().any(|entry| entry.active().is_some())
            || self.leases.values().any(|entry| entry.token.is_some())
    }

    /// The login's label and end, if callers on a terminal should be warned of that end.
    pub fn login_ending_soon(&self, now: Timestamp, key: &Key) -> Option<(&Label, Timestamp)> {
        let entry = self.logins.get(key)?;
        let end = entry.time_limit().filter(|end| *end <= now + TERMINAL_WARNING_LEAD)?;
        Some((&entry.label, end))
    }

    /// The end of each active login that a person made. `expected_end` is asked about a login that
    /// has no end of its own.
    pub fn login_ends(
        &self,
        expected_end: impl Fn(&Label, &Login) -> Option<Timestamp>,
    ) -> Vec<LoginEnd> {
        let end = |(key, entry): (&Key, &LoginEntry)| {
            let login = entry.active().filter(|_| !entry.is_unattended)?;
            let at = entry.ends_at().or_else(|| expected_end(&entry.label, login));
            Some(LoginEnd { key: *key, at })
        };
        self.logins.iter().filter_map(end).collect()
    }

    pub fn login_statuses(&self) -> Vec<LoginStatus> {
        let stored = self.logins.iter().filter_map(|(key, entry)| self.login_status(key, entry));
        let pending = self.login_attempts.values().filter_map(|attempts| attempts.pending.as_ref());
        let logouts = self.revocations.values().filter(|revocation| revocation.is_logout());
        let mut statuses: Vec<_> = stored.collect();
        statuses.extend(pending.map(|label| bare_status(label, LoginState::Pending)));
        statuses.extend(logouts.map(|logout| bare_status(&logout.label, LoginState::Revoking)));
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }

    fn login_status(&self, key: &Key, entry: &LoginEntry) -> Option<LoginStatus> {
        let ended = |reason: &String| LoginStatus {
            note: Some(reason.clone()),
            details: self.last_login_details.get(key).cloned().unwrap_or_default(),
            ..bare_status(&entry.label, LoginState::Ended)
        };
        match &entry.phase {
            LoginPhase::Active { login, .. } => Some(LoginStatus {
                id: Some(login.id.clone()),
                ends_at: entry.ends_at(),
                token_expires_at: login.expires_at,
                rolling: login.renewal.is_some(),
                details: login.details.clone(),
                note: login.note.clone(),
                ..bare_status(&entry.label, LoginState::Active)
            }),
            LoginPhase::Ended { reason, .. } if !self.is_login_pending(key) => Some(ended(reason)),
            LoginPhase::PasswordRejected(error) => Some(ended(&error.message)),
            LoginPhase::Ended { .. } | LoginPhase::NotLoggedIn => None,
        }
    }

    pub fn lease_statuses(&self) -> Vec<LeaseStatus> {
        let status = |entry: &LeaseEntry| {
            let lease = &entry.token.as_ref()?.lease;
            Some(LeaseStatus {
                label: Label::clone(&entry.label),
                id: lease.id.clone(),
                expires_at: lease.expires_at,
                last_used: entry.last_used,
                details: lease.details.clone(),
                note: lease.note.clone(),
            })
        };
        let mut statuses: Vec<_> = self.leases.values().filter_map(status).collect();
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }
}

fn bare_status(label: &Label, state: LoginState) -> LoginStatus {
    LoginStatus {
        label: label.clone(),
        state,
        id: None,
        ends_at: None,
        token_expires_at: None,
        rolling: false,
        details: Details::new(),
        note: None,
    }
}
