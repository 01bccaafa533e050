//! Work for the driver, and what comes of it.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Key, Label, Lease, Login, Moment, Problem, Retirement, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub(crate) u64);

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// The lease, or for a task on a login, the login.
    pub key: Key,
    pub label: Label,
    pub task: Task,
    /// Whether a caller does it, rather than the driver.
    pub is_callers: bool,
    pub login: Option<Arc<Login>>,
    /// Marks every token made under this login, so that a logout can find them all.
    pub chain: String,
    /// The end of the login, which nothing made from it may outlive.
    pub not_after: Option<Moment>,
}

#[derive(Clone, Debug)]
pub enum Task {
    /// Make a login from a secret that the caller supplied.
    Establish,
    /// Make the login's successor.
    Roll,
    /// Make a lease. With the time until which its predecessor can be served.
    Issue(Option<Moment>),
    Check(Arc<Lease>),
    /// Give up the job's login. Save first, so that a crash cannot bring it back.
    Retire(Retirement),
}

#[derive(Debug)]
pub enum Outcome {
    Login(Login),
    /// A lease, and the login's successor if issuing used the login up.
    Lease(Lease, Option<Box<Login>>),
    /// Issuing used the login up, and gave its successor but no lease.
    Spent(Problem, Box<Login>),
    Verdict(Verdict),
    /// How many tokens the server deleted.
    Retired(usize),
}

/// Something to tell a person who is not looking at a terminal. Each is given once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    LoginEnding { key: Key, label: Label, at: Moment },
    LoginNeeded { key: Key, label: Label },
}

/// A job under way.
pub(crate) struct Flight {
    pub job: Job,
    pub login_key: Option<Key>,
    pub started: Moment,
    /// How far the clock has been set back since it started.
    pub set_back: Duration,
}

impl Flight {
    pub fn new(now: Moment, job: Job, login_key: Option<Key>) -> Self {
        Self { job, login_key, started: now, set_back: Duration::ZERO }
    }
}
