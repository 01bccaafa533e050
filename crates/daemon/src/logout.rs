//! Logging out: stop serving at once, then wait for the servers to revoke.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{LoggedOut, SaveUrgency};
use kubecred_protocol::requests::{Logout, LogoutResult};
use kubecred_protocol::{Error, Result, Revocation, Selection};
use kubecred_sources::{Source, Sources, network_config};

use crate::agent::{Agent, Attempt, Mode};
use crate::state::State;

/// After this the revocation continues in the background, and the command says so.
const REVOCATION_TIMEOUT: Duration = Duration::from_mins(2);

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

    /// Waits for the revocations, then drops every secret that is no longer needed.
    async fn finish_logout(
        self: &Arc<Self>,
        logged_out: Vec<LoggedOut>,
        selection: &Selection,
        force: bool,
    ) -> Vec<LogoutResult> {
        self.progress.notify_waiters();
        let deadline = self.update(|_, now| now + REVOCATION_TIMEOUT);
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

    /// Whether a revocation has yet to report, or any other task for the selection still runs.
    fn is_logging_out(&self, logged_out: &[LoggedOut], selection: &Selection) -> bool {
        let has_no_result = |task| {
            self.lifecycle.is_revoking(task)
                && matches!(self.awaited_revocations.get(&task), Some(None))
        };
        let mut running = self.lifecycle.running_tasks().filter(|task| !task.runs_in_caller);
        logged_out.iter().filter_map(|entry| entry.revocation).any(has_no_result)
            || running.any(|task| selection.matches(&task.label))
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
