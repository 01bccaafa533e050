//! The mutable state that all connections and tasks share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kubecred_lifecycle::{Caller, Lifecycle, SaveUrgency, Task, TaskId, TaskOutput, error_of};
use kubecred_protocol::{Error, Label, LoginEnd, Result, Revocation, Timestamp};
use kubecred_sources::{CredentialRequest, Sources};

use crate::failures::Failures;
use crate::latest_requests::LatestRequests;
use crate::task_log::log_output;

/// If the wall clock and the monotonic clock move this far apart, the wall clock has stepped.
const CLOCK_STEP: Duration = Duration::from_secs(1);

pub struct State {
    pub lifecycle: Lifecycle,
    pub requests: LatestRequests,
    pub failures: Failures,
    /// The revocations that a `logout` is waiting for, each with its result once it has one.
    pub awaited_revocations: HashMap<TaskId, Option<Result<Revocation>>>,
    pub last_request_at: Instant,
    /// When the timer will next wake up.
    pub timer_deadline: Option<Timestamp>,
    /// Once this is set, no new task starts.
    pub is_shutting_down: bool,
    last_clock_reading: ClockReading,
}

/// The wall clock and the monotonic clock at one moment.
#[derive(Clone, Copy)]
struct ClockReading {
    wall: Timestamp,
    monotonic: Instant,
}

impl State {
    pub fn new(now: Timestamp, lifecycle: Lifecycle, failures: Failures) -> Self {
        Self {
            lifecycle,
            requests: LatestRequests::default(),
            failures,
            awaited_revocations: HashMap::new(),
            last_request_at: Instant::now(),
            timer_deadline: None,
            is_shutting_down: false,
            last_clock_reading: ClockReading { wall: now, monotonic: Instant::now() },
        }
    }

    /// Returns the wall-clock time, and tells the lifecycle of any step. A step forward cannot be
    /// distinguished from a suspend.
    pub fn read_clock(&mut self) -> Timestamp {
        let monotonic = Instant::now();
        let now = Timestamp::now();
        let last = self.last_clock_reading;
        self.last_clock_reading = ClockReading { wall: now, monotonic };
        let expected = last.wall + monotonic.duration_since(last.monotonic);
        let set_back = expected.since(now);
        if set_back > CLOCK_STEP {
            tracing::warn!("the clock was set back by {}s", set_back.as_secs());
            self.lifecycle.set_clock_back(now, set_back);
        } else if now.since(expected) > CLOCK_STEP {
            self.lifecycle.note_clock_jump();
        }
        now
    }

    /// Counts a request for a credential as a use, and keeps it for the tasks that it will need.
    pub fn record_use(
        &mut self,
        now: Timestamp,
        request: &Arc<CredentialRequest>,
        caller: &Caller,
    ) {
        self.requests.remember(request);
        self.lifecycle.record_use(now, &request.spec, caller);
    }

    pub fn forget_unused_requests(&mut self) {
        self.requests.forget_unused(&self.lifecycle);
    }

    pub fn login_ends(&self, sources: &Sources) -> Vec<LoginEnd> {
        let expected_end =
            |label: &Label, login: &_| sources.named(&label.source)?.expected_login_end(login);
        self.lifecycle.view().login_ends(expected_end)
    }

    pub fn record_failure(&mut self, now: Timestamp, label: &Label, error: &Error) {
        self.failures.record(now, label, error);
        self.lifecycle.mark_unsaved(SaveUrgency::AtExit);
    }

    /// Logs the result of a task, and passes it to the lifecycle.
    pub fn complete(&mut self, now: Timestamp, task: &Task, mut result: Result<TaskOutput>) {
        if let Some(error) = error_of(&mut result) {
            self.failures.record(now, &task.label, error);
            self.report_revocation(task.id, Err(error.clone()));
        } else if let Ok(output) = &result {
            log_output(now, &task.label, output);
            self.failures.forget_after_success(task, output);
            if let TaskOutput::Revoked(revocation) = output {
                self.report_revocation(task.id, Ok(revocation.clone()));
            }
        }
        self.lifecycle.complete(now, task.id, result);
    }

    fn report_revocation(&mut self, id: TaskId, result: Result<Revocation>) {
        self.awaited_revocations.entry(id).and_modify(|awaited| *awaited = Some(result));
    }
}
