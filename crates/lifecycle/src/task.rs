//! Tasks: the work that the lifecycle asks a source to do, and its results.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{
    BatchValidity, Error, Issued, Key, Label, Lease, Login, Revocation, RevocationReason,
    Timestamp, Validity,
};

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

impl Task {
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
    /// Ask the server when the login's token was made, because the local clock may be wrong.
    ReadIssueTime,
    /// Make a lease. If it replaces one, the old lease can be served until `old_lease_until`.
    Issue { old_lease_until: Option<Timestamp> },
    /// Ask the server whether the lease still works.
    Check(Arc<Lease>),
    /// Ask the server about these leases of one login together.
    CheckBatch(Vec<(Key, Arc<Lease>)>),
    /// Revoke the task's login. Save the store first, so that a crash cannot restore that login.
    Revoke(RevocationReason),
}

#[derive(Debug)]
pub enum TaskOutput {
    Login(Box<Login>),
    Issued(Box<Issued>),
    Checked(Validity),
    CheckedBatch(BatchValidity),
    /// When the login's token was made, on the local clock. `None` if the server cannot say.
    IssueTime(Option<Timestamp>),
    Revoked(Revocation),
}

impl TaskOutput {
    /// The error that an output holds in place of a lease.
    pub(crate) fn error_mut(&mut self) -> Option<&mut Error> {
        let Self::Issued(issued) = self else { return None };
        issued.lease.as_mut().err()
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
