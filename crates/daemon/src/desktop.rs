//! Reaching the person at the desktop. This is the only file of the trusted core that starts a
//! process.
//!
//! As ssh-agent runs ssh-askpass, the daemon shows nothing itself. It starts its own program with
//! one fixed command, and no part of a request decides the program or its arguments.

use std::io::{self, PipeReader, PipeWriter, Write};
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kubecred_protocol::desktop::{Answer, COMMAND, DesktopRequest, Question};
use kubecred_protocol::{Error, Result};
use tokio::sync::oneshot;

/// Asks the person at the desktop. Dropping the future withdraws the question.
pub async fn ask_on_desktop(question: Question, timeout: Duration) -> Result<Answer> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::permanent(format!("cannot ask on the desktop: {cause}"))
            .hint("if kubecred was moved or upgraded, run `kubecred daemon restart`")
    };
    let mut process =
        DesktopProcess::start(DesktopRequest::Ask(question)).map_err(|it| failed(&it))?;
    let Ok(output) = tokio::time::timeout(timeout, &mut process.output).await else {
        return Ok(Answer::TimedOut);
    };
    let output = output.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
    serde_json::from_slice(&output).map_err(|_| failed(&"its process ended with no answer"))
}

/// A running `kubecred desktop`. Dropping this closes its stdin, which withdraws what it shows.
pub struct DesktopProcess {
    _stdin: Arc<PipeWriter>,
    output: oneshot::Receiver<io::Result<Vec<u8>>>,
}

impl DesktopProcess {
    /// Returns at once, because another thread starts the process and waits for it.
    pub fn start(request: DesktopRequest) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let writer = Arc::new(writer);
        let (sender, output) = oneshot::channel();
        let process = Self { _stdin: writer.clone(), output };
        thread::Builder::new().spawn(move || drop(sender.send(run(&request, reader, writer))))?;
        Ok(process)
    }
}

/// Returns what the process printed.
fn run(
    request: &DesktopRequest,
    reader: PipeReader,
    writer: Arc<PipeWriter>,
) -> io::Result<Vec<u8>> {
    let line = serde_json::to_string(request)? + "\n";
    let mut command = Command::new(own_program()?);
    command.arg(COMMAND).stdin(reader).stdout(Stdio::piped()).stderr(Stdio::null());
    // In a group of its own, the process outlives a command's Ctrl-C and withdraws its question.
    #[cfg(unix)]
    command.process_group(0).arg0("kubecred");
    let child = command.spawn()?;
    // While `command` has the pipe's other end, a write to a process that has ended would block.
    drop(command);
    let written = (&*writer).write_all(line.as_bytes());
    drop(writer);
    let output = child.wait_with_output()?;
    written.map(|()| output.stdout)
}

fn own_program() -> io::Result<PathBuf> {
    if cfg!(test) {
        // The program of a unit test is not kubecred.
        Err(io::ErrorKind::Unsupported.into())
    } else if cfg!(target_os = "linux") {
        // This is the running version, even after an upgrade has replaced or removed its file.
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}
