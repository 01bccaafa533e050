//! Receiving Windows console events.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, mem, thread};

use windows_sys::Win32::Foundation::{FALSE, TRUE};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use super::signal::Signal;

// These are statics because a console handler can reach nothing else.
static ARRIVED: Mutex<Vec<Signal>> = Mutex::new(Vec::new());
static ON_SIGNAL: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

pub struct Receiver;

#[allow(clippy::unused_self, clippy::unnecessary_wraps, reason = "the Unix version needs them")]
impl Receiver {
    /// Has `on_signal` called after each console event. A process can start only one receiver.
    #[expect(unsafe_code, reason = "signal-hook cannot wait for a console event")]
    pub fn start(on_signal: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        ON_SIGNAL.get_or_init(|| Box::new(on_signal));
        // SAFETY: `receive` has the signature of a console handler.
        match unsafe { SetConsoleCtrlHandler(Some(receive), TRUE) } {
            FALSE => Err(io::Error::last_os_error()),
            _ => Ok(Self),
        }
    }

    /// Does nothing: one console handler receives every event.
    pub fn add(&mut self, _signal: Signal) -> io::Result<()> {
        Ok(())
    }

    /// The events that have arrived since the last call.
    pub fn take_arrived(&self) -> Vec<Signal> {
        mem::take(&mut *ARRIVED.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Windows runs this on a new thread.
extern "system" fn receive(event: u32) -> BOOL {
    let signal = match event {
        CTRL_C_EVENT => Signal::Interrupt,
        CTRL_BREAK_EVENT => Signal::Quit,
        CTRL_CLOSE_EVENT => Signal::Hangup,
        _ => return FALSE,
    };
    ARRIVED.lock().unwrap_or_else(PoisonError::into_inner).push(signal);
    if let Some(on_signal) = ON_SIGNAL.get() {
        on_signal();
    }
    if signal == Signal::Hangup {
        // Windows ends the process when this handler returns, or else after five seconds.
        loop {
            thread::park();
        }
    }
    TRUE
}
