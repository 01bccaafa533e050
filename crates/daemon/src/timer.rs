//! Waking the lifecycle at its deadlines, and noticing when the daemon is idle.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{StoreKind, Timestamp};

use crate::agent::{Agent, Mode};
use crate::state::State;

/// A daemon with nothing to keep alive exits after this long without a request.
const IDLE_EXIT: Duration = Duration::from_mins(30);
/// The longest sleep while there is a rolling login. The timer may stop while the machine is
/// suspended, and a login that is renewed too late is lost.
const MAX_SLEEP_WITH_ROLLING_LOGIN: Duration = Duration::from_secs(30);
const FORGET_REQUESTS_INTERVAL: Duration = Duration::from_mins(1);

impl Agent {
    /// Returns when the daemon has been idle for long enough to exit.
    pub async fn run_timer(self: Arc<Self>) {
        let mut last_forgotten = Timestamp::now();
        loop {
            let sleep = self.update(|state, now| {
                state.lifecycle.handle_timeout(now);
                if now > last_forgotten + FORGET_REQUESTS_INTERVAL {
                    state.forget_unused_requests();
                    last_forgotten = now;
                }
                state.timer_deadline = state.lifecycle.next_deadline();
                self.next_sleep(state, now)
            });
            let Some(sleep) = sleep else { return };
            let _ = tokio::time::timeout(sleep, self.deadline_moved_earlier.notified()).await;
        }
    }

    /// `None` when it is time to exit.
    fn next_sleep(&self, state: &State, now: Timestamp) -> Option<Duration> {
        match state.timer_deadline.map(|deadline| deadline.since(now)) {
            Some(sleep) if state.lifecycle.has_rolling_login() => {
                Some(sleep.min(MAX_SLEEP_WITH_ROLLING_LOGIN))
            }
            Some(sleep) => Some(sleep),
            None if self.must_keep_running(state) => Some(IDLE_EXIT),
            None => Some((state.last_request_at + IDLE_EXIT).since(now)).filter(|it| !it.is_zero()),
        }
    }

    fn must_keep_running(&self, state: &State) -> bool {
        self.mode == Mode::Run
            || state.save_error.is_some()
            || self.store.kind() == StoreKind::Memory && state.lifecycle.has_credentials()
            || state.lifecycle.running_tasks().next().is_some()
    }
}
