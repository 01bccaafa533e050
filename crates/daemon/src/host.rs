//! The processes that an agent can live in.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Ask, LoggedOut, Places, Problem, Selection};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::agent::Agent;
use crate::server::Server;
use crate::session::Session;
use crate::store::Store;
use crate::sys::{Event, Listener, Signals};
use crate::{Lock, file_problem};

/// How long a stopping daemon waits for tokens that are being made.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// A lone command has nobody to finish its work for it.
const ALONE_PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The user's daemon.
    Daemon,
    /// The private daemon of `kubecred run`.
    Job,
    /// Inside one command, with `KUBECRED_DAEMON=off`.
    Alone,
}

/// An agent behind a socket. Callers are answered on the thread that serves, and all else happens
/// on another, so that no handshake or save delays a warm call.
pub struct Daemon {
    agent: Arc<Agent>,
    listener: Listener,
    signals: Signals,
    front: Runtime,
    background: Runtime,
}

impl Daemon {
    /// Opens the store and listens.
    pub fn open(places: &Places, lock: Lock, mode: Mode) -> Result<Self, Problem> {
        crate::sys::allow_many_connections();
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        crate::sys::give_back_large_buffers();
        let front = runtime(&mut Builder::new_current_thread())?;
        let background = runtime(Builder::new_multi_thread().worker_threads(1))?;
        let entered = front.enter();
        let signals =
            Signals::new(mode == Mode::Daemon).map_err(|it| Problem::lasting(it.to_string()))?;
        let (store, stored) = match mode {
            Mode::Job => (Store::in_memory(Some(lock)), Vec::new()),
            _ => Store::open(places, lock)?,
        };
        let listener = Listener::bind(places)
            .map_err(|it| file_problem("listen on", &places.socket(), &it))?;
        drop(entered);
        store.sign_as_daemon();
        tracing::info!(
            "started, version {}, {} store",
            env!("CARGO_PKG_VERSION"),
            store.kind().name()
        );
        let agent = Agent::new(store, stored, mode, background.handle().clone());
        Ok(Self { agent, listener, signals, front, background })
    }

    /// Serves until `end` comes, the daemon is told to stop, or it has long been at rest. A job's
    /// daemon then logs everything out.
    pub fn serve<T>(self, end: impl Future<Output = T>) -> (Option<T>, Vec<LoggedOut>) {
        let Self { agent, mut listener, mut signals, front, background } = self;
        background.spawn(agent.clone().keep_saving());
        let mut at_rest = background.spawn(agent.clone().keep_time());
        let server = Arc::new(Server::default());
        let result = front.block_on(async {
            let mut end = std::pin::pin!(end);
            let mut conversations = JoinSet::new();
            let ended = loop {
                tokio::select! {
                    biased;
                    event = signals.next() => match event {
                        Event::Terminate => break None,
                        Event::Nudge if agent.store.is_lost() => break None,
                        Event::Nudge => listener.mend(),
                    },
                    () = agent.stop_asked.notified() => break None,
                    _ = &mut at_rest => break None,
                    ended = &mut end => break Some(ended),
                    Some(_) = conversations.join_next() => {}
                    stream = listener.accept() => drop(conversations.spawn(server.clone().converse(agent.clone(), stream))),
                }
            };
            listener.close(!agent.store.is_lost());
            let logged_out = if agent.mode == Mode::Job {
                // A caller that is still waiting would log in again.
                conversations.shutdown().await;
                agent.log_out(&Selection::default(), true, None).await
            } else {
                // `stop` learns that the store is free when its connection closes.
                conversations.detach_all();
                Vec::new()
            };
            agent.wind_down(STOP_PATIENCE).await;
            (ended, logged_out)
        });
        tracing::info!("stopped");
        background.shutdown_background();
        agent.store.release();
        front.shutdown_background();
        result
    }
}

/// An agent inside one command. Dropping it finishes its work and frees the store.
pub struct Alone {
    agent: Arc<Agent>,
    session: Option<Session>,
    runtime: Option<Runtime>,
}

impl Alone {
    /// With no lock, there is nowhere to write and nothing is kept.
    pub fn open(places: &Places, lock: Option<Lock>) -> Result<Self, Problem> {
        let (store, stored) = match lock {
            Some(lock) => Store::open(places, lock)?,
            None => (Store::in_memory(None), Vec::new()),
        };
        let runtime = runtime(Builder::new_multi_thread().worker_threads(1))?;
        let agent = Agent::new(store, stored, Mode::Alone, runtime.handle().clone());
        runtime.spawn(agent.clone().keep_saving());
        Ok(Self { session: Some(Session::new(agent.clone())), agent, runtime: Some(runtime) })
    }

    pub fn exchange<T: DeserializeOwned>(&mut self, ask: Ask) -> Result<T, Problem> {
        let session = self.session.as_mut().expect("it is taken only on drop");
        let done = self.agent.background.block_on(session.answer(ask))?;
        let answer = serde_json::to_value(done).and_then(serde_json::from_value);
        answer.map_err(|_| Problem::lasting("the answer is not of the kind asked for"))
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        self.session = None;
        self.agent.background.block_on(self.agent.wind_down(ALONE_PATIENCE));
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        self.agent.store.release();
    }
}

fn runtime(builder: &mut Builder) -> Result<Runtime, Problem> {
    builder.enable_all().build().map_err(|error| Problem::passing(format!("cannot start: {error}")))
}
