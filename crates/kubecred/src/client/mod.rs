//! How commands talk to the daemon.

mod accepted_ca;
mod credential;
mod guard_flags;
mod login;
mod machine;
mod paths;
mod process;
mod question;
mod rancher;
mod transport;
mod wait_notice;
pub mod wrapped_plugin;

pub use accepted_ca::AcceptedCa;
pub use credential::{credential, get_credential};
pub use guard_flags::{GuardFlags, configured_patterns, guarded_clusters};
pub use login::{UserChange, authenticate, discard_request, submit_login};
pub use paths::{existing_paths, prepared_paths};
pub use process::{connection_error, daemon_is_off, stop_daemon, stop_for_restart};
pub use rancher::{LoginSelector, RancherAccount};
pub use transport::{DaemonClient, send};
