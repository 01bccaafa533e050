//! The user and the limits of this process.

use std::io;

use rustix::process::{Resource, Rlimit};

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// A name for this user that is safe in a file name: their uid.
pub fn user_name() -> String {
    user_id().to_string()
}

/// Keeps this process's memory out of core dumps and away from the user's debuggers.
pub fn disable_core_dumps() -> io::Result<()> {
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    rustix::process::setrlimit(Resource::Core, none)?;
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Gives freed memory back to the system. glibc keeps it by default, and parsing a kubeconfig frees
/// many times the file's size.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "no safe wrapper has malloc_trim"))]
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes an integer, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// macOS starts processes with room for 256 descriptors.
pub fn raise_open_file_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_000);
    let current = limit.current.map(|current| current.max(wanted));
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}
