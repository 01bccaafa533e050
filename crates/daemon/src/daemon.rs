//! The daemon process: an agent behind a socket.
//!
//! One thread answers callers. Tasks, saves, log writes and the reading of callers' files run on
//! others, so that none of them delays a warm call.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::requests::LogoutResult;
use kubecred_protocol::{Error, Paths, Result, file_error};
use kubecred_sources::Sources;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::agent::Agent;
use crate::history::History;
use crate::logs::WriterThread;
use crate::mode::Mode;
use crate::revocations::log_out_all;
use crate::server::SocketServer;
use crate::shutdown::shut_down;
use crate::signals::Signals;
use crate::store::Store;
use crate::store_lock::StoreLock;
use crate::sys::Listener;
use crate::task_runner::run_tasks;
use crate::timer;

/// How long a stopping daemon waits for tokens that are being created or revoked.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// Each different call that waits for a hung mount occupies a thread. Tokio's own limit of 512
/// would let one script use them all.
const MAX_FILE_THREADS: usize = 1 << 20;

pub struct Daemon {
    agent: Arc<Agent>,
    listener: Listener,
    signals: Signals,
    /// Answers callers, on the thread that calls [`Self::serve`].
    foreground: Runtime,
    background: Runtime,
}

impl Daemon {
    /// Opens the store and starts listening.
    pub fn open(paths: &Paths, lock: StoreLock, mode: Mode) -> Result<Self> {
        kubecred_os::raise_open_file_limit();
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        crate::sys::tune_allocator();
        let foreground =
            build_runtime(Builder::new_current_thread().max_blocking_threads(MAX_FILE_THREADS))?;
        let background = build_runtime(Builder::new_multi_thread().worker_threads(1))?;
        let entered = foreground.enter();
        let signals = Signals::catch(mode)
            .map_err(|error| Error::transient(format!("cannot catch signals: {error}")))?;
        let (store, stored) = match mode {
            Mode::Run => (Store::in_memory(Some(lock)), Vec::new()),
            Mode::User | Mode::InProcess => Store::open(paths, lock, true)?,
        };
        let listener =
            Listener::bind(paths).map_err(|it| file_error("listen on", &paths.socket(), &it))?;
        drop(entered);
        store.write_pid_file();
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!("started, version {version}, {} store", store.kind().name());
        let history = History::new(paths);
        let (agent, tasks) =
            Agent::new(Sources::new(), store, stored, history, mode, background.handle().clone());
        background.spawn(run_tasks(agent.clone(), tasks));
        Ok(Self { agent, listener, signals, foreground, background })
    }

    /// Serves until `end` resolves, the daemon is told to stop, or it has long been idle. The
    /// private daemon of `kubecred run` then logs out of everything, and returns the results.
    pub fn serve<T>(self, end: impl Future<Output = T>) -> (Option<T>, Vec<LogoutResult>) {
        let Self { agent, mut listener, signals, foreground, background } = self;
        let log_writer = WriterThread::start();
        background.spawn(agent.saver.clone().run());
        let mut idle = background.spawn(timer::run(agent.clone()));
        let server = Arc::new(SocketServer::new(agent.clone()));
        let result = foreground.block_on(async {
            let mut end = std::pin::pin!(end);
            let mut connections = JoinSet::new();
            let ended = loop {
                tokio::select! {
                    biased;
                    () = signals.arrived.notified() => {
                        if signals.take_termination() || agent.store.is_lock_deleted() {
                            break None;
                        }
                        listener.rebind_if_deleted();
                    }
                    () = agent.state.stop_requested.notified() => break None,
                    _ = &mut idle => break None,
                    ended = &mut end => break Some(ended),
                    Some(_) = connections.join_next() => {}
                    stream = listener.accept() => drop(connections.spawn(server.clone().serve(stream))),
                }
            };
            listener.close(!agent.store.is_lock_deleted());
            let logged_out = if agent.mode == Mode::Run {
                // Connections end first, because a waiting caller would log in again.
                connections.shutdown().await;
                log_out_all(&agent).await
            } else {
                // Connections stay open: `daemon stop` takes their closing to mean that the store
                // is free.
                connections.detach_all();
                Vec::new()
            };
            shut_down(&agent, SHUTDOWN_TIMEOUT).await;
            (ended, logged_out)
        });
        tracing::info!("stopped");
        drop(log_writer);
        background.shutdown_background();
        agent.store.unlock();
        foreground.shutdown_background();
        result
    }
}

pub fn build_runtime(builder: &mut Builder) -> Result<Runtime> {
    builder.enable_all().build().map_err(|error| Error::transient(format!("cannot start: {error}")))
}
