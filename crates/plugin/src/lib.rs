//! The logic of `kubecred-exec`: print the daemon's credential, or hand over to `kubecred`.
//!
//! kubectl runs this for every command, so it does nothing that the daemon could do instead. This
//! crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in any
//! release.

mod exec;
mod installation;
mod invocation;
#[cfg(test)]
mod manual;
pub mod messages;
#[cfg(windows)]
pub mod noted_copy;
pub mod renewal;
pub mod wrap;

pub use exec::{is_shim_name, print_credential, run};
pub use installation::sibling;
pub use invocation::current_invocation;
