//! Guarded logins: what a caller may do only after a person has approved it.
//!
//! `access` finds out whether a request needs approval, and `question` puts that into words.
//! `session/approval.rs` asks the person. `enforcement` refuses what the policy forbids outright.

mod access;
pub mod enforcement;
mod question;

pub use access::{Access, Gate, Subject};
pub use question::{guarded_action, is_remote, question, refusal, unanswerable};
