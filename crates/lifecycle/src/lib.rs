//! When to serve, renew, check, back off and drop a credential.
//!
//! This crate is internal to the `kubecred` program: its items may change in any release.
//!
//! Nothing here reads a clock, a socket or a file. The daemon passes `now` and events to a
//! [`Lifecycle`], runs the [`Task`]s that it starts, and wakes it at its next deadline.
//!
//! `lifecycle.rs` passes each event to the parts that own the state: mainly `logins.rs` and
//! `leases.rs`. After every change, the changed login or lease is *rescheduled*: the work that is
//! due for it starts, and its timer is set for the rest.
//!
//! | To follow | Start at |
//! |---|---|
//! | A call | `decide.rs` |
//! | A renewal, and what happens when it fails | `leases.rs`, and `logins.rs` for a rolling login |
//! | A clock step | `clock.rs` |
//! | A login that the server refuses | `login_verification.rs` |
//! | A token that kubecred must revoke | `revocations.rs`, and `revoker.rs` for a logout |
//! | A token that somebody else has revoked | `checks.rs` |
//! | A guarded login | `guards.rs` and `approvals.rs` |
//!
//! What must stay true:
//!
//! - A lease is served only before the expiry printed with it, and only while its login is active.
//! - Neither the local clock alone nor a refusal alone erases a login that only a person could make
//!   again.
//! - A key has at most one running task of each kind. A late result never overwrites newer state.
//! - A login's token is revoked only after the tasks that use it have completed. The lifecycle
//!   revokes leases only at a logout, at the end of their export, or if they would outlast a new
//!   login's time limit.

mod approvals;
mod backoff;
mod checks;
mod clock;
mod consent;
mod decide;
mod decision;
mod decision_input;
mod early_tries;
mod effects;
mod exports;
mod guards;
mod issued_tokens;
mod lease_entry;
mod leases;
mod lifecycle;
mod login_entry;
mod login_prompts;
mod login_verification;
mod logins;
mod repeated_calls;
mod retry_after;
mod revocations;
mod revoker;
mod snapshot;
mod task;
#[cfg(test)]
mod tests;
mod timers;
mod timing;
mod view;

pub use approvals::{ApprovalDecision, Approvals};
pub use consent::Consent;
pub use decision::{Caller, Decision, LockResponse, RenewalDecision};
pub use effects::{Notice, SaveUrgency};
pub use lifecycle::Lifecycle;
pub use revoker::LoggedOut;
pub use snapshot::Snapshot;
pub use task::{Task, TaskId, TaskKind, TaskOutput, error_of};
pub use view::View;
