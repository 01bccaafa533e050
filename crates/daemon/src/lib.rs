//! kubecred's socket server, the driver of its lifecycle, and its store.
//!
//! One process at a time owns the store: the daemon, or with `KUBECRED_DAEMON=off` a command.

mod agent;
mod credential;
mod failures;
mod host;
mod jobs;
mod logout;
pub mod logs;
mod notices;
mod ownership;
mod server;
mod session;
mod store;
mod stretch;
mod sys;
mod upkeep;

pub use host::{Alone, Daemon, Mode};
pub use ownership::{Lock, Ownership, nudge_owner};
pub use store::{copy_store, write_atomically};

use std::io;
use std::path::Path;

use kubecred_protocol::{Kind, Problem};

/// Explains a failure to use one of kubecred's own files.
pub fn file_problem(action: &str, path: &Path, error: &io::Error) -> Problem {
    // The system's refusals may pass, or be worked around. kubecred's own are about trust.
    let kind = if error.kind() == io::ErrorKind::Other { Kind::Lasting } else { Kind::Passing };
    let problem = Problem::new(kind, format!("cannot {action} {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            problem.hint("free some disk space")
        }
        _ => problem
            .hint("check its owner and permissions, or set KUBECRED_HOME to a folder of yours"),
    }
}
