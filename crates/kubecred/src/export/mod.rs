//! Copying leases to files and keeping them fresh, as `export` and `ssh` do.

pub mod cleanup;
pub mod contexts;
pub mod credential;
pub mod files;
pub mod folder;
pub mod refresher;
pub mod reporter;

pub use cleanup::{Cleanup, Leftover, clean_up_when_abandoned};
pub use contexts::ContextSelector;
pub use files::{File, KUBECONFIG_FILE};
pub use refresher::{Destination, Refresher, require_store};
pub use reporter::warn;
