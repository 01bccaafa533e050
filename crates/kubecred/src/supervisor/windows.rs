//! Surviving Ctrl-C and Ctrl-Break until the job has ended. A console sends both to all its
//! processes, so nothing has to be forwarded.

use std::io;
use std::process::{ExitCode, ExitStatus};

use kubecred_os::signals::{Signal, Signals};
use tokio::process::Child;

pub const CAUGHT: [Signal; 2] = [Signal::Interrupt, Signal::Quit];

pub async fn wait_for_job(job: &mut Child, _signals: &mut Signals) -> io::Result<ExitStatus> {
    job.wait().await
}

/// Exits with the job's status. `ExitCode` could carry only 8 of its 32 bits.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    status.code().map_or(ExitCode::FAILURE, |code| std::process::exit(code))
}
