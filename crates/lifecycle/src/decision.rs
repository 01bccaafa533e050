//! A caller, and the decisions that the lifecycle makes for it.

use std::sync::Arc;

use kubecred_protocol::{Capabilities, Error, Lease, Timestamp};

use crate::task::TaskId;

/// The process that asks for a credential.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub capabilities: Capabilities,
    pub parent_pid: Option<u32>,
    /// When its request arrived. Any later result or failure is one that the caller waited for.
    pub arrived_at: Timestamp,
}

impl Caller {
    /// The daemon itself, when it needs a login or a parent credential.
    pub fn daemon(arrived_at: Timestamp) -> Self {
        Self { capabilities: Capabilities::NONE, parent_pid: None, arrived_at }
    }
}

#[derive(Debug)]
pub enum Decision {
    /// Print `lease` with this expiry. `start_renewal` tells the caller to start a background
    /// process that runs the wrapped plugin again.
    Serve {
        lease: Arc<Lease>,
        expires_at: Timestamp,
        start_renewal: bool,
    },
    /// Decide again when a task completes, or at this time.
    Wait(Option<Timestamp>),
    /// A person must log in. Holds the reason why the last login ended, if there was one.
    LoginNeeded(Option<String>),
    /// The caller runs the wrapped plugin, whose result completes this task.
    RunPlugin(TaskId),
    /// The caller must hand over to `kubecred`, which can run a wrapped plugin, and can find out
    /// whether there is a terminal that allows an early retry.
    HandOver,
    Fail(Error),
}

/// What a background process that renews a wrapped plugin's token should do.
#[derive(Debug)]
pub enum RenewalDecision {
    Wait(Timestamp),
    RunPlugin(TaskId),
    NotNeeded,
}

/// The answer to a caller that asks to prompt for a login.
#[derive(Debug, PartialEq, Eq)]
pub enum LockResponse {
    Acquired,
    /// Another process is logging in.
    Busy,
    /// Do not prompt. Holds the last attempt's error, if this caller was waiting for that attempt.
    Refused(Option<Error>),
}
