//! Sending requests to the daemon, and starting, resuming or replacing it as needed.

use kubecred_daemon::{
    InProcess, lock_store, logs, read_only_store, resume_daemon, take_store_warning,
};
use kubecred_login::Prompter;
use kubecred_protocol::requests::{AnswerQuestion, GetQuestion, Request, Revoke};
use kubecred_protocol::{
    Connection, ConnectionError, Error, ErrorKind, Line, Paths, RequestEnvelope, Result,
};

use super::paths::{Unwritable, prepare};
use super::process::{connection_error, daemon_is_off, start_daemon, stop_outdated_daemon};
use super::question::ask_on_terminal;
use super::wait_notice::WaitNotice;
use crate::output;

/// One request may have to resume a suspended daemon, stop an outdated one and start another, and
/// may lose a race with other callers that do the same.
const MAX_ATTEMPTS: usize = 6;
/// An approval is lost if the daemon is replaced, or is locked, while the person answers.
const MAX_QUESTIONS: usize = 4;

/// Sends requests to the daemon. With `KUBECRED_DAEMON=off` it handles them in this process and
/// keeps the store locked, so drop it as soon as possible.
pub struct DaemonClient {
    paths: Paths,
    /// The connection of the previous request. The daemon ties a login lock to it.
    connection: Option<Connection>,
    /// The agent that replaces the daemon with `KUBECRED_DAEMON=off`.
    in_process: Option<InProcess>,
    /// The revocations of the logins that `in_process` took and did not write to disk.
    unsaved_logins: Vec<Revoke>,
    /// The warning about the store that this client has printed.
    printed_warning: Option<String>,
}

/// Sends one request with a new [`DaemonClient`].
pub fn send<R: Request>(request: R) -> Result<R::Response> {
    DaemonClient::new().send(request)
}

impl DaemonClient {
    pub fn new() -> Self {
        let paths = Paths::from_environment();
        Self {
            paths,
            connection: None,
            in_process: None,
            unsaved_logins: Vec::new(),
            printed_warning: None,
        }
    }

    /// A client that handles its requests in this process, and stores nothing.
    pub fn in_memory() -> Result<Self> {
        let mut client = Self::new();
        client.in_process = Some(InProcess::open(&client.paths, None)?);
        Ok(client)
    }

    /// Whether this process handles the requests itself, because the daemon is turned off.
    pub fn is_in_process(&self) -> bool {
        self.in_process.is_some()
    }

    /// Call this before submitting a person's login. With no daemon and an unwritable home, the
    /// store under `TMPDIR` is only for a job's tokens, so this client goes on in memory.
    pub fn leave_temporary_store(&mut self) -> Result<()> {
        let is_on_disk = self.paths.is_temporary() && read_only_store(&self.paths).is_none();
        if is_on_disk && self.in_process.take().is_some() {
            self.in_process = Some(InProcess::open(&self.paths, None)?);
        }
        Ok(())
    }

    /// Deletes the login's token when this client is dropped, unless a later save succeeds.
    pub fn discard_unless_saved(&mut self, revocation: Revoke) {
        self.unsaved_logins.push(revocation);
    }

    /// Adds to the revocation queue. The previous connection stays open, with any lock that it has.
    pub fn revoke(&mut self, request: Revoke) {
        let previous = self.connection.take();
        if let Err(error) = self.send(request) {
            output::message(&format!("warning: an unused token was not revoked: {error}"));
        }
        self.connection = previous;
    }

    /// Whether this client has already printed one of the store's notes as a warning.
    pub fn has_printed(&self, note: &str) -> bool {
        self.printed_warning.as_deref() == Some(note)
    }

    pub fn send<R: Request>(&mut self, request: R) -> Result<R::Response> {
        self.send_encoded::<R>(&RequestEnvelope::encode(request)?)
    }

    /// Like [`Self::send`], and asks the person if the daemon needs an approval from this terminal.
    pub fn send_asking<R: Request>(
        &mut self,
        request: R,
        prompter: &dyn Prompter,
    ) -> Result<R::Response> {
        let request = RequestEnvelope::encode(request)?;
        for _ in 0..MAX_QUESTIONS {
            match self.send_encoded::<R>(&request) {
                Err(error) if error.kind == ErrorKind::ApprovalNeeded && prompter.can_prompt() => {}
                response => return response,
            }
            if let Some(question) = self.send(GetQuestion)? {
                self.send(AnswerQuestion(ask_on_terminal(&question, prompter)))?;
            }
        }
        Err(Error::transient("each approval was withdrawn at once").hint("try again"))
    }

