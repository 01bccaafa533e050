//! Saving and restoring the lifecycle.

use std::collections::{BTreeMap, BTreeSet};

use kubecred_protocol::{Details, Key, Timestamp};
use serde::{Deserialize, Serialize};

use crate::lease_entry::{LeaseEntry, UnsavedState};
use crate::login_entry::{LoginEntry, PendingRevocation};
use crate::state::{Lifecycle, SaveUrgency};

/// What a restart keeps. Its serialised form is part of the store's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub taken_at: Timestamp,
    logins: Vec<(Key, LoginEntry)>,
    leases: Vec<(Key, LeaseEntry)>,
    #[serde(rename = "chores")]
    revocations: Vec<PendingRevocation>,
    #[serde(rename = "habits")]
    last_login_details: BTreeMap<Key, Details>,
    #[serde(rename = "missed")]
    reported_missing: BTreeSet<Key>,
}

impl Snapshot {
    /// The ids of the logins whose tokens it holds.
    pub fn login_ids(&self) -> impl Iterator<Item = String> {
        self.logins.iter().filter_map(|(_, entry)| Some(entry.login_to_revoke()?.id.clone()))
    }
}

impl Lifecycle {
    /// Takes a snapshot, and marks all changes as saved. If saving the snapshot fails, call
    /// [`Self::mark_unsaved`].
    pub fn snapshot(&mut self, now: Timestamp) -> Snapshot {
        self.unsaved = SaveUrgency::Nothing;
        let storable = self.leases.iter().filter(|(_, entry)| !self.is_supplied_secret(entry));
        Snapshot {
            taken_at: now,
            logins: self.logins.iter().map(|(key, entry)| (*key, entry.clone())).collect(),
            leases: storable.map(|(key, entry)| (*key, entry.clone())).collect(),
            revocations: self.revocations.values().cloned().collect(),
            last_login_details: self.last_login_details.clone(),
            reported_missing: self.reported_missing.clone(),
        }
    }

    /// Whether a lease's token is the secret that its caller supplied, which is never stored.
    fn is_supplied_secret(&self, lease: &LeaseEntry) -> bool {
        let entry = lease.login_key.and_then(|key| self.logins.get(&key));
        let login = entry.filter(|entry| entry.is_unattended).and_then(LoginEntry::active);
        login.zip(lease.token.as_ref()).is_some_and(|(login, token)| login.id == token.lease.id)
    }

    /// Adds a snapshot's contents. Its logins replace those with the same key.
    pub fn restore(&mut self, now: Timestamp, snapshot: Snapshot) {
        for (key, mut entry) in snapshot.logins {
            (entry.task, entry.saved_last_used) = (None, entry.last_used);
            self.remove_leases_of(key);
            self.logins.insert(key, entry);
        }
        for (key, entry) in snapshot.leases {
            self.leases.insert(key, LeaseEntry { unsaved_state: UnsavedState::default(), ..entry });
        }
        for revocation in snapshot.revocations {
            let id = self.next_task_id();
            self.revocations.insert(id, revocation);
        }
        self.last_login_details.extend(snapshot.last_login_details);
        self.reported_missing.extend(snapshot.reported_missing);
        // A snapshot from the future means that the clock was set back. This also sets the timers.
        self.set_clock_back(now, snapshot.taken_at.since(now));
    }
}
