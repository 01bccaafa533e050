//! A console sends Ctrl-C and Ctrl-Break to all its processes, so there is nothing to pass on.
//! This process only has to outlive them.

use std::io;
use std::process::{ExitCode, ExitStatus};

use tokio::process::Child;
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

pub struct Relay {
    /// An event that nothing listens for ends the process.
    _listeners: (CtrlC, CtrlBreak),
}

impl Relay {
    pub fn new() -> io::Result<Self> {
        Ok(Self { _listeners: (ctrl_c()?, ctrl_break()?) })
    }

    pub async fn wait(&mut self, job: &mut Child) -> io::Result<ExitStatus> {
        job.wait().await
    }
}

/// Ends as the job did. An `ExitCode` has only 8 of the 32 bits.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    status.code().map_or(ExitCode::FAILURE, |code| std::process::exit(code))
}
