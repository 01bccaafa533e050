//! Reaching the person at the desktop. This is the only file of the trusted core that starts a
//! process.
//!
//! As ssh-agent runs ssh-askpass, the daemon shows nothing itself. It starts its own program with
//! one fixed command, and no part of a request decides the program or its arguments.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter, Write};
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kubecred_protocol::desktop::{Answer, COMMAND, DesktopRequest, Question};
use kubecred_protocol::{Error, Invocation, Result, Secret, variables};
use tokio::sync::oneshot::{self, error::TryRecvError};

/// Asks the person at the desktop. Dropping the future withdraws the question.
pub async fn ask_on_desktop(
    question: Question,
    caller: CallerVariables,
    timeout: Duration,
) -> Result<Answer> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::permanent(format!("cannot ask on the desktop: {cause}"))
            .hint("if kubecred was moved or upgraded, run `kubecred daemon restart`")
    };
    // The caller must not be able to move the question away from the daemon's own desktop.
    let caller = CallerVariables { bus: caller.bus, ..CallerVariables::default() };
    let started = DesktopProcess::start(DesktopRequest::Ask(question), caller);
    let mut process = started.map_err(|error| failed(&error))?;
    let Ok(answer) = tokio::time::timeout(timeout, &mut process.answer).await else {
        return Ok(Answer::TimedOut);
    };
    answer.map_err(|error| failed(&error))?.map_err(|error| failed(&error))
}

/// The variables that `kubecred desktop` takes from callers. The daemon may lack them, because it
/// may have been started by cron, or before the desktop session. None of them names a program.
#[derive(Clone, Default)]
pub struct CallerVariables {
    bus: Option<Secret>,
    display: BTreeMap<&'static str, Secret>,
    network: BTreeMap<&'static str, Secret>,
}

impl CallerVariables {
    /// A caller with no desktop, such as a cron job, leaves the previous caller's desktop in place.
    pub fn update(&mut self, invocation: &Invocation) {
        let value = |name: &'static str| Some((name, Secret::from(invocation.variable(name)?)));
        let has_display = invocation.first_variable(&["DISPLAY", "WAYLAND_DISPLAY"]).is_some();
        if has_display {
            self.display = variables::DISPLAY.into_iter().filter_map(value).collect();
        }
        if let Some(bus) = invocation.variable(variables::SESSION_BUS)
            && (has_display || self.bus.is_none())
        {
            self.bus = Some(bus.into());
        }
        let files = [variables::KUBECONFIG, variables::CERT_FILE, variables::CERT_DIR];
        let names = files.into_iter().chain(variables::PROXY).chain(variables::NO_PROXY);
        self.network = names.filter_map(value).collect();
    }
}

/// A running `kubecred desktop`. Dropping this closes its stdin, which withdraws what it shows.
pub struct DesktopProcess {
    _stdin: Arc<PipeWriter>,
    answer: oneshot::Receiver<io::Result<Answer>>,
}

impl DesktopProcess {
    /// Returns at once, because another thread starts the process and waits for it.
    pub fn start(request: DesktopRequest, caller: CallerVariables) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let writer = Arc::new(writer);
        let (sender, answer) = oneshot::channel();
        let process = Self { _stdin: writer.clone(), answer };
        thread::Builder::new()
            .spawn(move || sender.send(run(&request, &caller, reader, writer)))?;
        Ok(process)
    }

    /// `None` while the process runs. After a failure, and after the first answer, it is `NoDesktop`.
    pub fn try_answer(&mut self) -> Option<Answer> {
        match self.answer.try_recv() {
            Ok(Ok(answer)) => Some(answer),
            Ok(Err(_)) | Err(TryRecvError::Closed) => Some(Answer::NoDesktop),
            Err(TryRecvError::Empty) => None,
        }
    }
}

fn run(
    request: &DesktopRequest,
    caller: &CallerVariables,
    reader: PipeReader,
    writer: Arc<PipeWriter>,
) -> io::Result<Answer> {
    let line = serde_json::to_string(request)? + "\n";
    let mut command = Command::new(own_program()?);
    command.arg(COMMAND).stdin(reader).stdout(Stdio::piped()).stderr(Stdio::null());
    command.envs(caller.bus.iter().map(|bus| (variables::CALLER_BUS, bus.expose())));
    for (name, value) in caller.display.iter().chain(&caller.network) {
        command.env(name, value.expose());
    }
    // In a group of its own, the process outlives a command's Ctrl-C and withdraws its question.
    #[cfg(unix)]
    command.process_group(0).arg0("kubecred");
    let child = command.spawn()?;
    // While `command` has the pipe's other end, a write to a process that has ended would block.
    drop(command);
    let written = (&*writer).write_all(line.as_bytes());
    drop(writer);
    let output = child.wait_with_output()?;
    let no_answer = |_| io::Error::other(format!("its process gave no answer ({})", output.status));
    written.and(serde_json::from_slice(&output.stdout).map_err(no_answer))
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
