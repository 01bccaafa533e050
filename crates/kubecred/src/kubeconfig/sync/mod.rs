//! Keeping a context for each of a Rancher server's clusters.

mod adoption;
pub mod choices;
pub mod filter;
pub mod listing;
mod manual_changes;
mod marker;
mod naming;
mod offer;
mod picker;
pub mod proxy;
pub mod reconcile;
pub mod removal;
pub mod report;

pub use adoption::release_adopted;
pub use offer::offer_contexts;
pub use removal::mention_removal;
