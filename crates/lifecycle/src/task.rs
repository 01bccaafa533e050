//! Tasks: the work that the lifecycle asks a source to do, and its results.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{
    BatchValidity, Error, Issued, Key, Label, Lease, Login, Result, Revocation, RevocationAttempt,
    Timestamp, TokenToRevoke, Validity,
};

use crate::clock::{Shift, ShiftTimes, holds_no_time, shift_every_field};

/// Ids increase, so a smaller id means an older task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub(crate) u64);

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    /// The key of the lease or login that the task acts on.
    pub key: Key,
    /// `None` for a lease that needs no login.
    pub login_key: Option<Key>,
    pub label: Label,
    pub kind: TaskKind,
    /// Whether a caller runs the task, and not the daemon.
    pub runs_in_caller: bool,
    pub login: Option<Arc<Login>>,
    /// Marks every token made from this login, so that a logout can find them all.
    pub chain_id: String,
    /// No token made from the login may last beyond this.
    pub login_ends_at: Option<Timestamp>,
}

// A task keeps the times that its source was given. `RunningTask::correct_times` moves the output.
holds_no_time! { Task, TaskId }

impl Task {
    /// Whether the task's login has a first token that is to be replaced, or has been.
    pub fn uses_first_token(&self) -> bool {
        self.login.as_ref().is_some_and(|login| login.replacement.is_some())
    }

    /// The keys that the task acts on. Only a batch has more than one.
    pub(crate) fn keys(&self) -> Vec<Key> {
        match &self.kind {
            TaskKind::CheckBatch(leases) => leases.iter().map(|(key, _)| *key).collect(),
            _ => vec![self.key],
        }
    }
}

#[derive(Clone, Debug)]
pub enum TaskKind {
    /// Log in with a secret that the caller supplied.
    LogIn,
    /// Replace a rolling login's token.
    RenewLogin,
    /// Ask the server whether it accepts the login's token, and when that token was made.
    VerifyLogin,
    /// Make a lease. If it replaces one, the old lease can be served until `old_lease_until`.
    Issue { old_lease_until: Option<Timestamp> },
    /// Ask the server whether the lease still works.
    Check(Arc<Lease>),
    /// Ask the server about these leases of one login together.
    CheckBatch(Vec<(Key, Arc<Lease>)>),
    /// Revoke tokens. Save the store first, so that a crash cannot restore them.
    Revoke(Box<RevocationAttempt>),
}

#[derive(Debug)]
pub enum TaskOutput {
    Login(Box<Login>),
    Issued(Box<Issued>),
    Checked(Validity),
    CheckedBatch(BatchValidity),
    /// The server accepts the login's token. If the server says when the token was made, this holds
    /// that time on the local clock.
    Verified(Option<Timestamp>),
    /// The source has no way to verify a login, so it sent no request.
    CannotVerify,
    Revoked(Revocation),
    /// An attempt at a revocation failed, and these tokens are left.
    NotRevoked(Vec<TokenToRevoke>, Error),
}

/// The error that a task failed with, or that its output holds in place of a lease.
pub fn error_of(result: &mut Result<TaskOutput>) -> Option<&mut Error> {
    match result {
        Ok(TaskOutput::Issued(issued)) => issued.lease.as_mut().err(),
        Ok(TaskOutput::NotRevoked(_, error)) | Err(error) => Some(error),
        Ok(_) => None,
    }
}

pub struct RunningTask {
    pub task: Task,
    pub started_at: Timestamp,
    /// How far the clock has been set back since the task started.
    pub clock_set_back: Duration,
    /// A person's call started the task before a `Retry-After` had passed.
    pub ignores_retry_after: bool,
}

shift_every_field! { RunningTask: task, started_at, clock_set_back, ignores_retry_after }

impl RunningTask {
    /// Corrects an output whose source may have read the clock before it was set back.
    pub fn correct_times(&self, output: &mut TaskOutput) {
        if self.clock_set_back.is_zero() {
            return;
        }
        match output {
            TaskOutput::Login(login) => self.correct_login(login),
            TaskOutput::Issued(issued) => {
                if let Ok(lease) = &mut issued.lease {
                    lease.shift(self.shift_of_new_token(lease.issued_at));
                }
                if let Some(login) = &mut issued.renewed_login {
                    self.correct_login(login);
                }
            }
            // A verification is repeated if the clock was set back while it ran.
            TaskOutput::Verified(_)
            | TaskOutput::CannotVerify
            | TaskOutput::Checked(_)
            | TaskOutput::CheckedBatch(_)
            | TaskOutput::Revoked(_)
            | TaskOutput::NotRevoked(..) => {}
        }
    }

    fn correct_login(&self, login: &mut Login) {
        // Times that the source copied from the task's login are from before the clock changed.
        let shift_of_copy = Shift::back(self.clock_set_back);
        match &self.task.login {
            None => login.shift(self.shift_of_new_token(login.issued_at)),
            Some(used) if used.issued_at == login.issued_at => login.shift(shift_of_copy),
            // A renewed login has a new token, and a copy of the old login's limits.
            Some(_) => {
                let mut limits = login.renewal;
                limits.shift(shift_of_copy);
                login.shift(self.shift_of_new_token(login.issued_at));
                login.renewal = limits;
            }
        }
    }

    /// The source may have read the clock before the step or after it. Moving the issue time no
    /// further back than the task's start is safe in both cases.
    fn shift_of_new_token(&self, issued_at: Timestamp) -> Shift {
        Shift::back(issued_at.since(self.started_at).min(self.clock_set_back))
    }
}
