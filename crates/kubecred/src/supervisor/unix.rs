//! Forwarding signals so that the job gets each exactly once: Terraform quits uncleanly on a
//! second interrupt.
//!
//! The job stays in this process's group, so that the terminal, job control and a CI runner treat
//! it as they would without kubecred. A signal to that group reaches the job directly, and must not
//! be forwarded. No system call tells whether a signal was sent to a process or to its group, so a
//! [`GroupProbe`] process waits in the group: only a signal to the group kills the probe.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;
use std::{io, mem};

use kubecred_os::signals::{Signal, Signals, terminate};
use rustix::process::{self, Pid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

pub const CAUGHT: [Signal; 7] = [
    Signal::Hangup,
    Signal::Interrupt,
    Signal::Quit,
    Signal::Terminate,
    Signal::Alarm,
    Signal::User1,
    Signal::User2,
];
/// Repeats of a signal within this time count as one. `timeout` signals its child and then the
/// group, and some CI runners signal each process in the tree.
const COALESCE_WINDOW: Duration = Duration::from_millis(100);
/// A probe that does not answer in this time is suspended, not dead.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits for the job's end, and forwards signals to it meanwhile.
pub async fn wait_for_job(job: &mut Child, signals: &mut Signals) -> io::Result<ExitStatus> {
    // The probe starts after the job, so any group signal that kills it also reached the job.
    let mut probe = GroupProbe::start();
    let status = loop {
        tokio::select! {
            status = job.wait() => break status,
            () = signals.wait() => {}
        }
        tokio::time::sleep(COALESCE_WINDOW).await;
        let arrived = signals.take();
        let was_sent_to_group = !probe.is_alive().await;
        if was_sent_to_group {
            mem::replace(&mut probe, GroupProbe::start()).stop().await;
        }
        // Until the job is reaped, its id cannot be another process's.
        let Some(id) = job.id().and_then(|id| Pid::from_raw(id.cast_signed())) else {
            continue;
        };
        if !was_sent_to_group || !is_in_our_group(id) {
            for signal in arrived {
                forward(signal, id);
            }
        }
    };
    probe.stop().await;
    status
}

fn forward(signal: Signal, job: Pid) {
    if let Some(signal) = process::Signal::from_named_raw(signal.number()) {
        let _ = process::kill_process(job, signal);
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

/// Exits with the job's status, or dies of the same signal.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    for signal in [Signal::Hangup, Signal::Interrupt, Signal::Terminate] {
        if status.signal() == Some(signal.number()) {
            terminate(signal);
        }
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
