//! The agent: the state and services that connections and tasks share.
//!
//! It is the same in the daemon and in a command that works without one. Every change to the state
//! goes through [`Agent::update`], which passes on the work that the change causes.

use std::sync::{Arc, Mutex, PoisonError};

use kubecred_lifecycle::{Lifecycle, SaveUrgency, Task};
use kubecred_protocol::{DaemonStatus, Key, LoginEnd, LoginKey, Status, Timestamp};
use kubecred_sources::{CallerSettings, CredentialRequest, Sources};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};

use crate::failures::Failures;
use crate::file_reader::FileReader;
use crate::notifications;
use crate::password_hasher::PasswordHasher;
use crate::random::random_bytes;
use crate::state::State;
use crate::store::{Contents, Store};

/// The kind of process that an agent runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The user's daemon.
    User,
    /// The private daemon of `kubecred run`.
    Run,
    /// One command, with `KUBECRED_DAEMON=off`.
    InProcess,
}

pub struct Agent {
    state: Mutex<State>,
    pub sources: Sources,
    pub store: Store,
    pub password_hasher: PasswordHasher,
    pub file_reader: FileReader,
    pub mode: Mode,
    started_at: Timestamp,
    /// The runtime for tasks and saves. It is not the one that answers callers.
    pub background: Handle,
    task_queue: mpsc::UnboundedSender<QueuedTask>,
    /// Signalled when a task completes or a lock is released, so that waiting callers try again.
    pub progress: Notify,
    pub deadline_moved_earlier: Notify,
    pub save_needed: Notify,
    pub stop_requested: Notify,
    /// Held during a save, so that an older snapshot cannot overwrite a newer one.
    pub save_lock: tokio::sync::Mutex<()>,
}

/// A task of the lifecycle, with what the latest caller sent for its key.
pub struct QueuedTask {
    pub task: Task,
    pub request: Option<Arc<CredentialRequest>>,
    pub caller: Option<CallerSettings>,
}

/// The result of one attempt in [`Agent::wait_for`].
pub enum Attempt<T> {
    Done(T),
    /// Try again when there is progress, and at this time at the latest.
    Wait(Option<Timestamp>),
}

impl Agent {
    /// Returns the agent, and the queue from which the task runner takes its tasks.
    pub fn new(
        sources: Sources,
        store: Store,
        stored: Vec<Contents>,
        mode: Mode,
        background: Handle,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<QueuedTask>) {
        let now = Timestamp::now();
        let mut lifecycle = Lifecycle::new(u64::from_le_bytes(random_bytes()));
        let (mut failures, mut salt) = (Failures::default(), Key(random_bytes()));
        for contents in stored {
            lifecycle.restore(now, contents.lifecycle);
            (failures, salt) = (Failures::from(contents.failures), contents.salt);
        }
        if store.has_unsealed_copy() {
            lifecycle.mark_unsaved(SaveUrgency::Now);
        }
        let (task_queue, tasks) = mpsc::unbounded_channel();
        let agent = Self {
            state: Mutex::new(State::new(now, lifecycle, failures)),
            sources,
            store,
            password_hasher: PasswordHasher::new(salt),
            file_reader: FileReader::default(),
            mode,
            started_at: now,
            background,
            task_queue,
            progress: Notify::new(),
            deadline_moved_earlier: Notify::new(),
            save_needed: Notify::new(),
            stop_requested: Notify::new(),
            save_lock: tokio::sync::Mutex::new(()),
        };
        (Arc::new(agent), tasks)
    }

