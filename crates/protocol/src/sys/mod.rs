//! What differs between operating systems. Each module offers the same functions.

#[cfg(unix)]
mod unix;

#[cfg(unix)]
pub use unix::*;
