//! When to serve, renew, check, back off and drop a credential.
//!
//! Nothing here reads a clock, a socket or a file. The driver passes `now` and events in, then
//! takes [`Job`]s out and asks for the next deadline. What must stay true:
//!
//! - A lease is served only before its promised time, and only while its login stands.
//! - A key has at most one flight of each kind, and a late result never overwrites newer state.
//! - A login's token is retired only after the flights that use it have landed. Leases are
//!   revoked only by a logout.

mod backoff;
mod clock;
mod decide;
mod job;
mod landing;
mod lease;
mod login;
mod miss;
mod prompts;
mod schedule;
mod sessions;
mod snapshot;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use kubecred_protocol::{Details, Key, Moment, Retirement, Verdict, Worker};

pub use decide::{Decision, Want};
pub use job::{Job, JobId, Notice, Outcome, Task};
pub use prompts::Turn;
pub use sessions::Farewell;
pub use snapshot::{Snapshot, Unsaved};

use job::Flight;
use lease::LeaseEntry;
use login::{Chore, LoginEntry};
use prompts::Prompts;
use schedule::Timers;

/// All logins and leases, and the work that they need.
pub struct Lifecycle {
    logins: BTreeMap<Key, LoginEntry>,
    leases: BTreeMap<Key, LeaseEntry>,
    chores: BTreeMap<JobId, Chore>,
    /// The details of each account's last login.
    habits: BTreeMap<Key, Details>,
    flights: BTreeMap<JobId, Flight>,
    prompts: HashMap<Key, Prompts>,
    /// Logins whose absence the person has been told of.
    missed: BTreeSet<Key>,
    timers: Timers,
    jobs: VecDeque<Job>,
    notices: Vec<Notice>,
    unsaved: Unsaved,
    /// When the clock was last set back, by the clock as it is now.
    set_back_at: Moment,
    last_id: u64,
    random: fastrand::Rng,
}

impl Lifecycle {
    /// `seed` decides jitter and the names of chains.
    pub fn new(seed: u64) -> Self {
        Self {
            logins: BTreeMap::new(),
            leases: BTreeMap::new(),
            chores: BTreeMap::new(),
            habits: BTreeMap::new(),
            flights: BTreeMap::new(),
            prompts: HashMap::new(),
            missed: BTreeSet::new(),
            timers: Timers::default(),
            jobs: VecDeque::new(),
            notices: Vec::new(),
            unsaved: Unsaved::Nothing,
            set_back_at: Moment::default(),
            last_id: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// The next piece of upstream work. Report its end to [`Self::land`].
    pub fn next_job(&mut self) -> Option<Job> {
        self.jobs.pop_front()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Whether a login or lease of this key still needs what its caller sent.
    pub fn knows(&self, key: &Key) -> bool {
        self.leases.contains_key(key)
            || self.logins.contains_key(key)
            || self.chores.values().any(|chore| chore.key == *key)
    }

    fn next_id(&mut self) -> JobId {
        self.last_id += 1;
        JobId(self.last_id)
    }

    fn changed(&mut self, what: Unsaved) {
        self.unsaved = self.unsaved.max(what);
    }
}
