//! Recording which program got which token. A fault in the record never fails a call.
//!
//! A client that keeps calling makes one entry. This module recognises its calls from memory, so
//! that they stay cheap, and `file` recognises the entries that other processes have written.

mod file;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use file::Appended;
pub use file::{Record, files};
use kubecred_os::{Peer, create_private_folder};
use kubecred_protocol::history::{Entry, Outcome, Program};
use kubecred_protocol::{Key, Lease, LeaseSpec, Paths, Timestamp};
use kubecred_sources::Policy;

use crate::logs;

/// A token that outlasts this has an entry for each day on which a client asks for it.
const ALLOWED_PERIOD: Duration = Duration::from_hours(24);
/// Longer than kubectl's retries.
const DENIED_PERIOD: Duration = Duration::from_mins(1);
/// After an entry could not be written, the client's first call after this pause tries again.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const MAX_REMEMBERED_CALLS: usize = 7000;

/// `History::default()` writes no file.
#[derive(Default)]
pub struct History {
    folder: Option<PathBuf>,
    hasher: RandomState,
    /// For the hash of each recorded call, the time until which it needs no new entry.
    recorded: Mutex<HashMap<u64, Timestamp>>,
}

impl History {
    pub fn new(paths: &Paths) -> Arc<Self> {
        // Anyone can make a folder of this name under `TMPDIR`, so its owner is checked.
        let is_own = !paths.is_temporary() || create_private_folder(paths.root()).is_ok();
        Arc::new(Self { folder: is_own.then(|| folder(paths)), ..Self::default() })
    }

    /// Call this before responding, while the peer still runs.
    pub fn record_allowed(self: &Arc<Self>, peer: &Peer, spec: &LeaseSpec, lease: &Lease) {
        self.record(Outcome::Allowed, peer, spec, Some(lease));
    }

    /// `lease` is the one that was withheld, if there is one. It names the cluster.
    pub fn record_denied(self: &Arc<Self>, peer: &Peer, spec: &LeaseSpec, lease: Option<&Lease>) {
        self.record(Outcome::Denied, peer, spec, lease);
    }

    fn record(
        self: &Arc<Self>,
        result: Outcome,
        peer: &Peer,
        spec: &LeaseSpec,
        lease: Option<&Lease>,
    ) {
        let now = Timestamp::now();
        let period = match result {
            Outcome::Allowed => ALLOWED_PERIOD,
            Outcome::Denied => DENIED_PERIOD,
        };
        let token = lease.map(|lease| &lease.id);
        let call = self.hasher.hash_one((result, spec.key, token, peer.client()));
        if self.recorded().get(&call).is_some_and(|until| now < *until) {
            return;
        }
        self.remember(call, now + period);

        let exported = spec.exported.is_some();
        let entry = Entry { exported, ..Entry::new(result, &spec.label, lease, Program::of(peer)) };
        let record = Record {
            key: repeat_key(&entry, peer),
            time: jiff::Timestamp::from_second(now.0 / 1000).unwrap_or_default(),
            entry,
        };
        let history = self.clone();
        if !logs::on_writer_thread(move || history.write(call, &record, period)) {
            self.remember(call, now);
        }
    }

    fn write(&self, call: u64, record: &Record, period: Duration) {
        match self.folder.as_ref().map(|folder| file::append(folder, record, period)) {
            Some(Ok(Appended::Repeat)) => return,
            Some(Ok(Appended::New)) | None => {}
            Some(Err(error)) => {
                tracing::warn!("cannot write the history: {error}");
                self.remember(call, Timestamp::now() + RETRY_PAUSE);
            }
        }
        if Policy::load().is_ok_and(|policy| policy.record_to_syslog().is_some())
            && let Err(error) = kubecred_os::write_to_system_log(record.to_json())
        {
            tracing::warn!("cannot send a history entry to the system's log: {error}");
        }
    }

    fn remember(&self, call: u64, until: Timestamp) {
        let mut recorded = self.recorded();
        if recorded.len() >= MAX_REMEMBERED_CALLS {
            recorded.clear();
        }
        recorded.insert(call, until);
    }

    fn recorded(&self) -> MutexGuard<'_, HashMap<u64, Timestamp>> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The folder of the record. A job's folder is deleted when the job ends, so a job adds to the
/// user's record if the user has a folder that can be written.
pub fn folder(paths: &Paths) -> PathBuf {
    let users = Paths::of_user();
    let is_job = paths.home() != users.home();
    if is_job && !users.is_temporary() && file::can_append(&users.logs()) {
        return users.logs();
    }
    paths.logs()
}

/// The same for entries that differ only in their time and process ids, unless they come from
/// different terminals.
fn repeat_key(entry: &Entry, peer: &Peer) -> String {
    let Entry { result, label, token, exported, program, .. } = entry;
    let facts = (result, label, token, exported, program.names(), &program.folder, peer.terminal());
    Key::builder("history").part(serde_json::to_vec(&facts).unwrap_or_default()).finish().prefix()
}
