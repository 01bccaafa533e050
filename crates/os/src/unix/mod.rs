//! Sockets, private files and processes on Unix.

#[cfg(feature = "caller")]
mod caller;
mod private_files;
mod process;
mod short_path;
#[cfg(feature = "caller")]
mod socket;

#[cfg(feature = "caller")]
pub use caller::*;
pub use private_files::*;
pub use process::*;
pub use short_path::*;
#[cfg(feature = "caller")]
pub use socket::*;
