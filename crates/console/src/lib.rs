//! What the commands of several crates share: output, tables, progress, and running async code.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

pub mod held_stderr;
pub mod output;
pub mod progress;
pub mod runtime;
