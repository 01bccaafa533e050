//! Surviving Ctrl-C and Ctrl-Break until the job has ended. A console sends both to all its
//! processes, so nothing has to be forwarded.

use std::io;
use std::process::{ExitCode, ExitStatus};

use tokio::process::Child;
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

pub struct SignalForwarder {
    /// An event that nothing listens for ends the process.
    listeners: (CtrlC, CtrlBreak),
}

impl SignalForwarder {
    pub fn new() -> io::Result<Self> {
        Ok(Self { listeners: (ctrl_c()?, ctrl_break()?) })
    }

    /// Waits for Ctrl-C or Ctrl-Break.
    pub async fn next_signal(&mut self) {
        let (interrupt, quit) = &mut self.listeners;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = quit.recv() => {}
        }
    }

    pub async fn wait(&mut self, job: &mut Child) -> io::Result<ExitStatus> {
        job.wait().await
    }
}

/// Exits with the job's status. `ExitCode` could carry only 8 of its 32 bits.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    status.code().map_or(ExitCode::FAILURE, |code| std::process::exit(code))
}
