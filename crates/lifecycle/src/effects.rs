//! What the lifecycle asks of the daemon: tasks to run, notices to show, and saves.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kubecred_protocol::{Key, Label, Timestamp};

use crate::clock::{Shift, ShiftTimes, holds_no_time, shift_every_field};
use crate::task::{RunningTask, Task, TaskId};

#[derive(Default)]
pub struct Effects {
    pub tasks: Tasks,
    pub notices: Vec<Notice>,
    pub unsaved: SaveUrgency,
}

shift_every_field! { Effects: tasks, notices, unsaved }

impl Effects {
    pub fn save(&mut self, urgency: SaveUrgency) {
        self.unsaved = self.unsaved.max(urgency);
    }
}

/// Something to tell a user who is not looking at a terminal. Each notice is sent once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    LoginEnding { key: Key, label: Label, at: Timestamp },
    LoginNeeded { key: Key, label: Label },
}

impl ShiftTimes for Notice {
    fn shift(&mut self, by: Shift) {
        match self {
            Self::LoginEnding { key: _, label: _, at } => at.shift(by),
            Self::LoginNeeded { key: _, label: _ } => {}
        }
    }
}

/// How soon the changes since the last snapshot must be saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SaveUrgency {
    #[default]
    Nothing,
    AtExit,
    Soon,
    Now,
}

holds_no_time! { SaveUrgency }

/// The tasks that have started and not completed.
#[derive(Default)]
pub struct Tasks {
    running: BTreeMap<TaskId, RunningTask>,
    /// The running tasks that the daemon has not polled yet.
    queue: VecDeque<Task>,
    last_id: u64,
}

shift_every_field! { Tasks: running, queue, last_id }

impl Tasks {
    pub fn next_id(&mut self) -> TaskId {
        self.last_id += 1;
        TaskId(self.last_id)
    }

    /// `throttled_until` is the end of the `Retry-After` that applies to the task.
    pub fn start(&mut self, now: Timestamp, task: Task, throttled_until: Timestamp) {
        if !task.runs_in_caller {
            self.queue.push_back(task.clone());
        }
        let running = RunningTask {
            ignores_retry_after: now < throttled_until && !task.runs_in_caller,
            task,
            started_at: now,
            clock_set_back: Duration::ZERO,
        };
        self.running.insert(running.task.id, running);
    }

    pub fn poll(&mut self) -> Option<Task> {
        self.queue.pop_front()
    }

    pub fn finish(&mut self, id: TaskId) -> Option<RunningTask> {
        self.running.remove(&id)
    }

    /// Oldest first.
    pub fn running(&self) -> impl Iterator<Item = &Task> {
        self.running.values().map(|running| &running.task)
    }

    pub fn note_clock_set_back(&mut self, by: Duration) {
        for running in self.running.values_mut() {
            running.clock_set_back += by;
        }
    }
}
