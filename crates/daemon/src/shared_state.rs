//! The lock around the [`State`], and the signals that a change to it sends.
//!
//! Every change goes through [`SharedState::update`], which passes on the work that the change causes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_lifecycle::{SaveUrgency, Task};
use kubecred_protocol::Timestamp;
use kubecred_sources::{CallerSettings, CredentialRequest};
use tokio::sync::{Notify, mpsc};

use crate::latest_requests::LeaseRequest;
use crate::mode::Mode;
use crate::notifications::Notifications;
use crate::state::State;

pub struct SharedState {
    state: Mutex<State>,
    notifications: Mutex<Notifications>,
    task_queue: mpsc::UnboundedSender<QueuedTask>,
    /// Signalled when a task completes or a lock is released, so that waiting callers try again.
    pub progress: Notify,
    pub deadline_moved_earlier: Notify,
    pub save_needed: Notify,
    pub stop_requested: Notify,
}

/// A task of the lifecycle, with what the latest caller sent for its key.
pub struct QueuedTask {
    pub task: Task,
    pub lease_request: Option<Arc<LeaseRequest>>,
    pub login_request: Option<Arc<CredentialRequest>>,
    pub caller: Option<CallerSettings>,
}

/// The result of one attempt in [`SharedState::wait_for`].
pub enum Attempt<T> {
    Done(T),
    /// Try again when there is progress, and at this time at the latest.
    Wait(Option<Timestamp>),
}

impl SharedState {
    pub fn new(state: State, mode: Mode, task_queue: mpsc::UnboundedSender<QueuedTask>) -> Self {
        Self {
            state: Mutex::new(state),
            notifications: Mutex::new(Notifications::new(mode)),
            task_queue,
            progress: Notify::new(),
            deadline_moved_earlier: Notify::new(),
            save_needed: Notify::new(),
            stop_requested: Notify::new(),
        }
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
            let lease_request = state.requests.of_lease(&task.key).cloned();
            let login_request = state.requests.of_login(&task.key).cloned();
            let caller = state.requests.caller_for(&task).cloned();
            // The queue is closed only while the process exits.
            let _ = self.task_queue.send(QueuedTask { task, lease_request, login_request, caller });
        }
        self.notifications.lock().unwrap_or_else(PoisonError::into_inner).update(&mut state, now);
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
            let (outcome, now) = self.update(|state, now| (attempt(state, now), now));
            match outcome {
                Attempt::Done(result) => return result,
                Attempt::Wait(None) => progress.await,
                Attempt::Wait(Some(deadline)) => {
                    let _ = tokio::time::timeout(deadline.since(now), progress).await;
                }
            }
        }
    }

    /// Waits until `is_busy` is false, but no longer than `timeout`.
    pub async fn wait_while(&self, timeout: Duration, is_busy: impl Fn(&State) -> bool) {
        let check = |state: &mut State, _| {
            if is_busy(state) { Attempt::Wait(None) } else { Attempt::Done(()) }
        };
        let _ = tokio::time::timeout(timeout, self.wait_for(check)).await;
    }
}
