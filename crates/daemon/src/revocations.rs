//! The requests that add to the lifecycle's revocation queue, and wait for its first attempt.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{LoggedOut, SaveUrgency};
use kubecred_protocol::requests::{Logout, LogoutResult, Revoke, UpdateExport};
use kubecred_protocol::{Error, Key, Label, NewRevocation, Result, Revocation, Selection};
use kubecred_sources::{RevocationQueue, Source, Sources, network_config};

use crate::agent::{Agent, Attempt, Mode};
use crate::state::State;

/// After this the revocation continues in the background, and the command says so.
const LOGOUT_TIMEOUT: Duration = Duration::from_mins(2);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, because kubectl may be waiting for the command that discards a token.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// The queue, as the source of one task or query adds to it.
pub struct TaskRevocations {
    pub agent: Arc<Agent>,
    pub login_key: Key,
    pub label: Label,
}

impl RevocationQueue for TaskRevocations {
    fn add(&self, revocation: NewRevocation) {
        let Self { agent, login_key, label } = self;
        agent.update(|state, now| state.lifecycle.revoke(now, *login_key, label, revocation));
    }
}

impl Agent {
    pub async fn handle_logout(self: &Arc<Self>, message: Logout) -> Result<Vec<LogoutResult>> {
        let Logout { selection, only_own_job, force, invocation } = message;
        let mut job_request = None;
        if only_own_job {
            let (sources, owned) = (self.sources.clone(), invocation.clone());
            let parse = move || sources.job_request(&owned);
            let Some(request) = self.file_reader.run(Some(&invocation), parse).await? else {
                return Ok(Vec::new());
            };
            job_request = Some(self.derive_stored_keys(request).await);
        }
        let logged_out = self.update(|state, now| {
            let job_request = job_request.take().inspect(|request| state.remember_login(request));
            let only = job_request.and_then(|request| request.spec.login_key());
            let logged_out = state.lifecycle.log_out(now, &selection, only);
            for key in logged_out.iter().filter_map(|entry| entry.login_key) {
                state.caller_settings.entry(key).or_default().network = network_config(&invocation);
            }
            state.track_revocations(logged_out)
        });
        Ok(self.finish_logout(logged_out, &selection, force).await)
    }

    /// Ends every login, when the private daemon of `kubecred run` exits.
    pub async fn log_out_all(self: &Arc<Self>) -> Vec<LogoutResult> {
        let all = Selection::default();
        let logged_out = self.update(|state, now| {
            let logged_out = state.lifecycle.log_out(now, &all, None);
            state.track_revocations(logged_out)
        });
        self.finish_logout(logged_out, &all, true).await
    }

    pub async fn handle_revoke(&self, message: Revoke) {
        let Revoke { login_key, label, revocation } = message;
        let entries = self.update(|state, now| {
            let revocation = Some(state.lifecycle.revoke(now, login_key, &label, revocation));
            state.track_revocations(vec![LoggedOut {
                label,
                login_key: Some(login_key),
                revocation,
            }])
        });
        self.first_results(entries, DISCARD_TIMEOUT).await;
    }

    pub async fn update_export(&self, message: UpdateExport) -> Vec<LogoutResult> {
        let entries = self.update(|state, now| {
            let entries = state.lifecycle.update_export(now, &message.id, message.action);
            state.track_revocations(entries)
        });
        self.progress.notify_waiters();
        self.first_results(entries, EXPORT_TIMEOUT).await
    }

    /// Waits until each entry has been tried once.
    async fn first_results(&self, entries: Vec<LoggedOut>, timeout: Duration) -> Vec<LogoutResult> {
        let deadline = self.update(|_, now| now + timeout);
        self.wait_for(|state, now| {
            let is_busy = now < deadline && state.awaits_result(&entries);
            if is_busy { Attempt::Wait(Some(deadline)) } else { Attempt::Done(()) }
        })
        .await;
        self.update(|state, _| {
            if !entries.is_empty() {
                state.forget_unused_requests();
            }
            let result = |entry| state.logout_result(entry, &self.sources, false);
            entries.into_iter().map(result).collect()
        })
    }

    /// Waits for the revocations, then drops every secret that is no longer needed.
    async fn finish_logout(
        self: &Arc<Self>,
        logged_out: Vec<LoggedOut>,
        selection: &Selection,
        force: bool,
    ) -> Vec<LogoutResult> {
        self.progress.notify_waiters();
        let deadline = self.update(|_, now| now + LOGOUT_TIMEOUT);
        self.wait_for(|state, now| {
            let is_busy = now < deadline && state.is_logging_out(&logged_out, selection);
            if is_busy { Attempt::Wait(Some(deadline)) } else { Attempt::Done(()) }
        })
        .await;
        let mut results: Vec<LogoutResult> = self.update(|state, _| {
            let result = |entry| state.logout_result(entry, &self.sources, force);
            let results = logged_out.into_iter().map(result).collect();
            if force {
                state.lifecycle.cancel_revocations(selection);
            }
            state.failures.forget(selection);
            state.forget_unused_requests();
            state.lifecycle.mark_unsaved(SaveUrgency::Now);
            results
        });
        self.sources.clear_caches();
        self.password_hasher.clear_cache();
        if let Err(error) = self.ensure_logins_saved().await {
            for result in results.iter_mut().filter(|it| it.revocation.is_ok() || it.will_retry) {
                // Without a daemon, a revocation that is not saved is never tried again.
                result.will_retry &= self.mode != Mode::InProcess;
                result.revocation = result.revocation.clone().and(Err(error.clone()));
            }
        }
        results
    }
}

impl State {
    fn track_revocations(&mut self, logged_out: Vec<LoggedOut>) -> Vec<LoggedOut> {
        let tasks = logged_out.iter().filter_map(|entry| entry.revocation);
        self.awaited_revocations.extend(tasks.map(|task| (task, None)));
        logged_out
    }

    fn awaits_result(&self, entries: &[LoggedOut]) -> bool {
        entries.iter().filter_map(|entry| entry.revocation).any(|task| {
            self.lifecycle.is_revoking(task)
                && matches!(self.awaited_revocations.get(&task), Some(None))
        })
    }

    /// Whether a revocation has yet to report, or any other task for the selection still runs.
    fn is_logging_out(&self, logged_out: &[LoggedOut], selection: &Selection) -> bool {
        let mut running = self.lifecycle.running_tasks().filter(|task| !task.runs_in_caller);
        self.awaits_result(logged_out) || running.any(|task| selection.matches(&task.label))
    }

    fn logout_result(&mut self, entry: LoggedOut, sources: &Sources, force: bool) -> LogoutResult {
        let can_revoke =
            sources.named(&entry.label.source).and_then(Source::login_revoker).is_some();
        let is_pending = entry.revocation.is_some_and(|task| self.lifecycle.is_revoking(task));
        let revocation =
            match entry.revocation.and_then(|task| self.awaited_revocations.remove(&task)?) {
                Some(result) => result,
                None if is_pending => Err(Error::transient("the server has not finished revoking")),
                None if entry.login_key.is_some() && can_revoke => Ok(Revocation::Revoked(0)),
                None => Ok(Revocation::Unsupported),
            };
        LogoutResult { label: entry.label, revocation, will_retry: is_pending && !force }
    }
}
