//! Putting off Ctrl-C and other termination signals while there is something to clean up.
//!
//! A process that ends at once would leave a kubeconfig's lock file, which blocks kubectl, or a
//! login window's profile and session.

use std::sync::atomic::{AtomicI32, Ordering};

/// The signal that has arrived, or zero.
static ARRIVED: AtomicI32 = AtomicI32::new(0);
/// A deferred signal ends the process after this many seconds in any case: a file may hang.
const MAX_DELAY_SECONDS: u32 = 30;

/// A termination signal that arrives while this exists ends the process when this is dropped.
pub struct DeferredSignals {
    #[cfg(unix)]
    old_actions: Vec<(libc::c_int, libc::sigaction)>,
}

impl DeferredSignals {
    pub fn has_arrived() -> bool {
        ARRIVED.load(Ordering::SeqCst) != 0
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "tokio's signal handlers cannot be removed again")]
mod unix {
    use std::{mem, ptr};

    use super::{ARRIVED, DeferredSignals, MAX_DELAY_SECONDS, Ordering};
    use crate::signals::is_ignored;

    extern "C" fn defer(signal: libc::c_int) {
        if ARRIVED.swap(signal, Ordering::SeqCst) == 0 {
            // SAFETY: `alarm` takes an integer, and may be called in a signal handler.
            unsafe { libc::alarm(MAX_DELAY_SECONDS) };
        }
    }

    impl DeferredSignals {
        pub fn begin() -> Self {
            use rustix::process::Signal;
            let signals = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT].into_iter();
            let install = |signal: Signal| {
                // SAFETY: zeroes are a valid `sigaction`, and `defer` is safe in a signal handler.
                unsafe {
                    let [mut action, mut old]: [libc::sigaction; 2] = mem::zeroed();
                    action.sa_sigaction = defer as *const () as libc::sighandler_t;
                    action.sa_flags = libc::SA_RESTART;
                    libc::sigaction(signal.as_raw(), &raw const action, &raw mut old);
                    (signal.as_raw(), old)
                }
            };
            Self { old_actions: signals.filter(|it| !is_ignored(*it)).map(install).collect() }
        }
    }

    impl Drop for DeferredSignals {
        fn drop(&mut self) {
            for (signal, action) in &self.old_actions {
                // SAFETY: the action is one that `sigaction` returned.
                unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
            }
            if Self::has_arrived() {
                // SAFETY: `raise` takes an integer.
                unsafe { libc::raise(ARRIVED.load(Ordering::SeqCst)) };
            }
        }
    }
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "tokio's console handlers cannot be removed again")]
mod windows {
    use std::time::Duration;

    use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

    use super::{ARRIVED, DeferredSignals, MAX_DELAY_SECONDS, Ordering};

    /// The exit status of a process that Ctrl-C ended.
    const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();

    /// Windows runs this on a thread of its own, and ends the process when it returns zero.
    extern "system" fn defer(_event: u32) -> i32 {
        ARRIVED.store(1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_secs(MAX_DELAY_SECONDS.into()));
        0
    }

    impl DeferredSignals {
        pub fn begin() -> Self {
            // SAFETY: `defer` has the signature of a console handler.
            unsafe { SetConsoleCtrlHandler(Some(defer), 1) };
            Self {}
        }
    }

    impl Drop for DeferredSignals {
        fn drop(&mut self) {
            // SAFETY: this removes the handler that `begin` added.
            unsafe { SetConsoleCtrlHandler(Some(defer), 0) };
            if Self::has_arrived() {
                std::process::exit(STATUS_CONTROL_C_EXIT);
            }
        }
    }
}
