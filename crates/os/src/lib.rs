//! Private files, atomic writes, locks, signals, sockets and facts about processes.
//!
//! The `unix` and `windows` modules offer the same functions. This crate is internal to the
//! `kubecred` and `kubecred-exec` programs: its items may change in any release. `kubecred-exec`
//! links it, so it uses no async runtime.

mod file_lock;
mod files;
pub mod machine;
mod peer;
mod refusal;
pub mod signals;
mod system_log;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use file_lock::FileLock;
pub use files::{remove_temporary_files, replace_file, write_atomically};
pub use peer::{Peer, ProcessId, SessionId};
pub use refusal::Refusal;
pub use system_log::write_to_system_log;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
