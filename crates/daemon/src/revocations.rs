//! The requests that add to the lifecycle's revocation queue, and wait for its first attempt.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::{LoggedOut, SaveUrgency};
use kubecred_protocol::requests::{Logout, LogoutResult, Revoke, UpdateExport};
use kubecred_protocol::{
    Error, Key, Label, NewRevocation, Result, Revocation, Selection, Timestamp,
};
use kubecred_sources::{RevocationQueue, Source, Sources, network_config};

use crate::agent::Agent;
use crate::mode::Mode;
use crate::shared_state::SharedState;
use crate::state::State;

/// After this the revocation continues in the background, and the command says so.
const LOGOUT_TIMEOUT: Duration = Duration::from_mins(2);
const EXPORT_REVOCATION_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, because kubectl may be waiting for the command that discards a token.
pub const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// The queue, as the source of one task or query adds to it.
pub struct TaskRevocations {
    pub state: Arc<SharedState>,
    pub login_key: Key,
    pub label: Label,
}

impl RevocationQueue for TaskRevocations {
    fn add(&self, revocation: NewRevocation) {
        let Self { state, login_key, label } = self;
        state.update(|state, now| state.lifecycle.revoke(now, *login_key, label, revocation));
    }
}

pub async fn handle_logout(agent: &Agent, message: Logout) -> Result<Vec<LogoutResult>> {
    let Logout { selection, only_own_job, force, invocation, secrets } = message;
    let mut job_request = None;
    if only_own_job {
        let (sources, owned) = (agent.sources.clone(), invocation.clone());
        let parse = move || sources.job_request(&owned);
        let Some(request) = agent.parser.file_reader.run(Some(&invocation), parse).await? else {
            return Ok(Vec::new());
        };
        job_request = Some(agent.parser.derive_stored_keys(request).await);
    }
    let logged_out = enqueue(agent, |state, now| {
        let mut only = None;
        if let Some(request) = &job_request {
            state.requests.remember_login(request);
            only = request.spec.login_key();
        }
        let logged_out = state.lifecycle.log_out(now, &selection, only);
        for key in logged_out.iter().filter_map(|entry| entry.login_key) {
            let caller = state.requests.caller_settings.entry(key).or_default();
            caller.network = network_config(&invocation);
            if let Some((_, secret)) = secrets.iter().find(|(login_key, _)| *login_key == key) {
                caller.secret = Some(secret.clone());
            }
        }
        logged_out
    });
    Ok(finish_logout(agent, logged_out, &selection, force).await)
}

/// Ends every login, when the private daemon of `kubecred run` exits.
pub async fn log_out_all(agent: &Agent) -> Vec<LogoutResult> {
    let all = Selection::default();
    let logged_out = enqueue(agent, |state, now| state.lifecycle.log_out(now, &all, None));
    finish_logout(agent, logged_out, &all, true).await
}

pub async fn handle_revoke(agent: &Agent, message: Revoke) {
    let Revoke { login_key, label, revocation } = message;
    let entries = enqueue(agent, |state, now| {
        let revocation = Some(state.lifecycle.revoke(now, login_key, &label, revocation));
        vec![LoggedOut::new(label, Some(login_key), revocation)]
    });
    first_results(agent, entries, DISCARD_TIMEOUT).await;
}

pub async fn update_export(agent: &Agent, message: UpdateExport) -> Vec<LogoutResult> {
    let UpdateExport { id, action } = message;
    let entries = enqueue(agent, |state, now| state.lifecycle.update_export(now, &id, action));
    first_results(agent, entries, EXPORT_REVOCATION_TIMEOUT).await
}

/// Runs `add`, and registers this request for the first result of each entry that it returns.
fn enqueue(
    agent: &Agent,
    add: impl FnOnce(&mut State, Timestamp) -> Vec<LoggedOut>,
) -> Vec<LoggedOut> {
    agent.state.update(|state, now| {
        let entries = add(state, now);
        let tasks = entries.iter().filter_map(|entry| entry.revocation);
        state.awaited_revocations.extend(tasks.map(|task| (task, None)));
        // Callers who wait for a lease that has just been removed must decide again.
        agent.state.progress.notify_waiters();
        entries
    })
}