    /// Runs `change` with the state and the current time. Then queues any new tasks, shows any new
    /// notices, and wakes the timer or the saver if they have work.
    pub fn update<T>(&self, change: impl FnOnce(&mut State, Timestamp) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = state.read_clock();
        let result = change(&mut state, now);
        while !state.is_shutting_down
            && let Some(task) = state.lifecycle.poll_task()
        {
            let request = state.requests.get(&task.key).cloned();
            let caller = state.caller_for(&task).cloned();
            // The queue is closed only while the process exits.
            let _ = self.task_queue.send(QueuedTask { task, request, caller });
        }
        for notice in state.lifecycle.take_notices() {
            notifications::announce(&state, now, &notice, self.mode == Mode::User);
        }
        let deadline = state.lifecycle.next_deadline();
        if Timestamp::earliest(deadline, state.timer_deadline) != state.timer_deadline {
            state.timer_deadline = deadline;
            self.deadline_moved_earlier.notify_one();
        }
        if state.lifecycle.unsaved() >= SaveUrgency::Soon {
            self.save_needed.notify_one();
        }
        result
    }

    /// Repeats `attempt`, as an [`Self::update`], until it is done.
    pub async fn wait_for<T>(
        &self,
        mut attempt: impl FnMut(&mut State, Timestamp) -> Attempt<T>,
    ) -> T {
        loop {
            let progress = self.progress.notified();
            match self.update(|state, now| (attempt(state, now), now)) {
                (Attempt::Done(result), _) => return result,
                (Attempt::Wait(None), _) => progress.await,
                (Attempt::Wait(Some(deadline)), now) => {
                    let _ = tokio::time::timeout(deadline.since(now), progress).await;
                }
            }
        }
    }

    /// Gives a parsed request the keys under which its lease and login are stored. The strings
    /// "stretched" and "descendant" are part of the store's format.
    pub async fn derive_stored_keys(
        &self,
        mut request: CredentialRequest,
    ) -> Arc<CredentialRequest> {
        let spec = &mut request.spec;
        if request.key_derived_from_password {
            let hashed = self.password_hasher.hash(spec.login_key().unwrap_or(spec.key)).await;
            spec.key = Key::builder("stretched").part(hashed.0).part(spec.key.0).finish();
            if let Some(LoginKey::Interactive(key) | LoginKey::Unattended(key)) = &mut spec.login {
                *key = hashed;
            }
        }
        // A lease made with a parent's login must not be served after that login is logged out or
        // replaced by another user's. Both change the login's chain id, so the key includes it.
        if let (None, Some(parent)) = (spec.login, &request.parent) {
            let login = |key| self.update(|state, _| state.lifecycle.login(&key));
            let chain_id = parent.interactive_login.and_then(login).map(|(_, chain_id)| chain_id);
            spec.key = Key::builder("descendant").part(spec.key.0).optional_part(chain_id).finish();
        }
        Arc::new(request)
    }

    pub fn daemon_status(&self) -> DaemonStatus {
        let save_error = self.update(|state, _| state.save_error.clone());
        let unsaved = |error| format!("{error}; what has changed since is held in memory only");
        DaemonStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: self.started_at,
            store: self.store.kind(),
            store_path: self.store.path(),
            store_notes: self
                .store
                .notes()
                .iter()
                .cloned()
                .chain(save_error.map(unsaved))
                .collect(),
        }
    }

    pub fn login_ends(&self) -> Vec<LoginEnd> {
        self.update(|state, _| {
            state.lifecycle.login_ends(|label, login| {
                self.sources.named(&label.source)?.expected_login_end(login)
            })
        })
    }

    pub fn status(&self) -> Status {
        let daemon = self.daemon_status();
        self.update(|state, now| {
            state.lifecycle.handle_timeout(now);
            let mut logins = state.lifecycle.login_statuses();
            for status in logins.iter_mut().filter(|status| status.ends_at.is_none()) {
                if let Some(source) = self.sources.named(&status.label.source)
                    && let Some(id) = &status.id
                    && let Some(login) = state.lifecycle.login_with_id(id)
                    && let Some(end) = source.expected_login_end(login)
                {
                    status.set_expected_end(end, now);
                }
            }
            Status {
                daemon,
                logins,
                leases: state.lifecycle.lease_statuses(),
                failures: state.failures.recent(now),
            }
        })
    }
}
