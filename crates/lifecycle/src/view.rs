//! Reading the lifecycle's state: for the daemon's decisions, `kubecred status` and exports.

use std::sync::Arc;

use kubecred_protocol::{
    Credential, Details, ErrorKind, ExportedLease, IssuedIn, Key, Label, Lease, LeaseSpec,
    LeaseStatus, Login, LoginDefaults, LoginEnd, LoginState, LoginStatus, Timestamp,
};

use crate::guards::Guards;
use crate::lease_entry::LeaseEntry;
use crate::leases::Leases;
use crate::login_entry::{LoginEntry, LoginPhase};
use crate::login_prompts::LoginPrompts;
use crate::logins::Logins;
use crate::task::TaskId;
use crate::timing::TERMINAL_WARNING_LEAD;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) logins: &'a Logins,
    pub(crate) leases: &'a Leases,
    pub(crate) prompts: &'a LoginPrompts,
    pub(crate) guards: &'a Guards,
}

impl<'a> View<'a> {
    /// Whether a login, a lease or a pending revocation has this key.
    pub fn contains(self, key: &Key) -> bool {
        self.leases.get(*key).is_some()
            || self.logins.get(*key).is_some()
            || self.logins.revocations.iter().any(|(_, pending)| pending.login_key == *key)
    }

    /// Whether there is a token, or a login that works or may work again.
    pub fn has_credentials(self) -> bool {
        self.logins.iter().any(|(_, entry)| entry.active().is_some() || entry.refusal().is_some())
            || self.leases.iter().any(|(_, entry)| entry.token.is_some())
    }

    /// Whether a login would be lost if the daemon missed a deadline.
    pub fn has_rolling_login(self) -> bool {
        self.logins.iter().any(|(_, entry)| {
            let is_rolling = entry.held().is_some_and(|login| login.renewal.is_some());
            entry.renewal_due().is_some() || is_rolling && entry.refusal().is_some()
        })
    }

    /// The active login and its chain id.
    pub fn login(self, key: &Key) -> Option<(Arc<Login>, String)> {
        let entry = self.logins.get(*key)?;
        Some((entry.active()?.clone(), entry.chain_id.clone()))
    }

