#![expect(unsafe_code, reason = "std wraps none of these Windows calls")]

mod copy;
mod pipe;
mod process;
mod security;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;

pub use copy::{copy_with_note, is_noted_copy, original_of, remove_with_note};
pub use pipe::{Stream, connect, pipe_name};
pub use process::{
    detach, end_group, hand_over, lead_group, nudge, parent_process, protect_memory,
};
pub use security::{UserOnly, check_owner, private_file, private_folder, user_name};
use windows_sys::core::BOOL;

/// Turns the result of a call that sets the last error into a `Result`.
pub fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// UTF-16, ending in a zero.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn is_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}
