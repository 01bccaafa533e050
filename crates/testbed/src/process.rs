//! Runs a command under a deadline and judges what came of it.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};
use serde_json::Value;

use crate::{PATIENCE, holds_within};

/// A finished command. One that a signal ended has the shell's code: 128 plus the signal.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code == 0, "expected success, got {self}");
        self
    }

    /// Asserts that the command failed.
    #[track_caller]
    pub fn failure(self) -> Self {
        assert!(self.code != 0, "expected failure, got {self}");
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}), got {self}"),
        }
    }

    /// The token of the `ExecCredential` on standard output.
    #[track_caller]
    pub fn token(&self) -> String {
        self.credential_field("token")
    }

    /// The `expirationTimestamp` of the `ExecCredential` on standard output.
    #[track_caller]
    pub fn expires_at(&self) -> Timestamp {
        self.credential_field("expirationTimestamp").parse().expect("an RFC 3339 time")
    }

    #[track_caller]
    fn credential_field(&self, name: &str) -> String {
        match self.json()["status"][name].as_str() {
            Some(text) => text.to_owned(),
            None => panic!("expected status.{name}, got {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

/// A started command whose output is being collected. It is killed on drop.
pub struct Running {
    description: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    /// Starts `command` with its output piped.
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()), "")
    }

    /// Also writes `input` to its standard input, and closes that.
    pub fn start_with_stdin(command: &mut Command, input: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::spawn(command, input)
    }

    /// Serves whichever of the command's streams are pipes.
    pub(crate) fn spawn(command: &mut Command, input: &str) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let description = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("cannot start `{description}`: {error}"));
        if let Some(mut stdin) = child.stdin.take() {
            let input = input.to_owned();
            thread::spawn(move || stdin.write_all(input.as_bytes()));
        }
        let stdout = Capture::start(child.stdout.take());
        let stderr = Capture::start(child.stderr.take());
        Self { description, child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout_so_far(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr_so_far(&self) -> String {
        self.stderr.text()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "`{}` has already ended", self.description);
        kill_process(Pid::from_child(&self.child), signal).expect("signal our own child");
    }

    /// Waits until the command has exited and its pipes have closed, as kubectl does. A daemon
    /// that kept a pipe therefore fails the test.
    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_for(PATIENCE)
    }

    #[track_caller]
    pub fn wait_for(mut self, deadline: Duration) -> Outcome {
        match self.finish(deadline) {
            Ok(outcome) => outcome,
            Err(problem) => panic!("{problem}"),
        }
    }

    pub(crate) fn finish(&mut self, deadline: Duration) -> Result<Outcome, String> {
        let finished = holds_within(deadline, || {
            !self.is_running() && self.stdout.is_closed() && self.stderr.is_closed()
        });
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        let problem = match self.child.try_wait() {
            Ok(Some(status)) if finished => {
                let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
                return Ok(Outcome { code, stdout, stderr });
            }
            Ok(Some(_)) => "exited, but something still holds its output open",
            _ => "is still running",
        };
        Err(format!(
            "after {deadline:?} `{}` {problem}\n--- stdout\n{stdout}\n--- stderr\n{stderr}",
            self.description
        ))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Until the child is reaped, a group with its id can only be its own.
        if self.is_running() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn start(pipe: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = pipe.map(|mut pipe| {
            thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                    sink.lock().unwrap().extend_from_slice(&buffer[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn is_closed(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