    /// The active login whose token has this id.
    pub fn login_with_id(self, id: &str) -> Option<&'a Login> {
        let mut active = self.logins.iter().filter_map(|(_, entry)| entry.active());
        active.find(|login| login.id == id).map(Arc::as_ref)
    }

    /// The login that a new one would replace, even if it has lapsed.
    pub fn previous_login(self, key: &Key) -> Option<&'a Login> {
        self.logins.get(*key)?.held().map(Arc::as_ref)
    }

    pub fn login_defaults(self, key: &Key) -> LoginDefaults {
        let last = self.logins.get(*key).and_then(LoginEntry::identity_and_trust);
        LoginDefaults {
            details: self.logins.last_details.get(key).cloned().unwrap_or_default(),
            trust: last.map(|(_, trust)| trust.to_owned()),
            reason: None,
            identity: last.map(|(identity, _)| identity.to_owned()),
            confirm: self.guards.patterns(key).to_vec(),
        }
    }

    /// The user of the login, even if that has ended.
    pub fn identity(self, key: &Key) -> Option<&'a str> {
        Some(self.logins.get(*key)?.identity_and_trust()?.0)
    }

    /// The cached lease, which may have expired.
    pub fn lease(self, key: &Key) -> Option<&'a Arc<Lease>> {
        Some(&self.leases.get(*key)?.token.as_ref()?.lease)
    }

    /// Whether a cached lease that no wrapped plugin printed has this credential.
    pub fn has_issued(self, credential: &Credential) -> bool {
        self.leases.iter().any(|(_, entry)| {
            entry.unsaved_state.issued_in == Some(IssuedIn::Daemon)
                && entry.token.as_ref().is_some_and(|token| token.lease.credential == *credential)
        })
    }

    pub fn is_locked(self) -> bool {
        self.guards.is_locked
    }

    pub fn is_login_pending(self, key: &Key) -> bool {
        self.prompts.is_pending(key)
    }

    /// Whether a revocation is still pending.
    pub fn is_revoking(self, id: TaskId) -> bool {
        self.logins.revocations.contains(id)
    }

    /// The login's label and end, if callers on a terminal should be warned of that end.
    pub fn login_ending_soon(self, now: Timestamp, key: &Key) -> Option<(&'a Label, Timestamp)> {
        let entry = self.logins.get(*key)?;
        let end = entry.time_limit()?;
        (end <= now + TERMINAL_WARNING_LEAD).then_some((&entry.label, end))
    }

    /// The end of each active login that a person made. `expected_end` is asked about a login that
    /// has no end of its own.
    pub fn login_ends(
        self,
        expected_end: impl Fn(&Label, &Login) -> Option<Timestamp>,
    ) -> Vec<LoginEnd> {
        let interactive = self.logins.iter().filter(|(_, entry)| !entry.is_unattended);
        let end = |(key, entry): (Key, &LoginEntry)| {
            let login = entry.active()?;
            let at = entry.ends_at().or_else(|| expected_end(&entry.label, login));
            Some(LoginEnd { key, at, token_expires_at: login.expires_at })
        };
        interactive.filter_map(end).collect()
    }

    pub fn login_statuses(self) -> Vec<LoginStatus> {
        let Self { logins, prompts, .. } = self;
        let mut statuses = Vec::new();
        for (key, entry) in logins.iter() {
            let confirm = || (!entry.is_unattended).then(|| self.guards.patterns(&key).to_vec());
            let ended = |reason: &String| LoginStatus {
                confirm: confirm(),
                note: Some(reason.clone()),
                details: logins.last_details.get(&key).cloned().unwrap_or_default(),
                ..bare_status(&entry.label, LoginState::Ended)
            };
            if let Some(login) = entry.active() {
                statuses.push(LoginStatus {
                    id: Some(login.id.clone()),
                    ends_at: entry.ends_at(),
                    token_expires_at: login.expires_at,
                    rolling: login.renewal.is_some(),
                    confirm: confirm(),
                    details: login.details.clone(),
                    note: login.note.clone(),
                    ..bare_status(&entry.label, LoginState::Active)
                });
            } else if let LoginPhase::PasswordRejected(error) = &entry.phase {
                statuses.push(ended(&error.message));
            } else if !prompts.is_pending(&key) {
                statuses.extend(entry.inactive_reason().map(ended));
            }
        }
        statuses.extend(prompts.pending().map(|label| bare_status(label, LoginState::Pending)));
        // Other entries are listed once their account has no login, so that `logout` can name them.
        for (_, pending) in logins.revocations.iter() {
            if pending.is_always_listed() || logins.get(pending.login_key).is_none() {
                statuses.push(bare_status(&pending.label, LoginState::Revoking));
            }
        }
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }

    pub fn lease_statuses(self) -> Vec<LeaseStatus> {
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
        let mut statuses: Vec<_> =
            self.leases.iter().filter_map(|(_, entry)| status(entry)).collect();
        statuses.sort_by(|first, second| first.label.cmp(&second.label));
        statuses
    }

    /// Describes the lease that has just been served for `spec`, if the caller is an export.
    pub fn exported_lease(self, spec: &LeaseSpec) -> Option<ExportedLease> {
        spec.exported.as_ref()?;
        let entry = self.leases.get(spec.key)?;
        let login = self.logins.get(spec.login_key());
        let token = entry.token.as_ref()?;
        let renewal_failure = entry.backoff.as_ref().map(|backoff| &backoff.error);
        let renewal_failure = renewal_failure.filter(|error| error.kind != ErrorKind::ParentNeeded);
        let check_failure = match entry.unsaved_state.issued_in {
            Some(IssuedIn::Daemon) => entry.unsaved_state.check_failure.as_deref(),
            // A wrapped plugin's token is checked at its cluster, which perhaps only the machine that
            // receives the export can reach.
            Some(IssuedIn::Caller) | None => None,
        };
        let login = login.and_then(LoginEntry::active);
        Some(ExportedLease {
            lease: Lease::clone(&token.lease),
            renew_at: token.renew_at,
            is_too_short: token.export_window().is_none(),
            failure: renewal_failure.or(check_failure).cloned(),
            trust: login.map(|login| login.trust.clone()),
            identity: login.map(|login| login.identity.clone()),
        })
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
        confirm: None,
        details: Details::new(),
        note: None,
    }
}
