//! Catching signals without undoing `nohup`.

use std::task::{Context, Poll};
use std::{io, mem, ptr};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Caught(Vec<(Signal, unix::Signal)>);

impl Caught {
    /// Those that this process was started to ignore stay ignored, for its children too.
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let wanted = signals.iter().copied().filter(|signal| !is_ignored(*signal));
        let catch = |it: Signal| Ok((it, unix::signal(SignalKind::from_raw(it.as_raw()))?));
        wanted.map(catch).collect::<io::Result<_>>().map(Self)
    }

    /// The signals that have come since the last look.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Vec<Signal>> {
        let arrived = self.0.iter_mut().filter_map(|(signal, arrivals)| {
            arrivals.poll_recv(context).is_ready().then_some(*signal)
        });
        let arrived: Vec<_> = arrived.collect();
        if arrived.is_empty() { Poll::Pending } else { Poll::Ready(arrived) }
    }
}

#[expect(unsafe_code, reason = "no safe wrapper reads a signal's action")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
