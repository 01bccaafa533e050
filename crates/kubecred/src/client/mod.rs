//! How commands talk to the daemon.

mod credential;
mod paths;
mod process;
mod rancher;
mod transport;
mod wait_notice;

pub use credential::{credential, get_credential, log_in, run_plugin};
pub use paths::{existing_paths, prepared_paths};
pub use process::{connection_error, daemon_is_off, stop_daemon};
pub use rancher::{LoginSelector, RancherLogin};
pub use transport::{Client, send};
