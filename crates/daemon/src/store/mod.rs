//! The store: the logins and leases that outlive the daemon. docs/architecture.md has its format.
//!
//! A store that is damaged is renamed and kept, never overwritten. A store that cannot be read only
//! because the keyring is locked stays where it is.

mod file;
mod format;
mod keyring;
mod login_ends;
mod reading;
mod seal;
mod sealer;
mod undo_file;

pub use file::{Store, check_store_opens, read_only_store, take_store_warning};
pub use keyring::end_keyring_pause;
pub use login_ends::saved_login_ends;
pub use reading::{Contents, has_store};
pub use sealer::Sealer;
pub use undo_file::UndoFile;
