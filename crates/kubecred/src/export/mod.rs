//! Copying leases to files and keeping them fresh, as `export` and `ssh` do.

mod call_limit;
pub mod cleanup;
pub mod contexts;
pub mod credential;
pub mod files;
pub mod folder;
mod identity;
pub mod leases;
pub mod refresher;
pub mod reporter;
mod wider_access;
mod writer;

pub use cleanup::{Cleanup, Leftover, clean_up_when_abandoned};
pub use contexts::ContextSelector;
pub use files::File;
pub use refresher::{Refresher, require_store};
pub use reporter::warn;
pub use writer::Destination;
