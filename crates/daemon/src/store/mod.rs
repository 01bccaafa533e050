//! The store: the logins and leases that outlive the daemon. docs/architecture.md has its format.
//!
//! A store that is damaged is renamed and kept, never overwritten. A store that cannot be read only
//! because the keyring is locked stays where it is.

#[cfg(feature = "caller")]
pub mod caller;
mod file;
mod format;
mod keyring;
mod login_ends;
mod reading;
mod seal;
mod sealed_store;
mod sealer;
#[cfg(feature = "caller")]
pub mod undo_file;
mod undo_sealing;

pub use file::{Store, read_only_store};
pub use format::Contents;
pub use reading::has_store;
pub use sealer::Sealer;
