//! Passing signals on to the job, each exactly once: Terraform quits uncleanly on a second.
//!
//! The job stays in this process's group, so the terminal, job control and a runner's kill treat
//! it as they would without kubecred. A signal to that group has then reached it already. No
//! system says whether a signal was sent to a process or to its group, so a witness waits in the
//! group: if the signal killed that too, it is not passed on.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{future, io, mem};

use rustix::process::{self, Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::signals::Caught;

const RELAYED: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::ALARM,
    Signal::USR1,
    Signal::USR2,
];
/// `timeout` signals its child and then the group, and some runners walk the process tree. What
/// comes within this time is one cancel.
const ONE_CANCEL: Duration = Duration::from_millis(100);
/// A witness that is silent for this long has been stopped, not killed.
const WITNESS_PATIENCE: Duration = Duration::from_secs(2);

pub struct Relay {
    caught: Caught,
}

impl Relay {
    pub fn new() -> io::Result<Self> {
        Ok(Self { caught: Caught::new(&RELAYED)? })
    }

    pub async fn wait(&mut self, job: &mut Child) -> io::Result<ExitStatus> {
        // It starts after the job, so it cannot die of a signal that came too early for the job.
        let mut witness = Witness::start();
        let status = loop {
            let mut signals = tokio::select! {
                status = job.wait() => break status,
                signals = future::poll_fn(|context| self.caught.poll(context)) => signals,
            };
            tokio::time::sleep(ONE_CANCEL).await;
            if let Poll::Ready(more) = self.caught.poll(&mut Context::from_waker(Waker::noop())) {
                signals.extend(more);
                signals.sort_by_key(|signal| signal.as_raw());
                signals.dedup();
            }
            let group_had_it = !witness.is_alive().await;
            if group_had_it {
                mem::replace(&mut witness, Witness::start()).dismiss().await;
            }
            // Until the job is reaped, its id cannot be another process's.
            let Some(id) = job.id().and_then(|id| Pid::from_raw(id.cast_signed())) else {
                continue;
            };
            if !group_had_it || !is_in_our_group(id) {
                for signal in signals {
                    let _ = process::kill_process(id, signal);
                }
            }
        };
        witness.dismiss().await;
        status
    }
}

#[expect(unsafe_code, reason = "rustix cannot name a group outside this PID namespace")]
fn is_in_our_group(job: Pid) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::getpgid(job.as_raw_pid()) == libc::getpgrp() }
}

/// A `cat`, which also ends if this process is killed. In an image that has none, every signal is
/// passed on, which suits a container: its runtime signals the first process only.
struct Witness(Option<Child>);

impl Witness {
    fn start() -> Self {
        let mut cat = Command::new("cat");
        Self(cat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok())
    }

    /// A process with a fatal signal pending cannot echo, however slow the machine is.
    async fn is_alive(&mut self) -> bool {
        let Some(Child { stdin: Some(input), stdout: Some(output), .. }) = &mut self.0 else {
            return true;
        };
        let echo = async {
            input.write_all(b"\n").await?;
            output.read_u8().await
        };
        !matches!(tokio::time::timeout(WITNESS_PATIENCE, echo).await, Ok(Err(_)))
    }

    async fn dismiss(self) {
        if let Some(mut cat) = self.0 {
            let _ = cat.kill().await;
        }
    }
}

/// Ends as the job did. A shell stops its script only if the command died of the Ctrl-C.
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
