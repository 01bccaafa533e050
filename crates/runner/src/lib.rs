//! Runs an exec plugin as a Kubernetes client does, for `wrap`, `whoami`, `doctor` and `admin`.
//!
//! The daemon does not depend on this crate, so it cannot run a plugin. This crate is internal to
//! the `kubecred` program: its items may change in any release.

mod error;
mod output;
mod process;

pub use error::RunError;
pub use output::PluginOutput;
pub use process::{Mode, Plugin, program};
