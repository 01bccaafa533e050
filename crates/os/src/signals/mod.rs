//! The one place where signals and Windows console events are handled.
//!
//! The daemon reads its signals from a [`Receiver`]. A command has several parts that need the
//! same signal, so it uses the stack of handlers that the feature `caller` builds on a receiver.

#[cfg(feature = "caller")]
mod caught;
#[cfg(feature = "caller")]
mod deferred;
#[cfg(feature = "caller")]
mod handlers;
mod signal;
#[cfg(feature = "caller")]
mod terminate;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use signal::Signal;
#[cfg(unix)]
pub use unix::Receiver;
#[cfg(windows)]
pub use windows::Receiver;
#[cfg(feature = "caller")]
pub use {
    caught::Signals,
    deferred::DeferredSignals,
    handlers::{Handler, Propagation, before_termination},
    terminate::terminate,
};
