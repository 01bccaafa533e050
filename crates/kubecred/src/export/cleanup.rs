//! Ending an export, however it ends.
//!
//! The daemon revokes an export's tokens when the export says that it has ended, or stops saying
//! that it is running. An export also starts a detached `kubecred clean-up-export`, and holds that
//! process's stdin open. If the export is killed, the pipe closes, and the process removes the
//! files and tells the daemon.
//!
//! Both processes send the heartbeat. Ctrl-Z stops only the export, whose command needs its tokens
//! again after `fg`, and the detached process may be killed while the export runs.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{fs, thread};

use kubecred_protocol::requests::{ExportAction, LogoutResult, UpdateExport};
use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::reporter::warn;
use crate::client;
use crate::installation::own_program;

/// The daemon ends an export that is silent for four times as long.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

/// Dropping it revokes the export's tokens.
pub struct Cleanup {
    export_id: String,
    process: Child,
    /// Dropping it stops the heartbeat.
    _heartbeat: Sender<()>,
    /// Whether a token may have left this process. If not, a failure to revoke does no harm.
    has_exported: bool,
}

/// What is left on this machine if an export is killed.
#[derive(Serialize, Deserialize)]
pub enum Leftover {
    /// A temporary folder.
    Folder(PathBuf),
    /// The export's files, in a folder that the user named.
    FilesIn(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Plan {
    export_id: String,
    leftover: Option<Leftover>,
}

impl Cleanup {
    /// Call this before asking for any token.
    pub fn start(export_id: &str, leftover: Option<Leftover>) -> Result<Self> {
        let plan = Plan { export_id: export_id.to_owned(), leftover };
        let process = start_process(&plan).map_err(|error| {
            Error::permanent(format!("cannot start the export's clean-up process: {error}"))
        })?;
        Ok(Self {
            export_id: export_id.into(),
            process,
            _heartbeat: start_heartbeat(export_id),
            has_exported: false,
        })
    }

    pub fn mark_exported(&mut self) {
        self.has_exported = true;
    }

    /// Keeps the daemon from replacing the export's tokens, which stay valid.
    pub fn stop_renewals(&self) -> Result<()> {
        send(&self.export_id, ExportAction::StopRenewals).map(drop)
    }

    /// Ends the export, and leaves the daemon with no tokens of it to revoke.
    pub fn keep_tokens(self) -> Result<()> {
        send(&self.export_id, ExportAction::Keep).map(drop)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let results = send(&self.export_id, ExportAction::Revoke);
        let _ = self.process.kill();
        let _ = self.process.wait();
        if !self.has_exported {
            return;
        }
        let report = |error: Error, will_retry| {
            let hint = match (will_retry, client::daemon_is_off()) {
                (true, Ok(true)) => "later kubecred commands try again",
                (true, _) => "kubecred keeps trying in the background",
                (false, _) => "the tokens work until they expire, unless a logout revokes them",
            };
            warn(&error.context("cannot revoke the exported tokens").hint(hint));
        };
        for result in results.inspect_err(|error| report(error.clone(), false)).unwrap_or_default()
        {
            if let Err(error) = result.revocation {
                report(error, result.will_retry);
            }
        }
    }
}

/// The hidden `clean-up-export` command. It reads a line with a [`Plan`] from its stdin, and acts
/// when that closes.
pub fn clean_up_when_abandoned() -> Result<()> {
    let mut stdin = io::stdin().lock();
    let mut line = String::new();
    let _ = stdin.read_line(&mut line);
    let plan: Plan = serde_json::from_str(&line)
        .map_err(|_| Error::permanent("only `kubecred export` runs this command"))?;
    let heartbeat = start_heartbeat(&plan.export_id);
    let _ = io::copy(&mut stdin, &mut io::sink());
    drop(heartbeat);
    match &plan.leftover {
        Some(Leftover::Folder(path)) => drop(fs::remove_dir_all(path)),
        Some(Leftover::FilesIn(path)) => Folder::remove_abandoned_files(path),
        None => {}
    }
    // If kubecred's folder has been deleted, there is no login to revoke with.
    if client::existing_paths().root().exists() {
        send(&plan.export_id, ExportAction::Revoke)?;
    }
    Ok(())
}

/// Tells the daemon that the export is running, until the returned sender is dropped.
fn start_heartbeat(export_id: &str) -> Sender<()> {
    let export_id = export_id.to_owned();
    let (heartbeat, stopped) = mpsc::channel();
    thread::spawn(move || {
        while stopped.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // A daemon that cannot be reached does not end the export either.
            let _ = send(&export_id, ExportAction::Continue);
        }
    });
    heartbeat
}

fn send(export_id: &str, action: ExportAction) -> Result<Vec<LogoutResult>> {
    client::send(UpdateExport { id: export_id.to_owned(), action })
}

fn start_process(plan: &Plan) -> io::Result<Child> {
    let mut command = Command::new(own_program()?);
    let command = kubecred_os::detach(command.arg("clean-up-export"));
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    let stdin = child.stdin.as_mut().expect("it is piped");
    writeln!(stdin, "{}", serde_json::to_string(plan)?)?;
    Ok(child)
}
