//! Ending this process as a signal would.

use super::signal::Signal;

/// The exit status of a process that a console event ended.
#[cfg(windows)]
const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();

/// Ends this process by `signal`. A shell aborts its script after Ctrl-C only if the command died
/// of `SIGINT`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "signal-hook's version aborts in a container's first process")]
pub fn terminate(signal: Signal) -> ! {
    // SAFETY: neither call takes a pointer, and the default action runs none of our code.
    unsafe {
        libc::signal(signal.number(), libc::SIG_DFL);
        libc::raise(signal.number());
    }
    // Process 1 does not die of its own signal.
    signal_hook::low_level::exit(128 + signal.number())
}

/// Ends this process as a console event with no handler would.
#[cfg(windows)]
pub fn terminate(_signal: Signal) -> ! {
    std::process::exit(STATUS_CONTROL_C_EXIT)
}
