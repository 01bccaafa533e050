//! The store: the logins and leases that outlive the daemon. docs/architecture.md has its format.
//!
//! A store that is damaged is renamed and kept, never overwritten. A store that cannot be read only
//! because the keyring is locked stays where it is.

mod file;
mod seal;

pub use file::{Contents, Store, copy_store};
