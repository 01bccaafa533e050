//! kubecred's socket server, the driver of its lifecycle, and its store.
//!
//! One process at a time owns the store: the daemon, or with `KUBECRED_DAEMON=off` one command.
//! A request travels `server` → `session` → the lifecycle, which `shared_state` guards. `timer` wakes
//! the lifecycle, `task_runner` runs its tasks, and `saving` stores it. `agent` holds these parts.
//!
//! This crate is internal to the `kubecred` and `kubecred-exec` programs: its items may change in
//! any release.

mod agent;
mod daemon;
mod desktop;
mod failures;
mod file_reader;
mod guard;
pub mod history;
#[cfg(feature = "caller")]
mod in_process;
mod latest_requests;
mod login_messages;
pub mod logs;
mod mode;
mod notifications;
mod parent_credentials;
mod parsing;
mod password_hasher;
mod query;
mod random;
mod revocations;
mod saving;
mod server;
mod session;
mod shared_state;
mod shutdown;
mod signals;
mod state;
mod store;
mod store_lock;
#[cfg(feature = "caller")]
mod store_owner;
mod sys;
mod task_log;
mod task_runner;
#[cfg(test)]
mod tests;
mod timer;
mod waiting;

pub use daemon::Daemon;
pub use desktop::ask_on_desktop;
#[cfg(feature = "caller")]
pub use in_process::InProcess;
pub use mode::Mode;
#[cfg(feature = "caller")]
pub use store::{caller::*, undo_file::UndoFile};
pub use store::{has_store, read_only_store};
pub use store_lock::StoreLock;
#[cfg(feature = "caller")]
pub use store_owner::{create_folders, is_listening, is_store_locked, lock_store, resume_daemon};
