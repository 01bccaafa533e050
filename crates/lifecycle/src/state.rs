//! The [`Lifecycle`] type and its bookkeeping. The rules that act on it are in the other modules.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use kubecred_protocol::{Details, Key, Label, Timestamp};

use crate::decision::Caller;
use crate::early_tries::EarlyTries;
use crate::lease_entry::LeaseEntry;
use crate::login_attempts::LoginAttempts;
use crate::login_entry::{LoginEntry, PendingRevocation};
use crate::task::{RunningTask, Task, TaskId, TaskKind};
use crate::timers::{TimerId, Timers};

/// All logins and leases, and the tasks that they need.
#[derive(Default)]
pub struct Lifecycle {
    pub(crate) logins: BTreeMap<Key, LoginEntry>,
    pub(crate) leases: BTreeMap<Key, LeaseEntry>,
    /// Every attempt at a revocation runs as a task with the revocation's id.
    pub(crate) revocations: BTreeMap<TaskId, PendingRevocation>,
    /// The details of each account's last login, which outlast a logout.
    pub(crate) last_login_details: BTreeMap<Key, Details>,
    pub(crate) login_attempts: HashMap<Key, LoginAttempts>,
    /// The logins for which a [`Notice::LoginNeeded`] has been sent.
    pub(crate) reported_missing: BTreeSet<Key>,
    /// The ids of the exports that ended last, oldest first.
    pub(crate) ended_exports: VecDeque<String>,
    pub(crate) early_tries: EarlyTries,
    pub(crate) running: BTreeMap<TaskId, RunningTask>,
    pub(crate) timers: Timers,
    pub(crate) notices: Vec<Notice>,
    pub(crate) unsaved: SaveUrgency,
    /// What the clock read just after it was last set back.
    pub(crate) clock_set_back_at: Timestamp,
    pub(crate) random: fastrand::Rng,
    /// The running tasks that the daemon has not polled yet.
    task_queue: VecDeque<Task>,
    last_task_id: u64,
}

/// Something to tell a user who is not looking at a terminal. Each notice is sent once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    LoginEnding { key: Key, label: Label, at: Timestamp },
    LoginNeeded { key: Key, label: Label },
}

/// How soon the changes since the last snapshot must be saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SaveUrgency {
    #[default]
    Nothing,
    /// Save before exiting.
    AtExit,
    /// Save soon.
    Soon,
    /// Save now.
    Now,
}

impl Lifecycle {
    /// `seed` seeds the generator of jitter and chain ids.
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), ..Self::default() }
    }

    /// The next task for the daemon to run. Pass its result to [`Self::complete`].
    pub fn poll_task(&mut self) -> Option<Task> {
        self.task_queue.pop_front()
    }

    pub fn running_tasks(&self) -> impl Iterator<Item = &Task> {
        self.running.values().map(|running| &running.task)
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Whether a login, a lease or a pending revocation has this key.
    pub fn contains(&self, key: &Key) -> bool {
        self.leases.contains_key(key)
            || self.logins.contains_key(key)
            || self.revocations.values().any(|revocation| revocation.login_key == *key)
    }

    pub fn unsaved(&self) -> SaveUrgency {
        self.unsaved
    }

    pub fn mark_unsaved(&mut self, change: SaveUrgency) {
        self.unsaved = self.unsaved.max(change);
    }

    pub(crate) fn next_task_id(&mut self) -> TaskId {
        self.last_task_id += 1;
        TaskId(self.last_task_id)
    }

    /// A task on the lease or login `key`, which uses that key's active login.
    pub(crate) fn new_task(&mut self, key: Key, kind: TaskKind) -> Task {
        let id = self.next_task_id();
        let lease = self.leases.get(&key);
        let login_key = lease.map_or(Some(key), |lease| lease.login_key);
        let login = login_key.and_then(|key| self.logins.get(&key));
        let label = lease.map(|lease| &*lease.label).or(login.map(|login| &login.label));
        Task {
            id,
            key,
            login_key,
            label: label.cloned().unwrap_or_default(),
            kind,
            runs_in_caller: false,
            login: login.and_then(LoginEntry::active).cloned(),
            chain_id: login.map(|login| login.chain_id.clone()).unwrap_or_default(),
            login_ends_at: login.and_then(LoginEntry::ends_at),
        }
    }

    pub(crate) fn start_task(&mut self, now: Timestamp, task: Task) {
        if !task.runs_in_caller {
            self.task_queue.push_back(task.clone());
        }
        let throttled_until =
            self.lease_throttled_until(task.key).max(self.login_throttled_until(task.login_key));
        let ignores_retry_after = now < throttled_until && !task.runs_in_caller;
        let running = RunningTask {
            task,
            started_at: now,
            clock_set_back: Duration::ZERO,
            ignores_retry_after,
        };
        self.running.insert(running.task.id, running);
    }

    pub(crate) fn login_ends_at(&self, key: Option<Key>) -> Option<Timestamp> {
        self.logins.get(&key?)?.ends_at()
    }

    pub(crate) fn login_throttled_until(&self, key: Option<Key>) -> Timestamp {
        key.and_then(|key| Some(self.logins.get(&key)?.throttled_until)).unwrap_or_default()
    }

    pub(crate) fn lease_throttled_until(&self, key: Key) -> Timestamp {
        let Some(lease) = self.leases.get(&key) else { return Timestamp::default() };
        lease.throttled_until.max(self.login_throttled_until(lease.login_key))
    }

    /// Removes the matching leases, and returns those that had a token.
    pub(crate) fn remove_leases(
        &mut self,
        filter: impl Fn(&LeaseEntry) -> bool,
    ) -> Vec<LeaseEntry> {
        let removed = self.leases.extract_if(.., |_, lease| filter(lease));
        let removed = removed.inspect(|(key, _)| self.timers.set(TimerId::Lease(*key), None));
        removed.map(|(_, lease)| lease).filter(|lease| lease.token.is_some()).collect()
    }

    /// Removes a login's leases, and returns the ids of their tokens.
    pub(crate) fn remove_leases_of(&mut self, login_key: Key) -> Vec<String> {
        let removed = self.remove_leases(|lease| lease.login_key == Some(login_key));
        removed.into_iter().filter_map(|entry| Some(entry.token?.lease.id.clone())).collect()
    }

    /// Corrects an arrival time in the future, which was read before the clock was set back.
    pub(crate) fn adjust_for_clock_change(&self, now: Timestamp, mut caller: Caller) -> Caller {
        if caller.arrived_at > now {
            caller.arrived_at = self.clock_set_back_at.min(now);
        }
        caller
    }
}
