//! Named pipes, private files and processes on Windows.

#![expect(unsafe_code, reason = "std wraps none of these Windows calls")]

#[cfg(feature = "caller")]
mod caller;
mod ffi;
mod file_identity;
#[cfg(feature = "caller")]
mod pipe;
mod process;
mod security;
#[cfg(feature = "caller")]
mod stream;

#[cfg(feature = "caller")]
pub use caller::*;
pub use ffi::check;
pub use file_identity::is_same_file;
#[cfg(feature = "caller")]
pub use pipe::connect;
pub use process::*;
pub use security::{
    UserOnly, check_may_create, check_owner, create_private_folder, open_private_file, user_name,
};
#[cfg(feature = "caller")]
pub use stream::{Stream, open_stream};
