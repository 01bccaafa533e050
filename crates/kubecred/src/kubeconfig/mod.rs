//! The changes that commands make to a kubeconfig: synced contexts, and the record of conversions.

pub mod edit;
pub mod entries;
pub mod record;
pub mod sync;

pub use record::{note_deleted_tokens, seal_or_drop_tokens};
pub use sync::{mention_removal, offer_contexts};
