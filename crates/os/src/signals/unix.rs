//! Receiving Unix signals.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr, thread};

use super::signal::Signal;

/// The signals that this process receives. Each one sets a flag and wakes a thread.
pub struct Receiver {
    has_arrived: BTreeMap<Signal, Arc<AtomicBool>>,
    wake: UnixStream,
}

impl Receiver {
    /// Starts a thread that calls `on_signal` after each signal.
    pub fn start(on_signal: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let (wake, mut woken) = UnixStream::pair()?;
        thread::Builder::new().name("signals".into()).spawn(move || {
            while woken.read_exact(&mut [0]).is_ok() {
                on_signal();
            }
        })?;
        Ok(Self { has_arrived: BTreeMap::new(), wake })
    }

    /// A signal that this process inherited as ignored stays ignored. Receiving it would undo
    /// `nohup`, for child processes too.
    pub fn add(&mut self, signal: Signal) -> io::Result<()> {
        if self.has_arrived.contains_key(&signal) || is_ignored(signal) {
            return Ok(());
        }
        let wake = self.wake.try_clone()?;
        let flag = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal.number(), flag.clone())?;
        signal_hook::low_level::pipe::register(signal.number(), wake)?;
        self.has_arrived.insert(signal, flag);
        Ok(())
    }

    /// The signals that have arrived since the last call.
    pub fn take_arrived(&self) -> Vec<Signal> {
        let mut arrived = Vec::new();
        for (signal, flag) in &self.has_arrived {
            if flag.swap(false, Ordering::SeqCst) {
                arrived.push(*signal);
            }
        }
        arrived
    }
}

#[expect(unsafe_code, reason = "no safe wrapper reads a signal's action")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.number(), ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
