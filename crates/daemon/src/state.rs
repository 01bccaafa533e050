//! The mutable state that all connections and tasks share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kubecred_lifecycle::{Lifecycle, SaveUrgency, Task, TaskId, TaskKind, TaskOutput};
use kubecred_protocol::requests::LoginWarning;
use kubecred_protocol::{
    Error, ErrorKind, Key, Label, LoginState, LoginStatus, Result, Revocation, Selection,
    Timestamp, Validity, printable,
};
use kubecred_sources::{CallerSettings, CredentialRequest, DEFAULT_ACCOUNT, JOB_ACCOUNT};

use crate::failures::Failures;

/// If the wall clock and the monotonic clock move this far apart, the wall clock has stepped.
const CLOCK_STEP: Duration = Duration::from_secs(1);

pub struct State {
    pub lifecycle: Lifecycle,
    /// The latest request under each lease key and login key. Tasks call its source's methods.
    pub requests: HashMap<Key, Arc<CredentialRequest>>,
    /// The latest caller's proxy and secret, by login key, for tasks on the login itself.
    pub caller_settings: HashMap<Key, CallerSettings>,
    /// The command that repeats each login that a person has made, for notifications.
    pub login_commands: HashMap<Key, String>,
    pub failures: Failures,
    /// The revocations that a `logout` is waiting for, each with its result once it has one.
    pub awaited_revocations: HashMap<TaskId, Option<Result<Revocation>>>,
    pub last_request_at: Timestamp,
    /// When the timer will next wake up.
    pub timer_deadline: Option<Timestamp>,
    /// Why the last save failed, if it did.
    pub save_error: Option<Error>,
    /// Once this is set, no new task starts.
    pub is_shutting_down: bool,
    last_clock_reading: (Timestamp, Instant),
}

impl State {
    pub fn new(now: Timestamp, lifecycle: Lifecycle, failures: Failures) -> Self {
        Self {
            lifecycle,
            requests: HashMap::new(),
            caller_settings: HashMap::new(),
            login_commands: HashMap::new(),
            failures,
            awaited_revocations: HashMap::new(),
            last_request_at: now,
            timer_deadline: None,
            save_error: None,
            is_shutting_down: false,
            last_clock_reading: (now, Instant::now()),
        }
    }

    /// Returns the wall-clock time, and tells the lifecycle of any step. A step forward cannot be
    /// distinguished from a suspend.
    pub fn read_clock(&mut self) -> Timestamp {
        let (monotonic, now) = (Instant::now(), Timestamp::now());
        let (last_now, last_monotonic) = self.last_clock_reading;
        let expected = last_now + monotonic.duration_since(last_monotonic);
        let set_back = expected.since(now);
        self.last_clock_reading = (now, monotonic);
        if set_back > CLOCK_STEP {
            tracing::warn!("the clock was set back by {}s", set_back.as_secs());
            self.lifecycle.set_clock_back(now, set_back);
        } else if now.since(expected) > CLOCK_STEP {
            self.lifecycle.note_clock_jump();
        }
        now
    }

    /// Keeps a request for the tasks that its lease and login will need.
    pub fn remember_request(&mut self, request: &Arc<CredentialRequest>) {
        self.requests.insert(request.spec.key, request.clone());
        self.remember_login(request);
    }

    /// Stores a request under its login key only, leaving the lease's request unchanged.
    pub fn remember_login(&mut self, request: &Arc<CredentialRequest>) {
        if let Some(key) = request.spec.login_key() {
            self.requests.insert(key, request.clone());
            self.caller_settings.insert(key, request.caller.clone());
        }
    }

