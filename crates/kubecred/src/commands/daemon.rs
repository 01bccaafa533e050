//! `daemon run | start | stop | status | logs`.

use std::fs;
use std::process::ExitCode;

use kubecred_daemon::{Daemon, Mode, Ownership, logs};
use kubecred_protocol::{Ask, Connection, DaemonStatus, Problem, Unanswered, sys};
use serde_json::json;

use crate::client;
use crate::output::{self, Format};

/// What `systemctl status` returns for a service that is not running.
const NOT_RUNNING: u8 = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground
    Run {
        /// Report the outcome of starting on standard output
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Start the daemon, which any call would also do
    Start,
    /// Stop the daemon; logins in a store on disk are kept
    Stop,
    /// Say whether the daemon runs; the exit status is 3 if it does not
    Status(Format),
    /// Print the daemon's log
    Logs {
        /// Only the last so many lines
        #[arg(short = 'n', long, value_name = "COUNT")]
        lines: Option<usize>,
    },
}

pub fn run(command: &Command) -> Result<ExitCode, Problem> {
    match command {
        Command::Run { detached } => serve(*detached)?,
        Command::Start => {
            if client::daemon_is_off()? {
                return Err(
                    Problem::lasting("KUBECRED_DAEMON is off").hint("unset it to start a daemon")
                );
            }
            let status: DaemonStatus = client::ask(Ask::Daemon)?;
            output::note(&format!("The daemon is running as process {}.", status.pid));
        }
        Command::Stop => {
            let ran = client::stop(&client::existing_places(), false)?;
            output::note(if ran {
                "The daemon has stopped."
            } else {
                "The daemon was not running."
            });
        }
        Command::Status(format) => return status(*format),
        Command::Logs { lines } => print_log(lines.unwrap_or(usize::MAX))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(detached: bool) -> Result<(), Problem> {
    let opened = open(detached);
    if detached {
        let report = opened.as_ref().map(drop);
        // The starter may have been interrupted, which is no reason to stop.
        let _ = output::bytes(format!("{}\n", json!(report)).as_bytes());
    }
    match opened? {
        Some(daemon) => drop(daemon.serve(std::future::pending::<()>())),
        None if detached => {}
        None => {
            return Err(Problem::lasting("a daemon is already running")
                .hint("run `kubecred daemon stop` first"));
        }
    }
    Ok(())
}

/// `None` if another daemon is running.
fn open(detached: bool) -> Result<Option<Daemon>, Problem> {
    sys::protect_memory()
        .map_err(|error| Problem::lasting(format!("cannot turn off core dumps: {error}")))?;
    let places = client::prepared_places()?;
    let Ownership::Ours(lock) = Ownership::settle(&places)? else { return Ok(None) };
    logs::start(&places, !detached)?;
    Daemon::open(&places, lock, Mode::Daemon).map(Some)
}

fn status(format: Format) -> Result<ExitCode, Problem> {
    let places = client::existing_places();
    let status = match Connection::open(&places)
        .and_then(|mut it| it.exchange::<DaemonStatus>(&Ask::Daemon))
    {
        Ok(status) => status?,
        Err(Unanswered::Absent) => {
            if format.is_json() {
                output::json(&json!({"running": false, "pid": null}))?;
            } else {
                output::line("The daemon is not running. The next call starts it.")?;
            }
            return Ok(NOT_RUNNING.into());
        }
        Err(Unanswered::Outdated) => client::ask(Ask::Daemon)?,
        Err(unanswered) => return Err(client::explain(&unanswered, &places)),
    };
    let (socket, [_, log]) = (places.socket(), logs::files(&places));
    if format.is_json() {
        output::json(&json!({
            "running": true,
            "pid": status.pid,
            "version": status.version,
            "started_at": output::timestamp(status.started_at),
            "socket": socket,
            "log": log,
            "store": {"kind": status.store, "path": status.store_path, "notes": status.store_notes},
        }))?;
    } else {
        let (pid, version, started) =
            (status.pid, status.version, output::relative(status.started_at));
        output::line(&format!(
            "The daemon is running as process {pid}: version {version}, started {started}."
        ))?;
        output::line(&format!("Socket: {}", socket.display()))?;
        output::line(&format!("Log:    {}", log.display()))?;
        output::line(&format!("Store:  {}", status.store.name()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_log(last: usize) -> Result<(), Problem> {
    let files = logs::files(&client::existing_places());
    let bytes: Vec<u8> = files.iter().flat_map(|path| fs::read(path).unwrap_or_default()).collect();
    if bytes.is_empty() {
        output::note("Nothing has been logged yet.");
    }
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    output::bytes(&lines[lines.len().saturating_sub(last)..].concat())
}
