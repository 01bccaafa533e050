//! When to serve, renew, check, back off and drop a credential.
//!
//! This crate is internal to the `kubecred` program: its items may change in any release.
//!
//! Nothing here reads a clock, a socket or a file. The daemon passes `now` and events to a
//! [`Lifecycle`], runs the [`Task`]s that it starts, and wakes it at its next deadline. Start
//! reading at [`Lifecycle::decide`]. What must stay true:
//!
//! - A lease is served only before the expiry printed with it, and only while its login is active.
//! - The local clock alone never erases a login that cannot be made again without a person.
//! - A key has at most one running task of each kind. A late result never overwrites newer state.
//! - A login's token is revoked only after the tasks that use it have completed. The lifecycle
//!   revokes leases only at a logout.

mod backoff;
mod checks;
mod clock;
mod complete;
mod decide;
mod decision;
mod decision_input;
mod early_tries;
mod exports;
mod lease_entry;
mod leases;
mod login_attempts;
mod login_entry;
mod login_issue_time;
mod login_logout;
mod logins;
mod revocations;
mod snapshot;
mod state;
mod status;
mod task;
#[cfg(test)]
mod tests;
mod timers;
mod timing;

pub use decision::{Caller, Decision, LockResponse, LoginUnavailable, RenewalDecision};
pub use login_logout::LoggedOut;
pub use snapshot::Snapshot;
pub use state::{Lifecycle, Notice, SaveUrgency};
pub use task::{Task, TaskId, TaskKind, TaskOutput};