    /// A lease is issued and checked with its own caller's settings, because the clusters of one
    /// login can need different proxies.
    pub fn caller_for(&self, task: &Task) -> Option<&CallerSettings> {
        match task.kind {
            TaskKind::Issue { .. } | TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                self.requests.get(&task.key).map(|request| &request.caller)
            }
            _ => self.caller_settings.get(&task.login_key?),
        }
    }

    /// The command with which a person makes this login again.
    pub fn login_command(&self, key: &Key) -> Option<String> {
        let of_request = self.requests.get(key).and_then(|request| request.login_command());
        of_request.or_else(|| self.login_commands.get(key).cloned())
    }

    /// Drops the requests, and with them the callers' secrets, of leases and logins that are gone.
    pub fn forget_unused_requests(&mut self) {
        self.requests.retain(|key, _| self.lifecycle.contains(key));
        self.caller_settings.retain(|key, _| self.lifecycle.contains(key));
        self.login_commands.retain(|key, _| self.lifecycle.contains(key));
    }

    pub fn record_failure(&mut self, now: Timestamp, label: &Label, error: &Error) {
        self.failures.record(now, label, error);
        self.lifecycle.mark_unsaved(SaveUrgency::AtExit);
    }

    /// The error for a request whose login is missing, with the command that makes the login.
    /// `ended` says why the previous login ended, if there was one.
    pub fn login_needed(&self, request: &CredentialRequest, ended: Option<String>) -> Error {
        let (spec, server) = (&request.spec, &request.spec.label.server);
        let is_pending = spec.login_key().is_some_and(|key| self.lifecycle.is_login_pending(&key));
        if let Some((variable, other)) = request.other_server.as_ref().filter(|_| ended.is_none())
            && let Some(command) = request.login_command()
        {
            let cause = format!("the job's secret is only for {other}, which {variable} names");
            return Error::new(
                ErrorKind::LoginNeeded,
                format!("not logged in to {server}: {cause}"),
            )
            .hint(format!(
                "if both are one server, set {variable} to {server}; otherwise run `{command}`"
            ));
        }
        let message = match ended {
            _ if is_pending => format!("a login to {server} is pending in another terminal"),
            Some(reason) => format!("the login to {server} has ended: {reason}"),
            None => self.not_logged_in(request),
        };
        let hint = request.login_command().map(|command| format!("run `{command}`"));
        let hint = hint.unwrap_or_else(|| "give the job a secret that the server accepts".into());
        Error::new(ErrorKind::LoginNeeded, message).hint(hint)
    }

    /// Lists the logins that exist, because the host or the account may be mistyped.
    fn not_logged_in(&self, request: &CredentialRequest) -> String {
        let wanted = &request.spec.label;
        let name = |Label { server, account, .. }: &Label| {
            let is_named = request.errors_name_account && account != DEFAULT_ACCOUNT;
            if is_named { format!("{server} (account {account})") } else { server.clone() }
        };
        let mut logins = self.lifecycle.login_statuses();
        logins.retain(|LoginStatus { label, state, .. }| {
            *state == LoginState::Active
                && label.source == wanted.source
                && label.account != JOB_ACCOUNT
        });
        let mut others: Vec<_> = logins.iter().map(|login| name(&login.label)).collect();
        // Two logins to one server can differ in what a label does not show.
        others.retain(|other| *other != name(wanted));
        others.dedup();
        let but = if others.is_empty() { "" } else { ", but to " };
        format!("not logged in to {}{but}{}", name(wanted), others.join(", "))
    }

    /// A line for a person whose login is about to end.
    pub fn login_warning(
        &self,
        now: Timestamp,
        request: &CredentialRequest,
    ) -> Option<LoginWarning> {
        let key = request.interactive_login()?;
        let (label, end) = self.lifecycle.login_ending_soon(now, &key)?;
        let command = self.login_command(&key);
        let command = command.map(|command| format!("; to renew it, run `{command}`"));
        let minutes = end.since(now).as_secs().div_ceil(60);
        Some(LoginWarning {
            id: Key::builder("login warning").part(key.0).part(end.0.to_le_bytes()).finish(),
            text: format!(
                "your login to {} ends in {minutes} min{}",
                label.server,
                command.unwrap_or_default()
            ),
        })
    }

    /// Logs the result of a task, and passes it to the lifecycle.
    pub fn complete(&mut self, now: Timestamp, task: &Task, result: Result<TaskOutput>) {
        match result.as_ref().and_then(check_succeeded) {
            // No request was sent, so the earlier failures still stand.
            Ok(TaskOutput::CannotVerify) => {}
            Ok(output @ TaskOutput::Revoked(_)) => {
                log_output(now, &task.label, output);
                // Discarding a token often follows the failure of a lease, which must stay.
                self.failures.forget(&Selection::exactly(&task.label));
            }
            Ok(output) => {
                log_output(now, &task.label, output);
                self.failures.forget_after_success(task);
            }
            Err(error) => self.failures.record(now, &task.label, error),
        }
        if let Some(awaited) = self.awaited_revocations.get_mut(&task.id) {
            *awaited = match &result {
                Ok(TaskOutput::Revoked(revocation)) => Some(Ok(revocation.clone())),
                Ok(TaskOutput::NotRevoked(_, error)) | Err(error) => Some(Err(error.clone())),
                Ok(_) => None,
            };
        }
        self.lifecycle.complete(now, task.id, result);
    }
}

/// Fails if the output holds an error in place of a lease or a revocation.
fn check_succeeded(output: &TaskOutput) -> Result<&TaskOutput, &Error> {
    match output {
        TaskOutput::Issued(issued) => issued.lease.as_ref().map(|_| output),
        TaskOutput::NotRevoked(_, error) => Err(error),
        _ => Ok(output),
    }
}

fn log_output(now: Timestamp, label: &Label, output: &TaskOutput) {
    let lifetime = |end: Timestamp| format!("{}s", end.since(now).as_secs());
    match output {
        TaskOutput::Login(login) => {
            let lifetime = login.expires_at.map_or("ever".into(), lifetime);
            tracing::info!("{label}: holding login {} for {lifetime}", printable(&login.id));
        }
        TaskOutput::Issued(issued) => {
            let Ok(lease) = &issued.lease else { return };
            let lifetime = lifetime(lease.expires_at);
            tracing::info!("{label}: new lease {} for {lifetime}", printable(&lease.id));
        }
        TaskOutput::Checked(Validity::Valid) => tracing::debug!("{label}: the lease is valid"),
        TaskOutput::Checked(Validity::NeedsRenewal) => {
            tracing::info!("{label}: the lease needs renewal");
        }
        TaskOutput::Checked(Validity::Revoked) => tracing::info!("{label}: the lease was revoked"),
        TaskOutput::CheckedBatch(batch) => {
            let revoked = batch.validities.iter().filter(|it| **it == Validity::Revoked).count();
            if revoked > 0 {
                let (login, all) = (label.without_scope(), batch.validities.len());
                tracing::info!("{login}: {revoked} of {all} leases were revoked");
            }
        }
        TaskOutput::Revoked(Revocation::Revoked(count)) => {
            tracing::info!("{label}: revoked {count} tokens");
        }
        TaskOutput::Revoked(Revocation::Partial { count, remainder }) => {
            tracing::warn!("{label}: revoked {count} tokens. {}", printable(remainder));
        }
        TaskOutput::Verified(_) => tracing::info!("{label}: the server accepts the login"),
        TaskOutput::CannotVerify
        | TaskOutput::NotRevoked(..)
        | TaskOutput::Revoked(Revocation::Unsupported) => {}
    }
}
