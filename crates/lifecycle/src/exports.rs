//! Serving exports, which copy leases to files, and forgetting what an export leaves behind.

use kubecred_protocol::{ErrorKind, ExportedLease, IssuedIn, Key, Lease, LeaseSpec, Timestamp};

use crate::state::{Lifecycle, SaveUrgency};

/// An ended export is remembered only to refuse the calls that it had already started.
const MAX_ENDED_EXPORTS: usize = 100;

impl Lifecycle {
    /// Describes the lease that has just been served for `spec`, if the caller is an export.
    pub fn exported_lease(&self, spec: &LeaseSpec) -> Option<ExportedLease> {
        let entry = spec.exported.as_ref().and_then(|_| self.leases.get(&spec.key))?;
        let token = entry.token.as_ref()?;
        let renewal_failure = entry.backoff.as_ref().map(|backoff| &backoff.error);
        let renewal_failure = renewal_failure.filter(|it| it.kind != ErrorKind::ParentNeeded);
        // A wrapped plugin's token is checked at its cluster, which perhaps only the machine that
        // receives the export can reach.
        let check_failure = entry
            .unsaved_state
            .check_failure
            .as_deref()
            .filter(|_| spec.issued_in == IssuedIn::Daemon);
        let login = entry.login_key.and_then(|key| self.logins.get(&key)?.active());
        Some(ExportedLease {
            lease: Lease::clone(&token.lease),
            renew_at: token.renew_at,
            is_too_short: token.export_window().is_none(),
            failure: renewal_failure.or(check_failure).cloned(),
            trust: login.map(|login| login.trust.clone()),
        })
    }

    /// Forgets an export's own leases, and makes no more for it. Returns their keys: a task may
    /// still be issuing a token for one of them.
    pub fn end_export(&mut self, id: &str) -> Vec<Key> {
        if self.ended_exports.len() >= MAX_ENDED_EXPORTS {
            self.ended_exports.pop_front();
        }
        self.ended_exports.push_back(id.to_owned());
        let owned = self.leases.iter().filter(|(_, it)| it.owning_export.as_deref() == Some(id));
        let keys = owned.map(|(key, _)| *key).collect();
        self.remove_leases(|lease| lease.owning_export.as_deref() == Some(id));
        self.mark_unsaved(SaveUrgency::Now);
        keys
    }

    /// Forgets the unattended logins that have one of these tokens, and their leases.
    pub fn forget_unattended_logins(&mut self, now: Timestamp, token_ids: &[String]) {
        let logins = self.logins.extract_if(.., |_, entry| {
            entry.is_unattended && entry.active().is_some_and(|it| token_ids.contains(&it.id))
        });
        for (key, _) in logins.collect::<Vec<_>>() {
            self.remove_leases_of(key);
            self.reschedule_login(now, key);
            self.mark_unsaved(SaveUrgency::Now);
        }
    }
}
