//! The export's folder on the remote host, and this side of `remote.sh`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use kubecred_api::oauth::random_string;
use kubecred_protocol::{Error, Result, Secret};

use crate::export::{Destination, File, warn};
use crate::supervisor::Supervisor;

const SCRIPT: &str = include_str!("remote.sh");
const SESSION_SCRIPT: &str = include_str!("session.sh");
/// The script removes the folder after a minute with no heartbeat.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_WRITE_TIMEOUT: Duration = Duration::from_mins(1);
/// How long to wait for the folder's removal. After that the script notices the end by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The host's output is not trusted, so a longer line is read in pieces.
const MAX_LINE_LENGTH: u64 = 8192;
const RANDOM_NAME_LENGTH: usize = 16;

/// Dropping it removes the folder and closes the connection.
pub struct RemoteFolder {
    master: Child,
    destination: String,
    /// The script's stdin. `None` once that is closed, which ends the script.
    input: Option<Arc<Mutex<ChildStdin>>>,
    /// Empty until the script has made the folder.
    path: String,
    /// The script's reports, until the first files have been written.
    reports: Option<Receiver<String>>,
}

impl RemoteFolder {
    /// Connects, which may prompt on the terminal, and makes the folder.
    pub fn create(
        mut master: Command,
        destination: &str,
        supervisor: &mut Supervisor,
    ) -> Result<Self> {
        let mut master =
            master.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|error| {
                Error::permanent(format!("cannot run `ssh`: {error}"))
                    .hint("install OpenSSH's client")
            })?;
        let input = Arc::new(Mutex::new(master.stdin.take().expect("it is piped")));
        let (output, marker) = (master.stdout.take().expect("it is piped"), random_string());
        let name = format!("kubecred-{}", &random_string()[..RANDOM_NAME_LENGTH]);
        let script = format!("name={name} marker={marker}\n{SCRIPT}");
        let (sender, reports) = mpsc::sync_channel(1);
        let (weak_input, host) = (Arc::downgrade(&input), destination.to_owned());
        thread::spawn(move || {
            // If this side has closed the input, the removal is expected.
            if forward_reports(output, &marker, &sender) && weak_input.strong_count() > 0 {
                warn(&Error::permanent(format!("the export on {host} has ended")).hint(
                    "connect again; a host removes the export after a minute without contact",
                ));
            }
        });
        let (weak_input, destination) = (Arc::downgrade(&input), destination.to_owned());
        let mut folder =
            Self { master, destination, input: Some(input), path: String::new(), reports: None };
        folder.send(&script);
        let (report, reports) = supervisor.prepare(move || Ok((reports.recv().ok(), reports)))?;
        let path = report.as_deref().and_then(|it| it.strip_prefix("created "));
        path.ok_or_else(|| folder.setup_error())?.clone_into(&mut folder.path);
        folder.reports = Some(reports);
        thread::spawn(move || send_heartbeats(&weak_input));
        Ok(folder)
    }

    /// Writes `session.sh` and the user's command, which is empty for a login shell. Returns the
    /// command line that runs them.
    pub fn prepare_session(&self, command: &str) -> String {
        self.put(".session", SESSION_SCRIPT);
        self.put(".command", command);
        // Every shell reads this line alike, because the path's other bytes are octal escapes.
        let escape = |byte: u8| match byte {
            b'/' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let folder: String = self.path.bytes().map(escape).collect();
        format!(r#"exec sh -c 'exec sh "$(printf "{folder}")/.session"'"#)
    }

    fn put(&self, name: &str, contents: &str) {
        let quoted = Secret::from(quote(contents));
        self.send(Secret::from(format!("put {name} {}\n", quoted.expose())).expose());
    }

    /// A failure means that the script or the connection has ended, which is reported elsewhere.
    fn send(&self, lines: &str) {
        if let Some(input) = &self.input {
            let _ = write_to(input, lines);
        }
    }

    fn setup_error(&self) -> Error {
        Error::permanent(format!("cannot set up the export on {}", self.destination))
            .hint("check that plain `ssh` can run `sh` there")
    }
}

impl Destination for RemoteFolder {
    fn write(&mut self, files: &[&File]) -> Result<()> {
        for File { name, contents } in files {
            self.put(name, contents.expose());
        }
        // The user's command must not start before the files are there.
        let Some(reports) = self.reports.take() else { return Ok(()) };
        self.send("report written\n");
        let is_written = reports.recv_timeout(FIRST_WRITE_TIMEOUT).is_ok_and(|it| it == "written");
        if is_written { Ok(()) } else { Err(self.setup_error()) }
    }

    fn copy_tokens_to_kubeconfig(&mut self, token_files: &[File]) -> Result<()> {
        for file in token_files {
            let token = Secret::from(quote(file.quoted_contents().expose()));
            let line = Secret::from(format!("set_token {} {}\n", file.name, token.expose()));
            self.send(line.expose());
        }
        self.send("copy_tokens\n");
        Ok(())
    }

    /// The remote script reports nothing after the first write.
    fn is_deleted(&self, _: &File) -> bool {
        false
    }
}

impl Drop for RemoteFolder {
    fn drop(&mut self) {
        self.input = None;
        let began = Instant::now();
        while !self.path.is_empty()
            && began.elapsed() < CLOSE_TIMEOUT
            && matches!(self.master.try_wait(), Ok(None))
        {
            thread::sleep(EXIT_POLL_INTERVAL);
        }
        let _ = (self.master.kill(), self.master.wait());
    }
}

/// Quotes text for `sh`.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns whether the script said that it has removed the folder.
fn forward_reports(output: ChildStdout, marker: &str, reports: &SyncSender<String>) -> bool {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.by_ref().take(MAX_LINE_LENGTH).read_until(b'\n', &mut line).is_ok_and(|it| it > 0)
    {
        let text = String::from_utf8_lossy(&line);
        match text.strip_prefix(marker).map(str::trim) {
            Some("removed") => return true,
            Some(report) => drop(reports.send(report.to_owned())),
            None => {}
        }
        line.clear();
    }
    false
}

fn send_heartbeats(input: &Weak<Mutex<ChildStdin>>) {
    while input.upgrade().is_some_and(|input| write_to(&input, "alive\n").is_ok()) {
        thread::sleep(HEARTBEAT_INTERVAL);
    }
}

fn write_to(input: &Mutex<ChildStdin>, lines: &str) -> io::Result<()> {
    input.lock().unwrap_or_else(PoisonError::into_inner).write_all(lines.as_bytes())
}
