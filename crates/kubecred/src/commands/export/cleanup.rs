//! Revoking an export's tokens when it ends, however it ends.
//!
//! An export starts a detached `kubecred clean-up-export`, and holds that process's stdin open. If
//! the export is killed, the pipe closes, and the process removes the files and revokes the tokens.
//! The same command keeps trying if the server is down when the export ends.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use kubecred_protocol::requests::{EndExport, ForgetJobLogins};
use kubecred_protocol::{Error, Result, Secret, sys};
use kubecred_sources::rancher::{Query, RevokeExport};
use kubecred_sources::to_json;
use serde::{Deserialize, Serialize};

use super::credential::CredentialSource;
use super::folder::Folder;
use super::reporter::warn;
use crate::client::{self, RancherAccount};
use crate::installation::own_program;
use crate::output;

/// How long an export that is ending waits for the server.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_hours(1);
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_mins(1);

/// Dropping it revokes the export's tokens.
pub struct Cleanup {
    plan: Plan,
    process: Child,
    /// Whether a token may have left this process. If not, a failure to revoke does no harm.
    has_exported: bool,
}

/// What is left on this machine if an export is killed.
#[derive(Clone, Serialize, Deserialize)]
pub enum Leftover {
    /// A temporary folder.
    Folder(PathBuf),
    /// The export's files, in a folder that the user named.
    FilesIn(PathBuf),
}

#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    export_id: String,
    /// One source for each Rancher login. Other sources' tokens are shared, and cannot be revoked.
    logins: Vec<CredentialSource>,
    leftover: Option<Leftover>,
}

impl Cleanup {
    /// Call this before asking for any token.
    pub fn start<'a>(
        export_id: &str,
        sources: impl IntoIterator<Item = &'a CredentialSource>,
        leftover: Option<Leftover>,
    ) -> Result<Self> {
        let (mut logins, mut seen) = (Vec::new(), Vec::new());
        for source in sources {
            let Some(RancherAccount { server, account }) = source.rancher_account() else {
                continue;
            };
            // An exec entry's `env` can supply a job's secret, which is another login.
            let login = (server, account, &source.invocation.exec_env);
            if !seen.contains(&login) {
                seen.push(login);
                logins.push(source.clone());
            }
        }
        let plan = Plan { export_id: export_id.to_owned(), logins, leftover };
        Ok(Self { process: plan.start_process()?, plan, has_exported: false })
    }

    pub fn mark_exported(&mut self) {
        self.has_exported = true;
    }

    /// Keeps the daemon from replacing the export's tokens, which stay valid.
    pub fn stop_renewals(&self) -> Result<()> {
        self.plan.stop_renewals()
    }

    /// Ends the export without revoking its tokens.
    pub fn keep_tokens(mut self) {
        self.plan.logins.clear();
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let (plan, (sender, finished)) = (self.plan.clone(), mpsc::channel());
        thread::spawn(move || drop(sender.send(plan.revoke())));
        let result = finished.recv_timeout(REVOKE_TIMEOUT).unwrap_or_else(|_| {
            let waited = output::duration(REVOKE_TIMEOUT);
            Err(Error::transient(format!("the server did not answer in {waited}")))
        });
        let _ = (self.process.kill(), self.process.wait());
        let Some(error) = result.err().filter(|_| self.has_exported) else { return };
        self.plan.leftover = None;
        let hint = if error.is_transient() && self.plan.start_process().is_ok() {
            format!(
                "kubecred keeps trying in the background for {}",
                output::duration(RETRY_PERIOD)
            )
        } else {
            "the tokens work until they expire, unless a logout has revoked them".to_owned()
        };
        warn(&error.context("cannot revoke the exported tokens").hint(hint));
    }
}

/// The hidden `clean-up-export` command. It acts when its stdin, which holds a [`Plan`], closes.
pub fn clean_up_when_abandoned() -> Result<()> {
    let text = Secret::from(io::read_to_string(io::stdin()).unwrap_or_default());
    let plan: Plan = serde_json::from_str(text.expose())
        .map_err(|_| Error::permanent("only `kubecred export` runs this command"))?;
    match &plan.leftover {
        Some(Leftover::Folder(path)) => drop(fs::remove_dir_all(path)),
        Some(Leftover::FilesIn(path)) => Folder::remove_abandoned_files(path),
        None => {}
    }
    let (began, mut delay) = (Instant::now(), FIRST_RETRY_DELAY);
    // If kubecred's folder has been deleted, there is no login to revoke with.
    while began.elapsed() < RETRY_PERIOD && client::existing_paths().root().exists() {
        match plan.revoke() {
            Err(error) if error.is_transient() => thread::sleep(delay),
            result => return result,
        }
        delay = MAX_RETRY_DELAY.min(delay * 2);
    }
    Ok(())
}

impl Plan {
    /// The plan goes through a pipe, because a job's secret may be in it.
    fn start_process(&self) -> Result<Child> {
        let start = || {
            let mut command = Command::new(own_program()?);
            let mut child =
                sys::detach(command.arg("clean-up-export")).stdin(Stdio::piped()).spawn()?;
            child
                .stdin
                .as_mut()
                .expect("it is piped")
                .write_all(to_json(self).expose().as_bytes())?;
            Ok(child)
        };
        start().map_err(|error: io::Error| {
            Error::permanent(format!("cannot start the export's clean-up process: {error}"))
        })
    }

    fn stop_renewals(&self) -> Result<()> {
        if self.logins.is_empty() {
            Ok(())
        } else {
            client::send(EndExport(self.export_id.clone()))
        }
    }

    /// Tries every login. If several fail, a transient error is returned, so that the caller retries.
    fn revoke(&self) -> Result<()> {
        self.stop_renewals()?;
        let errors = self.logins.iter().filter_map(|source| self.revoke_with(source).err());
        errors.max_by_key(Error::is_transient).map_or(Ok(()), Err)
    }

    fn revoke_with(&self, source: &CredentialSource) -> Result<()> {
        let Some(RancherAccount { server, account }) = source.rancher_account() else {
            return Ok(());
        };
        let (invocation, operation) =
            (source.invocation.clone(), RevokeExport(self.export_id.clone()));
        let token_ids = client::send(Query { server, account, invocation, operation })?;
        if token_ids.is_empty() { Ok(()) } else { client::send(ForgetJobLogins { token_ids }) }
    }
}