    fn send_encoded<R: Request>(&mut self, request: &Line) -> Result<R::Response> {
        let response = self.exchange::<R>(request);
        if let Some(warning) = take_store_warning(&self.paths) {
            output::message(&format!("warning: {warning}"));
            self.printed_warning = Some(warning);
        }
        response
    }

    fn exchange<R: Request>(&mut self, request: &Line) -> Result<R::Response> {
        let mut previous = self.connection.take().filter(|_| R::CONTINUES_CONNECTION);
        let mut last_error = ConnectionError::NotRunning;
        let notice = WaitNotice::start();
        for _ in 0..MAX_ATTEMPTS {
            if let Some(in_process) = &mut self.in_process {
                notice.set_with(in_process.waiting_for());
                return in_process.send::<R>(request);
            }
            let was_silent = matches!(last_error, ConnectionError::TimedOut);
            notice.set(was_silent.then_some("the daemon to answer"));
            let connection = previous.take().map_or_else(|| Connection::open(&self.paths), Ok);
            let exchange = connection.and_then(|mut connection| {
                let response = connection.send_encoded::<R>(request, |what| notice.set(what))?;
                self.connection = Some(connection);
                Ok(response)
            });
            last_error = match exchange {
                Ok(response) => return response,
                Err(error) => error,
            };
            self.recover(&last_error, &notice)?;
        }
        Err(connection_error(&last_error, &self.paths))
    }

    /// Removes the cause of a failed attempt, so that the next one can succeed.
    fn recover(&mut self, error: &ConnectionError, notice: &WaitNotice) -> Result<()> {
        match error {
            ConnectionError::TimedOut => drop(resume_daemon(&self.paths)),
            _ if Paths::is_under_run() => {
                let message = "the daemon of this `kubecred run` job is gone or too old";
                let hint = "start the job again; outside a job, unset KUBECRED_JOB";
                return Err(Error::permanent(message).hint(hint));
            }
            ConnectionError::Outdated => {
                notice.set(Some("the older daemon to stop"));
                stop_outdated_daemon(&self.paths)?;
            }
            ConnectionError::NotRunning | ConnectionError::Unusable(_) => {
                self.start(error, notice)?;
            }
        }
        Ok(())
    }

    /// Starts a daemon or, with `KUBECRED_DAEMON=off`, opens the store in this process.
    fn start(&mut self, cause: &ConnectionError, notice: &WaitNotice) -> Result<()> {
        let is_off = daemon_is_off()?;
        let paths = match prepare()? {
            Ok(paths) => paths,
            Err(Unwritable(_)) if is_off => {
                self.in_process = Some(InProcess::open(&self.paths, None)?);
                return Ok(());
            }
            Err(Unwritable(error)) => return Err(error),
        };
        if matches!(cause, ConnectionError::Unusable(_)) && paths == self.paths {
            return Err(connection_error(cause, &paths));
        }
        self.paths = paths;
        if !is_off {
            return start_daemon(&self.paths, notice);
        }
        notice.set(Some("another kubecred command to release the store"));
        // If another process has started a daemon meanwhile, the next attempt uses that daemon.
        if let Some(lock) = lock_store(&self.paths)? {
            notice.set_opening_store();
            logs::start(&self.paths, false)?;
            self.in_process = Some(InProcess::open(&self.paths, Some(lock))?);
        }
        Ok(())
    }
}

impl Drop for DaemonClient {
    /// A login that is not on disk ends with this process, but its Rancher token would stay on the
    /// server for up to a month. Deleting that token leaves the login's leases working.
    fn drop(&mut self) {
        if self.in_process.take().is_none_or(InProcess::close) {
            return;
        }
        if !self.unsaved_logins.is_empty()
            && let Ok(in_memory) = InProcess::open(&self.paths, None)
        {
            self.in_process = Some(in_memory);
            for request in std::mem::take(&mut self.unsaved_logins) {
                self.revoke(request);
            }
        }
    }
}
