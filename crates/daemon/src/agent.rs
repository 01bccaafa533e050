//! The agent: the parts that connections and tasks share. It is the same in the daemon and in a
//! command that works without one.

use std::sync::Arc;

use kubecred_lifecycle::{Lifecycle, SaveUrgency};
use kubecred_protocol::{DaemonStatus, Key, LoginEnd, Result, Status, Timestamp};
use kubecred_sources::{Policy, Sources};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::failures::Failures;
use crate::history::History;
use crate::mode::Mode;
use crate::parsing::RequestParser;
use crate::random::random_bytes;
use crate::saving::Saver;
use crate::shared_state::{QueuedTask, SharedState};
use crate::state::State;
use crate::store::{Contents, Store};

pub struct Agent {
    pub state: Arc<SharedState>,
    pub parser: RequestParser,
    pub saver: Arc<Saver>,
    pub store: Arc<Store>,
    pub history: Arc<History>,
    pub sources: Sources,
    pub mode: Mode,
    /// The runtime for tasks and saves. It is not the one that answers callers.
    pub background: Handle,
    started_at: Timestamp,
}

impl Agent {
    /// Returns the agent, and the queue from which the task runner takes its tasks.
    pub fn new(
        sources: Sources,
        store: Store,
        stored: Vec<Contents>,
        history: Arc<History>,
        mode: Mode,
        background: Handle,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<QueuedTask>) {
        let now = Timestamp::now();
        let mut lifecycle = Lifecycle::new(u64::from_le_bytes(random_bytes()));
        lifecycle.stores_approvals = mode == Mode::InProcess;
        let mut failures = Failures::default();
        let mut salt = Key(random_bytes());
        for mut contents in stored {
            contents.lifecycle.update_logins(|label, login| {
                if store.shared_logins.contains(&login.id) {
                    // Every process that copies a read-only store would leave a token behind.
                    login.replacement = None;
                } else if let Some(source) = sources.named(&label.source) {
                    source.upgrade_login(login);
                }
            });
            lifecycle.restore(now, contents.lifecycle);
            failures = Failures::from(contents.failures);
            salt = contents.salt;
        }
        if store.has_unsealed_copy() {
            lifecycle.mark_unsaved(SaveUrgency::Now);
        }
        let (task_queue, tasks) = mpsc::unbounded_channel();
        let state =
            Arc::new(SharedState::new(State::new(now, lifecycle, failures), mode, task_queue));
        let store = Arc::new(store);
        let parser = RequestParser::new(sources.clone(), state.clone(), salt);
        let saver = Saver::new(
            state.clone(),
            store.clone(),
            sources.clone(),
            salt,
            mode,
            background.clone(),
        );
        let saver = Arc::new(saver);
        let agent = Self {
            state,
            parser,
            saver,
            store,
            history,
            sources,
            mode,
            background,
            started_at: now,
        };
        (Arc::new(agent), tasks)
    }

    /// The policy for one request or task. It is an error if the policy forbids the store, which
    /// then serves only to log out.
    pub async fn policy(&self) -> Result<Arc<Policy>> {
        let policy = Policy::current().await?;
        policy.check_store(self.store.kind())?;
        Ok(policy)
    }

    pub fn daemon_status(&self) -> DaemonStatus {
        let unsaved = |error| format!("{error}; what has changed since is held in memory only");
        let mut store_notes = self.store.notes();
        store_notes.extend(self.saver.last_error().map(unsaved));
        DaemonStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: self.started_at,
            store: self.store.kind(),
            store_path: self.store.path(),
            store_notes,
        }
    }

    pub fn login_ends(&self) -> Vec<LoginEnd> {
        self.state.update(|state, _| state.login_ends(&self.sources))
    }

    pub fn status(&self) -> Status {
        let daemon = self.daemon_status();
        self.state.update(|state, now| {
            state.lifecycle.handle_timeout(now);
            let mut logins = state.lifecycle.view().login_statuses();
            for status in logins.iter_mut().filter(|status| status.ends_at.is_none()) {
                if let Some(source) = self.sources.named(&status.label.source)
                    && let Some(id) = &status.id
                    && let Some(login) = state.lifecycle.view().login_with_id(id)
                    && let Some(end) = source.expected_login_end(login)
                {
                    status.set_expected_end(end, now);
                }
            }
            Status {
                daemon,
                logins,
                leases: state.lifecycle.view().lease_statuses(),
                failures: state.failures.recent(now),
                is_locked: state.lifecycle.view().is_locked(),
            }
        })
    }
}
