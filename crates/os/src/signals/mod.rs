//! The one place where signals and Windows console events are handled.
//!
//! A signal goes to the newest [`Handler`] that names it, and from there to older handlers until
//! one catches it. A signal that no handler catches has its default effect. Handlers run on an
//! ordinary thread, so they may do anything that is quick.

mod caught;
#[cfg(feature = "caller")]
mod deferred;
mod handlers;
mod signal;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use caught::Signals;
#[cfg(feature = "caller")]
pub use deferred::DeferredSignals;
pub use handlers::{Handler, Propagation, before_termination};
pub use signal::Signal;
#[cfg(unix)]
pub use unix::terminate;
#[cfg(windows)]
pub use windows::terminate;
