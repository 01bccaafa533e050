//! Named pipes, private files and processes on Windows.

#![expect(unsafe_code, reason = "std wraps none of these Windows calls")]

mod copy;
mod ffi;
mod pipe;
mod process;
mod security;

pub use copy::{copy_with_note, is_noted_copy, original_of, remove_with_note};
pub use ffi::check;
pub use pipe::{Stream, connect};
pub use process::{
    detach, disable_core_dumps, exec, is_terminal_free, kill_process_group, parent_identity,
    parent_process, release_free_memory, resume_process, start_process_group,
};
pub use security::{UserOnly, check_owner, create_private_folder, open_private_file, user_name};
