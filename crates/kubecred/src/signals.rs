//! Listening for Unix signals.

use std::task::{Context, Poll};
use std::{io, mem, ptr};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct SignalListener(Vec<(Signal, unix::Signal)>);

impl SignalListener {
    /// Listens for these signals, except any that this process inherited as ignored. A handler for
    /// such a signal would undo `nohup`, for child processes too.
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let handled = signals.iter().copied().filter(|signal| !is_ignored(*signal));
        let listen = |it: Signal| Ok((it, unix::signal(SignalKind::from_raw(it.as_raw()))?));
        handled.map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// The signals that have arrived since the last poll.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Vec<Signal>> {
        let arrived = self
            .0
            .iter_mut()
            .filter_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
        let arrived: Vec<_> = arrived.collect();
        if arrived.is_empty() { Poll::Pending } else { Poll::Ready(arrived) }
    }
}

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
