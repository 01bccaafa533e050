//! Sockets, private files and processes on Unix.

mod private_files;
mod process;
mod socket;

pub use private_files::*;
pub use process::*;
pub use socket::*;
