//! `daemon run | start | stop | restart | status | logs`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use kubecred_daemon::{Daemon, Mode, end_keyring_pause, lock_store, logs};
use kubecred_protocol::requests::GetDaemonStatus;
use kubecred_protocol::{Connection, ConnectionError, DaemonStatus, Error, Paths, Result};
use serde_json::json;

use crate::client;
use crate::output::{self, Format, line};

/// What `systemctl status` returns for a service that is not running.
const NOT_RUNNING: u8 = 3;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  kubecred daemon status")]
pub enum Command {
    /// Run the daemon in the foreground
    #[command(after_help = "Example:\n  KUBECRED_LOG=debug kubecred daemon run")]
    Run {
        /// Print the result of starting as a line of JSON, for the process that started the daemon
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Start the daemon; any command that needs it also does this
    #[command(after_help = "Example:\n  kubecred daemon start")]
    Start,
    /// Stop the daemon; logins in a store on disk are kept
    #[command(after_help = "Example:\n  kubecred daemon stop")]
    Stop,
    /// Stop the daemon, and start one with this shell's settings
    #[command(after_help = "Example:\n  KUBECRED_LOG=debug kubecred daemon restart")]
    Restart,
    /// Say whether the daemon runs; the exit status is 3 if it does not
    #[command(after_help = "Example:\n  kubecred daemon status -o json")]
    Status(Format),
    /// Print the daemon's log
    #[command(after_help = "Example:\n  kubecred daemon logs -n 20")]
    Logs {
        /// Print only the last COUNT lines
        #[arg(short = 'n', long, value_name = "COUNT")]
        lines: Option<usize>,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
    },
}

pub fn run(command: &Command) -> Result<ExitCode> {
    match command {
        Command::Run { detached } => serve(*detached)?,
        Command::Start | Command::Restart if client::daemon_is_off()? => {
            return Err(
                Error::permanent("KUBECRED_DAEMON is off").hint("unset it to start a daemon")
            );
        }
        Command::Start | Command::Restart => {
            let paths = client::existing_paths();
            end_keyring_pause(&paths);
            if matches!(command, Command::Restart) {
                client::stop_for_restart(&paths)?;
            }
            let pid = client::send(GetDaemonStatus)?.pid;
            output::message(&format!("The daemon is running as process {pid}."));
        }
        Command::Stop => {
            let was_running = client::stop_daemon(&client::existing_paths())?;
            let state = if was_running { "has stopped" } else { "was not running" };
            output::message(&format!("The daemon {state}."));
        }
        Command::Status(format) => return status(*format),
        Command::Logs { lines, follow } => print_log(lines.unwrap_or(usize::MAX), *follow)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(detached: bool) -> Result<()> {
    let opened = open(detached);
    if detached {
        // The process that started the daemon may have exited, which is no reason to stop.
        let _ = output::bytes(format!("{}\n", json!(opened.as_ref().map(drop))).as_bytes());
    }
    match opened? {
        Some(daemon) => drop(daemon.serve(std::future::pending::<()>())),
        None if detached => {}
        None => {
            return Err(Error::permanent("a daemon is already running")
                .hint("run `kubecred daemon stop` first"));
        }
    }
    Ok(())
}

/// `None` if another daemon is running.
fn open(detached: bool) -> Result<Option<Daemon>> {
    kubecred_os::disable_core_dumps()
        .map_err(|error| Error::permanent(format!("cannot turn off core dumps: {error}")))?;
    let paths = client::prepared_paths()?;
    if !detached {
        end_keyring_pause(&paths);
    }
    let Some(lock) = lock_store(&paths)? else { return Ok(None) };
    logs::start(&paths, !detached)?;
    if detached {
        // The process that started the daemon learns that any further wait is for the store.
        let _ = output::bytes(b"\n");
    }
    Daemon::open(&paths, lock, Mode::User).map(Some)
}

/// Starts no daemon, except to replace an outdated one.
fn status(format: Format) -> Result<ExitCode> {
    let paths = client::existing_paths();
    let status = match Connection::open(&paths).and_then(|mut it| it.send(GetDaemonStatus)) {
        Ok(status) => status?,
        Err(ConnectionError::Outdated) => client::send(GetDaemonStatus)?,
        Err(ConnectionError::NotRunning) => {
            if format.is_json() {
                output::json(&json!({"running": false, "pid": null}))?;
            } else {
                line("The daemon is not running. The next call starts it.")?;
            }
            return Ok(NOT_RUNNING.into());
        }
        Err(error) => return Err(client::connection_error(&error, &paths)),
    };
    print_status(&status, &paths, format).map(|()| ExitCode::SUCCESS)
}

fn print_status(status: &DaemonStatus, paths: &Paths, format: Format) -> Result<()> {
    let DaemonStatus { pid, version, started_at, store, store_path, store_notes } = status;
    let (socket, [_, log]) = (paths.socket(), logs::files(paths));
    if format.is_json() {
        return output::json(&json!({
            "running": true,
            "pid": pid,
            "version": version,
            "started_at": output::json_time(*started_at),
            "socket": socket,
            "log": log,
            "store": {"kind": store, "path": store_path, "notes": store_notes},
        }));
    }
    let started = output::relative(*started_at);
    line(&format!(
        "The daemon is running as process {pid}: version {version}, started {started}."
    ))?;
    line(&format!("Socket: {}", socket.display()))?;
    line(&format!("Log:    {}", log.display()))?;
    line(&format!("Store:  {}", store.name()))
}

fn print_log(max_lines: usize, follow: bool) -> Result<()> {
    let [older, current] = logs::files(&client::existing_paths());
    let (mut bytes, mut file) = (fs::read(older).unwrap_or_default(), None);
    read_new_lines(&current, &mut file, &mut bytes);
    if bytes.is_empty() {
        output::message("Nothing has been logged yet.");
    }
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    output::bytes(&lines[lines.len().saturating_sub(max_lines)..].concat())?;
    if !follow {
        return Ok(());
    }
    loop {
        thread::sleep(FOLLOW_INTERVAL);
        bytes.clear();
        read_new_lines(&current, &mut file, &mut bytes);
        // `output::bytes` would ignore a closed pipe, and so never end.
        if io::stdout().write_all(&bytes).is_err() {
            return Ok(());
        }
    }
}

/// Reads the rest of the log's open file, and closes that if the daemon has begun a new one.
fn read_new_lines(path: &Path, file: &mut Option<File>, bytes: &mut Vec<u8>) {
    let Some(mut open) = file.take().or_else(|| File::open(path).ok()) else { return };
    let position = open.stream_position().unwrap_or_default();
    let is_current = fs::metadata(path).is_ok_and(|it| it.len() >= position);
    let _ = open.read_to_end(bytes);
    *file = is_current.then_some(open);
}
