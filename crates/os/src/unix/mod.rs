//! Sockets, private files and processes on Unix.

#[cfg(feature = "caller")]
mod caller;
mod private_files;
mod process;
mod socket;

#[cfg(feature = "caller")]
pub use caller::*;
pub use private_files::*;
pub use process::*;
pub use socket::*;
