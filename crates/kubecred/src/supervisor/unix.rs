//! Forwarding signals so that the job gets each exactly once: Terraform quits uncleanly on a
//! second interrupt.
//!
//! The job stays in this process's group, so that the terminal, job control and a CI runner treat
//! it as they would without kubecred. A signal to that group reaches the job directly, and must not
//! be forwarded. No system call tells whether a signal was sent to a process or to its group, so a
//! [`GroupProbe`] process waits in the group: only a signal to the group kills the probe.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{future, io, mem};

use rustix::process::{self, Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::signals::SignalListener;

pub const FORWARDED: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::ALARM,
    Signal::USR1,
    Signal::USR2,
];
/// Repeats of a signal within this time count as one. `timeout` signals its child and then the
/// group, and some CI runners signal each process in the tree.
const COALESCE_WINDOW: Duration = Duration::from_millis(100);
/// A probe that does not answer in this time is suspended, not dead.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct SignalForwarder {
    listener: SignalListener,
}

impl SignalForwarder {
    pub fn new() -> io::Result<Self> {
        Ok(Self { listener: SignalListener::new(&FORWARDED)? })
    }

    /// Waits for a signal while there is no job to forward it to.
    pub async fn next_signal(&mut self) {
        future::poll_fn(|context| self.listener.poll(context)).await;
    }

    pub async fn wait(&mut self, job: &mut Child) -> io::Result<ExitStatus> {
        // The probe starts after the job, so any group signal that kills it also reached the job.
        let mut probe = GroupProbe::start();
        let status = loop {
            let mut signals = tokio::select! {
                status = job.wait() => break status,
                signals = future::poll_fn(|context| self.listener.poll(context)) => signals,
            };
            tokio::time::sleep(COALESCE_WINDOW).await;
            if let Poll::Ready(more) = self.listener.poll(&mut Context::from_waker(Waker::noop())) {
                signals.extend(more);
                signals.sort_by_key(|signal| signal.as_raw());
                signals.dedup();
            }
            let was_sent_to_group = !probe.is_alive().await;
            if was_sent_to_group {
                mem::replace(&mut probe, GroupProbe::start()).stop().await;
            }
            // Until the job is reaped, its id cannot be another process's.
            let Some(id) = job.id().and_then(|id| Pid::from_raw(id.cast_signed())) else {
                continue;
            };
            if !was_sent_to_group || !is_in_our_group(id) {
                for signal in signals {
                    let _ = process::kill_process(id, signal);
                }
            }
        };
        probe.stop().await;
        status
    }
}

#[expect(unsafe_code, reason = "rustix cannot name a group outside this PID namespace")]
fn is_in_our_group(job: Pid) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::getpgid(job.as_raw_pid()) == libc::getpgrp() }
}

/// A `cat` process, which exits by itself if this process is killed. If `cat` is missing, as in a
/// minimal container, every signal is forwarded: a container runtime signals only process 1.
struct GroupProbe(Option<Child>);

impl GroupProbe {
    fn start() -> Self {
        let mut cat = Command::new("cat");
        Self(cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok())
    }

    /// Asks `cat` to echo a byte. Unlike checking for its exit, this has no race: a process with
    /// a fatal signal pending cannot answer.
    async fn is_alive(&mut self) -> bool {
        let Some(Child { stdin: Some(input), stdout: Some(output), .. }) = &mut self.0 else {
            return true;
        };
        let echo = async {
            input.write_all(b"\n").await?;
            output.read_u8().await
        };
        !matches!(tokio::time::timeout(PROBE_TIMEOUT, echo).await, Ok(Err(_)))
    }

    async fn stop(self) {
        if let Some(mut cat) = self.0 {
            let _ = cat.kill().await;
        }
    }
}

/// Exits with the job's status, or dies of the same signal. A shell aborts its script after Ctrl-C
/// only if the command died of SIGINT.
#[expect(unsafe_code, reason = "tokio cannot give a signal its default action back")]
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal @ (libc::SIGHUP | libc::SIGINT | libc::SIGTERM)) = status.signal() {
        // SAFETY: neither call takes a pointer, and the default action runs none of our code.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
