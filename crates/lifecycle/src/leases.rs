//! Renewing, checking and dropping leases.

use kubecred_protocol::{IssuedIn, Key, LeaseSpec, Selection, Timestamp};

use crate::lease_entry::LeaseEntry;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::{Task, TaskId, TaskKind};
use crate::timers::{Deadlines, TimerId};

impl Lifecycle {
    /// Forgets leases without revoking them, and returns how many had a token.
    pub fn drop_leases(&mut self, selection: &Selection) -> usize {
        self.mark_unsaved(SaveUrgency::Now);
        self.remove_leases(|lease| selection.matches(&lease.label)).len()
    }

    /// Finds or adds the entry for `spec`, and fills in what a restart has forgotten.
    pub(crate) fn lease_entry(&mut self, now: Timestamp, spec: &LeaseSpec) -> &mut LeaseEntry {
        let entry = self.leases.entry(spec.key).or_insert_with(|| LeaseEntry::new(now, spec));
        entry.unsaved_state.issued_in = Some(spec.issued_in);
        entry.unsaved_state.can_check = spec.can_check;
        entry.unsaved_state.can_check_batch = spec.can_check_batch;
        entry.unsaved_state.is_exported = spec.exported.is_some();
        if let Some(token) = entry.token.as_mut().filter(|_| spec.exported.is_some()) {
            token.schedule_for_export();
        }
        entry
    }

    pub(crate) fn start_issue(&mut self, now: Timestamp, key: Key) -> TaskId {
        let entry = &self.leases[&key];
        let runs_in_caller = entry.unsaved_state.issued_in == Some(IssuedIn::Caller);
        let old_lease_until = entry.token.as_ref().map(|token| token.serve_until);
        let task = self.new_task(key, TaskKind::Issue { old_lease_until });
        let id = task.id;
        self.leases.entry(key).and_modify(|entry| entry.unsaved_state.issuing = Some((id, now)));
        self.start_task(now, Task { runs_in_caller, ..task });
        id
    }

    /// Removes, renews or checks a lease if that is due, and sets its timer.
    pub(crate) fn reschedule_lease(&mut self, now: Timestamp, key: Key) {
        let deadlines = self.run_due_lease_work(now, key);
        self.timers.set(TimerId::Lease(key), deadlines);
    }

    fn run_due_lease_work(&mut self, now: Timestamp, key: Key) -> Option<Deadlines> {
        let login_key = self.leases.get(&key)?.login_key;
        if let Some(login_key) = login_key {
            self.reschedule_login(now, login_key);
        }
        let throttled_until = self.lease_throttled_until(key);
        let login_ends_at = self.login_ends_at(login_key);
        let entry = self.leases.get_mut(&key)?;
        entry.token.take_if(|token| token.serve_until <= now);
        let removable_at = entry.removable_at();
        if entry.token.is_none() && entry.unsaved_state.issuing.is_none() && removable_at < now {
            self.leases.remove(&key);
            self.mark_unsaved(SaveUrgency::AtExit);
            return None;
        }
        let renewal = entry.renewal_due(throttled_until, login_ends_at);
        if renewal.is_some_and(|due| due <= now) {
            self.start_issue(now, key);
        }
        let check = self.run_due_check(now, key);
        let work = [renewal, check].into_iter().flatten().filter(|due| *due > now).min();
        Some(Deadlines { work, cleanup: Some(removable_at) })
    }
}
