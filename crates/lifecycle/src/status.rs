//! Describing logins and leases, for `kubecred status` and for exports.

use kubecred_protocol::{
    Details, ErrorKind, ExportedLease, IssuedIn, Label, Lease, LeaseStatus, LoginState, LoginStatus,
};

use crate::lease_entry::LeaseEntry;
use crate::leases::Leases;
use crate::login_entry::{LoginEntry, LoginPhase};
use crate::login_prompts::LoginPrompts;
use crate::logins::Logins;
use crate::revocations::Revocations;

pub fn of_logins(
    logins: &Logins,
    prompts: &LoginPrompts,
    revocations: &Revocations,
) -> Vec<LoginStatus> {
    let mut statuses = Vec::new();
    for (key, entry) in logins.iter() {
        let ended = |reason: &String| LoginStatus {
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
    for (_, pending) in revocations.iter() {
        if pending.is_logout() || logins.get(pending.login_key).is_none() {
            statuses.push(bare_status(&pending.label, LoginState::Revoking));
        }
    }
    statuses.sort_by(|first, second| first.label.cmp(&second.label));
    statuses
}

pub fn of_leases(leases: &Leases) -> Vec<LeaseStatus> {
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
    let mut statuses: Vec<_> = leases.iter().filter_map(|(_, entry)| status(entry)).collect();
    statuses.sort_by(|first, second| first.label.cmp(&second.label));
    statuses
}

pub fn of_exported_lease(entry: &LeaseEntry, login: Option<&LoginEntry>) -> Option<ExportedLease> {
    let token = entry.token.as_ref()?;
    let renewal_failure = entry.backoff.as_ref().map(|backoff| &backoff.error);
    let renewal_failure = renewal_failure.filter(|error| error.kind != ErrorKind::ParentNeeded);
    let check_failure = match entry.unsaved_state.issued_in {
        Some(IssuedIn::Daemon) => entry.unsaved_state.check_failure.as_deref(),
        // A wrapped plugin's token is checked at its cluster, which perhaps only the machine that
        // receives the export can reach.
        Some(IssuedIn::Caller) | None => None,
    };
    Some(ExportedLease {
        lease: Lease::clone(&token.lease),
        renew_at: token.renew_at,
        is_too_short: token.export_window().is_none(),
        failure: renewal_failure.or(check_failure).cloned(),
        trust: login.and_then(LoginEntry::active).map(|login| login.trust.clone()),
    })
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
