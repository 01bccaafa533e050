//! Waking the lifecycle at its deadlines, and noticing when the daemon is idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kubecred_protocol::{StoreKind, Timestamp};

use crate::agent::Agent;
use crate::mode::Mode;
use crate::state::State;

/// A daemon with nothing to keep alive exits after this long without a request.
const IDLE_EXIT: Duration = Duration::from_mins(30);
/// The longest sleep while there is a rolling login. The timer may stop while the machine is
/// suspended, and a login that is renewed too late is lost.
const MAX_SLEEP_WITH_ROLLING_LOGIN: Duration = Duration::from_secs(30);
const FORGET_REQUESTS_INTERVAL: Duration = Duration::from_mins(1);

/// Returns when the daemon has been idle for long enough to exit.
pub async fn run(agent: Arc<Agent>) {
    let mut last_forgotten = Instant::now();
    loop {
        let sleep = agent.state.update(|state, now| {
            state.lifecycle.handle_timeout(now);
            if last_forgotten.elapsed() > FORGET_REQUESTS_INTERVAL {
                state.forget_unused_requests();
                last_forgotten = Instant::now();
            }
            state.timer_deadline = state.lifecycle.next_deadline();
            next_sleep(&agent, state, now)
        });
        let Some(sleep) = sleep else { return };
        let _ = tokio::time::timeout(sleep, agent.state.deadline_moved_earlier.notified()).await;
    }
}

/// `None` when it is time to exit.
fn next_sleep(agent: &Agent, state: &State, now: Timestamp) -> Option<Duration> {
    match state.timer_deadline.map(|deadline| deadline.since(now)) {
        Some(sleep) if state.lifecycle.view().has_rolling_login() => {
            Some(sleep.min(MAX_SLEEP_WITH_ROLLING_LOGIN))
        }
        Some(sleep) => Some(sleep),
        None if must_keep_running(agent, state) => Some(IDLE_EXIT),
        None => IDLE_EXIT.checked_sub(state.last_request_at.elapsed()),
    }
}

fn must_keep_running(agent: &Agent, state: &State) -> bool {
    agent.mode == Mode::Run
        || agent.saver.last_error().is_some()
        || agent.store.kind() == StoreKind::Memory && state.lifecycle.view().has_credentials()
        || state.lifecycle.running_tasks().next().is_some()
}