/// Waits until each entry has been tried once.
async fn first_results(
    agent: &Agent,
    entries: Vec<LoggedOut>,
    timeout: Duration,
) -> Vec<LogoutResult> {
    agent.state.wait_while(timeout, |state| awaits_result(state, &entries)).await;
    agent.state.update(|state, _| {
        if !entries.is_empty() {
            state.forget_unused_requests();
        }
        let result = |entry| logout_result(state, entry, &agent.sources, false);
        entries.into_iter().map(result).collect()
    })
}

/// Waits for the revocations, then drops every secret that is no longer needed.
async fn finish_logout(
    agent: &Agent,
    logged_out: Vec<LoggedOut>,
    selection: &Selection,
    force: bool,
) -> Vec<LogoutResult> {
    let is_busy = |state: &State| is_logging_out(state, &logged_out, selection);
    agent.state.wait_while(LOGOUT_TIMEOUT, is_busy).await;
    let mut results: Vec<LogoutResult> = agent.state.update(|state, _| {
        let result = |entry| logout_result(state, entry, &agent.sources, force);
        let results = logged_out.into_iter().map(result).collect();
        if force {
            state.lifecycle.cancel_revocations(selection);
        }
        state.failures.forget(selection);
        state.forget_unused_requests();
        state.lifecycle.mark_unsaved(SaveUrgency::Now);
        results
    });
    agent.sources.clear_caches();
    agent.parser.password_hasher.clear_cache();
    if let Err(error) = agent.saver.ensure_logins_saved().await {
        for result in
            results.iter_mut().filter(|result| result.revocation.is_ok() || result.will_retry)
        {
            // Without a daemon, a revocation that is not saved is never tried again.
            result.will_retry &= agent.mode != Mode::InProcess;
            result.revocation = result.revocation.clone().and(Err(error.clone()));
        }
    }
    results
}

fn awaits_result(state: &State, entries: &[LoggedOut]) -> bool {
    entries.iter().filter_map(|entry| entry.revocation).any(|task| {
        state.lifecycle.view().is_revoking(task)
            && matches!(state.awaited_revocations.get(&task), Some(None))
    })
}

/// Whether a revocation has yet to report, or any other task for the selection still runs.
fn is_logging_out(state: &State, logged_out: &[LoggedOut], selection: &Selection) -> bool {
    let mut running = state.lifecycle.running_tasks().filter(|task| !task.runs_in_caller);
    awaits_result(state, logged_out) || running.any(|task| selection.matches(&task.label))
}

fn logout_result(
    state: &mut State,
    entry: LoggedOut,
    sources: &Sources,
    force: bool,
) -> LogoutResult {
    let can_revoke = sources.named(&entry.label.source).and_then(Source::login_revoker).is_some();
    let is_pending = entry.revocation.is_some_and(|task| state.lifecycle.view().is_revoking(task));
    let awaited = entry.revocation.and_then(|task| state.awaited_revocations.remove(&task));
    let revocation = match awaited {
        Some(Some(result)) => result,
        _ if is_pending => Err(Error::transient("the server has not finished revoking")),
        Some(None) => {
            Err(Error::transient("another command cancelled or took over the revocation")
                .hint("run `kubecred status` to see whether it is still pending"))
        }
        None if entry.login_key.is_none() || !can_revoke => Ok(Revocation::Unsupported),
        None if entry.left_to_expire.is_empty() => Ok(Revocation::Revoked(0)),
        None => {
            let ids = entry.left_to_expire.join(", ");
            let remainder =
                format!("The login had already ended, so these tokens are left to expire: {ids}.");
            Ok(Revocation::Partial { count: 0, remainder })
        }
    };
    LogoutResult { label: entry.label, revocation, will_retry: is_pending && !force }
}
