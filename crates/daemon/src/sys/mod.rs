//! What differs between operating systems. Each module offers the same items.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(unix)]
mod unix;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(unix)]
pub use unix::*;

pub enum Event {
    Terminate,
    /// A client could not reach the daemon.
    Nudge,
}
