//! An agent inside one command, for `KUBECRED_DAEMON=off`.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::SaveUrgency;
use kubecred_os::Peer;
use kubecred_protocol::requests::Request;
use kubecred_protocol::{Error, Line, Paths, RequestEnvelope, ResponseEnvelope, Result, StoreKind};
use kubecred_sources::Sources;
use tokio::runtime::{Builder, Runtime};

use crate::agent::Agent;
use crate::daemon::build_runtime;
use crate::history::History;
use crate::mode::Mode;
use crate::session::{Session, handle};
use crate::shutdown::shut_down;
use crate::store::Store;
use crate::store_lock::StoreLock;
use crate::task_runner::run_tasks;

/// Longer than a daemon's, because no later process finishes a command's tasks.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_mins(2);

/// Dropping it finishes its tasks, saves, and unlocks the store.
pub struct InProcess {
    agent: Arc<Agent>,
    /// These two are `None` only after `shut_down`.
    session: Option<Session>,
    runtime: Option<Runtime>,
}

impl InProcess {
    /// Without a lock, no store is read or written.
    pub fn open(paths: &Paths, lock: Option<StoreLock>) -> Result<Self> {
        let (store, stored) = match lock {
            Some(lock) => Store::open(paths, lock, false)?,
            None => (Store::in_memory(None), Vec::new()),
        };
        let runtime = build_runtime(Builder::new_multi_thread().worker_threads(1))?;
        let (history, background) = (History::new(paths), runtime.handle().clone());
        let (agent, tasks) =
            Agent::new(Sources::new(), store, stored, history, Mode::InProcess, background);
        runtime.spawn(run_tasks(agent.clone(), tasks));
        runtime.spawn(agent.saver.clone().run());
        let session = Session::new(agent.clone(), Peer::current());
        Ok(Self { session: Some(session), agent, runtime: Some(runtime) })
    }

    /// Returns a function that says what the current request is waiting for.
    pub fn waiting_for(&self) -> impl Fn() -> Option<String> + Send + use<> {
        let waiting_for = self.session.as_ref().map(|session| session.waiting_for.clone());
        move || waiting_for.as_ref()?.get()
    }

    /// Handles an encoded request exactly as the daemon would.
    pub fn send<R: Request>(&mut self, request: &Line) -> Result<R::Response> {
        let unreadable = || Error::permanent("kubecred cannot read its own message");
        let request: RequestEnvelope<_> =
            serde_json::from_slice(request).map_err(|_| unreadable())?;
        let session = self.session.as_mut().expect("it is taken only at shutdown");
        let response = self.agent.background.block_on(handle(session, request.message));
        match ResponseEnvelope::decode(&response) {
            Some(ResponseEnvelope::Ok(response)) => Ok(response),
            Some(ResponseEnvelope::Err(error)) => Err(error),
            _ => Err(unreadable()),
        }
    }

    /// Does what dropping does, and returns whether every login is then on disk.
    pub fn close(mut self) -> bool {
        self.shut_down();
        self.agent.store.kind() != StoreKind::Memory
            && self.agent.state.update(|state, _| state.lifecycle.unsaved() < SaveUrgency::Now)
    }

    fn shut_down(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        self.session = None;
        runtime.block_on(shut_down(&self.agent, SHUTDOWN_TIMEOUT));
        runtime.shutdown_background();
        self.agent.store.unlock();
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        self.shut_down();
    }
}
