//! Whether this process ignores a Unix signal.

use std::{mem, ptr};

use rustix::process::Signal;

pub fn is_ignored(signal: Signal) -> bool {
    current_action(signal).sa_sigaction == libc::SIG_IGN
}

#[expect(unsafe_code, reason = "no safe wrapper reads a signal's action")]
fn current_action(signal: Signal) -> libc::sigaction {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &raw mut action);
        action
    }
}
