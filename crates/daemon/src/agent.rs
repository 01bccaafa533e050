//! The lifecycle with a clock: the state that all connections and jobs share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kubecred_lifecycle::{JobId, Lifecycle, Unsaved};
use kubecred_protocol::{DaemonStatus, Key, Moment, Problem, Status};
use kubecred_sources::Placed;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};

use crate::Mode;
use crate::failures::Failures;
use crate::store::{Contents, Store};
use crate::stretch::Stretcher;

/// The wall clock losing this much against the monotonic one means that it was set back.
const CLOCK_STEP: Duration = Duration::from_secs(1);

pub struct Agent {
    state: Mutex<State>,
    pub store: Store,
    pub stretcher: Stretcher,
    pub mode: Mode,
    started_at: Moment,
    /// Where upstream work runs, away from the thread that answers callers.
    pub background: Handle,
    /// A job has landed or a turn has ended, so waiting callers should look again.
    pub progress: Notify,
    pub earlier_deadline: Notify,
    pub needs_saving: Notify,
    pub stop_asked: Notify,
    pub saving: tokio::sync::Mutex<()>,
}

pub struct State {
    pub lifecycle: Lifecycle,
    /// The latest order for each lease and login key.
    pub orders: HashMap<Key, Arc<Placed>>,
    pub failures: Failures,
    /// What came of the revocations that logouts are waiting for.
    pub revocations: HashMap<JobId, Option<Result<usize, Problem>>>,
    /// Limits the jobs under way at each server.
    pub lanes: HashMap<(String, String), Arc<Semaphore>>,
    pub last_request: Moment,
    /// When the timer will next look at the lifecycle.
    pub alarm: Option<Moment>,
    pub save_failure: Option<Problem>,
    /// No new job starts once the agent is closing.
    pub closing: bool,
    clock: (Moment, Instant),
}

impl Agent {
    pub fn new(store: Store, stored: Vec<Contents>, mode: Mode, background: Handle) -> Arc<Self> {
        let now = Moment::now();
        let mut lifecycle = Lifecycle::new(u64::from_le_bytes(random()));
        let (mut failures, mut salt) = (Failures::default(), Key(random()));
        let to_rewrite = store.has_unsealed_copy();
        for contents in stored {
            lifecycle.restore(now, contents.lifecycle);
            (failures, salt) = (Failures::from(contents.failures), contents.salt);
        }
        if to_rewrite {
            lifecycle.keep_unsaved(Unsaved::Logins);
        }
        Arc::new(Self {
            state: Mutex::new(State {
                lifecycle,
                orders: HashMap::new(),
                failures,
                revocations: HashMap::new(),
                lanes: HashMap::new(),
                last_request: now,
                alarm: None,
                save_failure: None,
                closing: false,
                clock: (now, Instant::now()),
            }),
            store,
            stretcher: Stretcher::new(salt),
            mode,
            started_at: now,
            background,
            progress: Notify::new(),
            earlier_deadline: Notify::new(),
            needs_saving: Notify::new(),
            stop_asked: Notify::new(),
            saving: tokio::sync::Mutex::new(()),
        })
    }

    /// Acts on the state, then starts whatever work that brought about.
    pub fn with<T>(self: &Arc<Self>, action: impl FnOnce(&mut State, Moment) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = state.read_clock();
        let result = action(&mut state, now);
        while !state.closing
            && let Some(job) = state.lifecycle.next_job()
        {
            self.start(&mut state, job);
        }
        for notice in state.lifecycle.take_notices() {
            self.announce(&state, now, &notice);
        }
        let deadline = state.lifecycle.next_deadline();
        if Moment::earliest(deadline, state.alarm) != state.alarm {
            state.alarm = deadline;
            self.earlier_deadline.notify_one();
        }
        if state.lifecycle.unsaved() >= Unsaved::Leases {
            self.needs_saving.notify_one();
        }
        result
    }

    /// Repeats `step` whenever there is progress, until it gives a result. Otherwise it gives the
    /// time at which to look again in any case.
    pub async fn until<T>(
        self: &Arc<Self>,
        mut step: impl FnMut(&mut State, Moment) -> Result<T, Option<Moment>>,
    ) -> T {
        loop {
            let progress = self.progress.notified();
            match self.with(|state, now| step(state, now).map_err(|at| at.map(|at| at.since(now))))
            {
                Ok(result) => return result,
                Err(Some(wait)) => drop(tokio::time::timeout(wait, progress).await),
                Err(None) => progress.await,
            }
        }
    }

    pub fn daemon_status(self: &Arc<Self>) -> DaemonStatus {
        let mut store_notes = self.store.notes().to_vec();
        store_notes.extend(self.with(|state, _| {
            state
                .save_failure
                .as_ref()
                .map(|problem| format!("{problem}; what has changed since is held in memory only"))
        }));
        DaemonStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: self.started_at,
            store: self.store.kind(),
            store_path: self.store.path(),
            store_notes,
        }
    }

    pub fn status(self: &Arc<Self>) -> Status {
        let daemon = self.daemon_status();
        self.with(|state, now| {
            state.lifecycle.advance(now);
            Status {
                daemon,
                logins: state.lifecycle.login_statuses(),
                leases: state.lifecycle.lease_statuses(),
                failures: state.failures.recent(now),
            }
        })
    }
}

impl State {
    /// Lets go of callers' secrets that nothing needs any more.
    pub fn forget_orders(&mut self) {
        let Self { orders, lifecycle, lanes, .. } = self;
        orders.retain(|key, _| lifecycle.knows(key));
        lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
    }

    /// A clock that jumps forward looks like a suspend, and is treated as one.
    fn read_clock(&mut self) -> Moment {
        let (monotonic, now) = (Instant::now(), Moment::now());
        let lost = (self.clock.0 + monotonic.duration_since(self.clock.1)).since(now);
        self.clock = (now, monotonic);
        if lost > CLOCK_STEP {
            tracing::warn!("the clock was set back by {}s", lost.as_secs());
            self.lifecycle.set_clock_back(now, lost);
        }
        now
    }
}

/// Straight from the system: aws-lc first gathers entropy for 20 ms, which a first call would wait for.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes
}
