//! Named pipes, private files and processes on Windows.

#![expect(unsafe_code, reason = "std wraps none of these Windows calls")]

mod ffi;
mod file_identity;
mod pipe;
mod process;
mod security;

pub use ffi::check;
pub use file_identity::is_same_file;
pub use pipe::{Stream, connect};
pub use process::{
    detach, disable_core_dumps, exec, is_terminal_free, kill_process_group, parent_identity,
    parent_process, raise_open_file_limit, release_free_memory, resume_process,
    start_process_group,
};
pub use security::{
    UserOnly, check_may_create, check_owner, create_private_folder, open_private_file, user_name,
};
