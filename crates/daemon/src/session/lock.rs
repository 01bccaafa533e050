//! A session, and the lock that it may hold.
//!
//! Only one caller at a time may log in, run a wrapped plugin or ask for approval for a key. That
//! caller's session holds a [`HeldLock`] until it has the result or disconnects.

use std::sync::Arc;

use kubecred_lifecycle::{TaskId, TaskOutput};
use kubecred_os::Peer;
use kubecred_protocol::desktop::Answer;
use kubecred_protocol::{Error, Key, Label, Result};

use crate::agent::Agent;
use crate::guard::Subject;
use crate::waiting::WaitingFor;

/// The daemon's side of one connection.
pub struct Session {
    pub(super) agent: Arc<Agent>,
    /// The process that connected.
    pub peer: Peer,
    pub(super) lock: Option<HeldLock>,
    pub waiting_for: WaitingFor,
}

pub(super) enum HeldLock {
    Login { key: Key, label: Label, parent_pid: Option<u32> },
    Plugin { task: TaskId },
    Question { key: Key, subject: Subject },
}

impl Session {
    pub fn new(agent: Arc<Agent>, peer: Peer) -> Self {
        Self { agent, peer, lock: None, waiting_for: WaitingFor::default() }
    }

    pub fn holds_lock(&self) -> bool {
        self.lock.is_some()
    }

    /// Wakes the callers who waited for the submitted login or lease.
    pub(super) fn unlock_after_success(&mut self) {
        self.lock = None;
        self.agent.state.progress.notify_waiters();
    }

    /// Releases the lock without storing a login or lease. `error` is `None` if there is nothing to
    /// report, as when the caller disconnected or sent another request.
    pub(super) fn release_lock(&mut self, error: Option<Error>) {
        match (self.lock.take(), error) {
            (None, _) => return,
            (Some(HeldLock::Question { key, .. }), _) => self.finish_question(key, None),
            (Some(HeldLock::Plugin { task, .. }), Some(error)) => {
                self.complete_plugin_task(task, Err(error));
            }
            (Some(HeldLock::Plugin { task, .. }), None) => {
                self.agent.state.update(|state, now| state.lifecycle.abandon(now, task));
            }
            (Some(HeldLock::Login { key, label, parent_pid }), error) => {
                self.agent.state.update(|state, now| {
                    if let Some(error) = &error {
                        state.record_failure(now, &label, error);
                    }
                    state.lifecycle.release_login_lock(now, key, parent_pid, error);
                });
            }
        }
        self.agent.state.progress.notify_waiters();
    }

    /// Wakes the callers who waited for the answer.
    pub(super) fn finish_question(&self, key: Key, answer: Option<Answer>) {
        let shared = &self.agent.state;
        shared.update(|state, now| {
            state.lifecycle.consent().approvals().finish_question(now, key, answer);
        });
        shared.progress.notify_waiters();
    }

    pub(super) fn complete_plugin_task(&self, id: TaskId, result: Result<TaskOutput>) {
        self.agent.state.update(|state, now| {
            let task = state.lifecycle.running_tasks().find(|task| task.id == id).cloned();
            task.inspect(|task| state.complete(now, task, result));
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.release_lock(None);
    }
}
