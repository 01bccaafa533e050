//! Starting a plugin, waiting for it, and stopping it.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_os::signals::{Handler, before_termination};
use kubecred_protocol::{Secret, variables};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::error::RunError;

const MAX_OUTPUT_SIZE: u64 = 1 << 20;
/// How long to keep reading after the plugin exits, since a child of it may keep a pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// Who watches a plugin while it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A person may be at the terminal. The plugin can prompt there.
    Terminal,
    /// A script waits for the plugin, and gets its stderr.
    Script,
    /// Nobody waits. The plugin's stderr is discarded, and it cannot open a browser.
    Background,
    /// The plugin cannot prompt, and the last line of its stderr is part of the error.
    CaptureErrors,
}

pub struct Plugin<'a> {
    pub program: PathBuf,
    pub arguments: &'a [String],
    /// Variables that the plugin gets beside this process's own.
    pub env: Vec<(String, Secret)>,
    /// The client's `KUBERNETES_EXEC_INFO`.
    pub exec_info: Option<&'a str>,
    pub mode: Mode,
    pub time_limit: Duration,
}

impl Plugin<'_> {
    /// Returns the stdout of a successful run.
    pub async fn run(&self) -> Result<Zeroizing<Vec<u8>>, RunError> {
        let (mut child, _signal_handler) = self.spawn().map_err(RunError::CannotStart)?;
        let (mut stdout, mut stderr) = (Zeroizing::new(Vec::new()), Vec::new());
        let finished = timeout(self.time_limit, wait(&mut child, &mut stdout, &mut stderr)).await;
        let error = match finished {
            Ok(Ok(status)) if status.success() => return Ok(stdout),
            Ok(Ok(status)) => {
                let stderr = String::from_utf8_lossy(&stderr);
                let last_line = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
                return Err(RunError::Failed { status, last_line: last_line.map(str::to_owned) });
            }
            Ok(Err(cause)) => RunError::Stopped(cause),
            Err(_) => RunError::TimedOut(self.time_limit),
        };
        if let Some(pid) = child.id() {
            kubecred_os::kill_process_group(pid);
        }
        let _ = child.kill().await;
        Err(error)
    }

    /// A plugin that has no terminal gets a process group of its own, so that its children can be
    /// killed with it. A signal to this process misses that group, so the handler kills the group.
    fn spawn(&self) -> io::Result<(Child, Option<Handler>)> {
        let mut command = self.command();
        if self.mode == Mode::Terminal {
            return Ok((Command::from(command).spawn()?, None));
        }
        kubecred_os::start_process_group(&mut command);
        let group = Arc::new(Mutex::new(None));
        let group_to_kill = group.clone();
        let has_reader = self.mode == Mode::Script;
        let handler = before_termination(move || {
            let Some(pid) = *group_to_kill.lock().unwrap_or_else(PoisonError::into_inner) else {
                return;
            };
            kubecred_os::kill_process_group(pid);
            if has_reader {
                let _ = writeln!(io::stderr(), "kubecred: the call was cancelled");
            }
        })?;
        // The lock makes the handler wait until the plugin's id is known.
        let mut pid = group.lock().unwrap_or_else(PoisonError::into_inner);
        let child = Command::from(command).spawn()?;
        *pid = child.id();
        Ok((child, Some(handler)))
    }

    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(self.arguments).stdout(Stdio::piped());
        command.envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        // Untyped JSON, so that fields which kubecred does not know still reach the plugin.
        let exec_info = self.exec_info.and_then(|text| serde_json::from_str::<Value>(text).ok());
        let client_allows_stdin =
            exec_info.as_ref().is_none_or(|info| info["spec"]["interactive"] != false);
        let is_interactive =
            client_allows_stdin && self.mode == Mode::Terminal && io::stdin().is_terminal();
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        if let Some(mut exec_info) = exec_info {
            if let Some(interactive) = exec_info.pointer_mut("/spec/interactive") {
                *interactive = is_interactive.into();
            }
            command.env(variables::EXEC_INFO, exec_info.to_string());
        }
        match self.mode {
            Mode::Terminal | Mode::Script => {}
            Mode::Background => {
                command.env("BROWSER", "false").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
                command.stderr(Stdio::null());
            }
            Mode::CaptureErrors => {
                command.env(variables::PROMPT, "off").stderr(Stdio::piped());
            }
        }
        command
    }
}

/// The program to start for a command's name. On Windows only a search of `PATH` finds a script
/// such as `gcloud.cmd`.
pub fn program(name: &std::ffi::OsStr) -> PathBuf {
    cfg!(windows).then(|| which::which(name).ok()).flatten().unwrap_or_else(|| name.into())
}

/// Waits for the child to exit, and meanwhile reads its stdout and, if that is piped, its stderr.
async fn wait(
    child: &mut Child,
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> io::Result<ExitStatus> {
    let (stdout_pipe, stderr_pipe) = (child.stdout.take(), child.stderr.take());
    let mut reading = std::pin::pin!(async {
        tokio::try_join!(read_all(stdout_pipe, stdout), read_all(stderr_pipe, stderr)).map(drop)
    });
    tokio::select! {
        read = &mut reading => read?,
        _ = child.wait() => timeout(DRAIN_TIMEOUT, reading).await.unwrap_or(Ok(()))?,
    }
    child.wait().await
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    let mut pipe = pipe.take(MAX_OUTPUT_SIZE + 1);
    while pipe.read_buf(bytes).await? > 0 {}
    if pipe.limit() == 0 {
        return Err(io::Error::other("it printed more than the limit of 1 MiB"));
    }
    Ok(())
}
