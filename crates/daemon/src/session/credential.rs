//! Answering a request for a credential.

use std::sync::Arc;

use kubecred_lifecycle::{Caller, Decision, LockResponse, Task, TaskKind};
use kubecred_protocol::requests::{CredentialResponse, GetCredential};
use kubecred_protocol::{
    Capabilities, Error, ErrorKind, Invocation, Key, Label, LoginDefaults, LoginKey, Result,
    StoreKind, Timestamp, variables,
};
use kubecred_sources::{CredentialRequest, Policy};

use super::approval::{gate, obtain_for_credential};
use super::lock::{HeldLock, Session};
use super::login::check_store;
use crate::agent::Agent;
use crate::guard::Gate;
use crate::login_messages::{lease_warning, login_needed, login_warning};
use crate::mode::Mode;
use crate::revocations::DISCARD_TIMEOUT;
use crate::shared_state::Attempt;
use crate::state::State;

pub async fn get_credential(
    session: &mut Session,
    message: GetCredential,
) -> Result<CredentialResponse> {
    let GetCredential { invocation, capabilities } = message;
    let caller = caller(&invocation, capabilities);
    let gate =
        gate(session).await.inspect_err(|error| record_failure(session, &invocation, error))?;
    let Some(mut request) = parse(session, &gate.policy, &invocation).await? else {
        return Ok(CredentialResponse::HandOver);
    };
    if let (Some(plugin), None) = (request.wrapped_plugin(), invocation.plugin_key) {
        let (wrap_arguments, exec_env) = (plugin.wrap_arguments.clone(), plugin.exec_env.clone());
        return Ok(CredentialResponse::NeedsPluginKey { wrap_arguments, exec_env });
    }
    // A short printed expiry makes a client call every few seconds, which is too slow without
    // a daemon.
    request.spec.short_printed_expiry &= session.agent.mode != Mode::InProcess;
    let agent = session.agent.clone();
    let request = agent.parser.derive_stored_keys(request).await;
    let new_job_login = agent.state.update(|state, now| {
        state.record_use(now, &request, &caller);
        state.requests.desktop_variables.update(&invocation);
        let Some(LoginKey::Unattended(key)) = request.spec.login else { return None };
        state.lifecycle.view().login(&key).is_none().then_some(key)
    });
    let response = wait_for_response(session, &gate, &request, caller).await?;
    if let Some(key) = new_job_login {
        wait_for_discarded_tokens(&agent, key).await;
    }
    if session.holds_lock() {
        let store = StoreKind::parse(invocation.variable(variables::STORE));
        let checked = store.and_then(|store| check_store(session, store));
        checked.inspect_err(|error| session.release_lock(Some(error.clone())))?;
    }
    Ok(response)
}

/// Waits for the lifecycle's decision, and for a person's approval if that is needed.
async fn wait_for_response(
    session: &mut Session,
    gate: &Gate,
    request: &Arc<CredentialRequest>,
    mut caller: Caller,
) -> Result<CredentialResponse> {
    let agent = session.agent.clone();
    loop {
        let decided = agent.state.wait_for(|state, now| {
            state.requests.remember(request);
            let decision = match gate.decide(state, now, request, &caller) {
                Ok(decision) => decision,
                Err(access) => return Attempt::Done(Err(access)),
            };
            match respond(session, state, now, request, &caller, decision) {
                Attempt::Done(response) => Attempt::Done(Ok(response)),
                Attempt::Wait(deadline) => Attempt::Wait(deadline),
            }
        });
        let access = match decided.await {
            Ok(response) => return response,
            Err(access) => *access,
        };
        let approval = obtain_for_credential(session, gate, access, caller.capabilities);
        if let Some(response) = Box::pin(approval).await? {
            return Ok(response);
        }
        // The person may have taken minutes, in which the lease has aged.
        caller.arrived_at = Timestamp::now();
        agent.state.update(|state, now| state.record_use(now, request, &caller));
    }
}

/// A job's login discards its first token, which may last a month. The job's machine, and the
/// revocation queue with it, may be gone as soon as the call has returned.
async fn wait_for_discarded_tokens(agent: &Agent, login_key: Key) {
    let is_revoking =
        |task: &Task| task.login_key == Some(login_key) && matches!(task.kind, TaskKind::Revoke(_));
    let is_busy = |state: &State| state.lifecycle.running_tasks().any(is_revoking);
    agent.state.wait_while(DISCARD_TIMEOUT, is_busy).await;
}

/// `None` for an invalid command line, which `kubecred` explains better than the daemon can.
pub async fn parse(
    session: &Session,
    policy: &Arc<Policy>,
    invocation: &Invocation,
) -> Result<Option<CredentialRequest>> {
    let record = |error: &Error| record_failure(session, invocation, error);
    session.waiting_for.set_files();
    let parsed = session.agent.parser.try_parse(policy, invocation).await;
    session.waiting_for.clear();
    let request = parsed.inspect_err(record)?;
    if request.is_none() && invocation.variable(variables::EXEC_INFO).is_some() {
        session.agent.sources.usage_error(invocation).inspect(record);
    }
    Ok(request)
}

/// Records for `status` why a call failed before it was parsed. Terraform hides a plugin's errors.
fn record_failure(session: &Session, invocation: &Invocation, error: &Error) {
    let Some(command) = invocation.arguments.first() else { return };
    let label = Label { source: command.expose().to_owned(), ..Label::default() };
    session.agent.state.update(|state, now| state.record_failure(now, &label, error));
}

/// Turns the lifecycle's decision into a response, and takes any lock that comes with it.
fn respond(
    session: &mut Session,
    state: &mut State,
    now: Timestamp,
    request: &Arc<CredentialRequest>,
    caller: &Caller,
    decision: Decision,
) -> Attempt<Result<CredentialResponse>> {
    let result = match decision {
        Decision::Wait(deadline) => {
            session.waiting_for.set_lease(&state.lifecycle, &request.spec);
            return Attempt::Wait(deadline);
        }
        Decision::Serve { lease, expires_at, start_renewal } => {
            // Without a daemon, a process that waits to renew would keep the store locked.
            let start_renewal = start_renewal && session.agent.mode != Mode::InProcess;
            let warning = login_warning(state, now, request).or_else(|| lease_warning(&lease));
            let output = request.render(&lease, expires_at);
            if output.is_ok() {
                session.agent.history.record_allowed(&session.peer, &request.spec, &lease);
            }
            return Attempt::Done(output.map(|output| CredentialResponse::Ready {
                output,
                start_renewal,
                warning,
                exported: state.lifecycle.view().exported_lease(&request.spec).map(Box::new),
            }));
        }
        Decision::HandOver => Ok(CredentialResponse::HandOver),
        Decision::RunPlugin(task) => {
            session.lock = Some(HeldLock::Plugin { task });
            Ok(CredentialResponse::RunPlugin)
        }
        Decision::LoginNeeded(ended) => {
            match offer_login(session, state, now, request, caller, ended) {
                Attempt::Done(result) => result,
                wait @ Attempt::Wait(_) => return wait,
            }
        }
        Decision::Fail(error)
            if error.kind == ErrorKind::ParentNeeded && caller.capabilities.can_hand_over =>
        {
            Ok(CredentialResponse::HandOver)
        }
        Decision::Fail(error) => Err(error),
    };
    Attempt::Done(result.inspect_err(|error| state.record_failure(now, &request.spec.label, error)))
}

/// Lets the caller log in if it can prompt, and waits while another caller is logging in.
fn offer_login(
    session: &mut Session,
    state: &mut State,
    now: Timestamp,
    request: &CredentialRequest,
    caller: &Caller,
    ended: Option<String>,
) -> Attempt<Result<CredentialResponse>> {
    // `kubecred-exec` does not look for a terminal, so it must hand over to `kubecred`. Only
    // `kubecred` sets `can_run_plugin`.
    if !caller.capabilities.can_run_plugin {
        return Attempt::Done(Ok(CredentialResponse::HandOver));
    }
    let Some(key) = request.spec.login_key() else {
        return Attempt::Done(Ok(CredentialResponse::HandOver));
    };
    let label = &request.spec.label;
    if !caller.capabilities.can_prompt {
        state.lifecycle.note_missing_login(key, label);
        return Attempt::Done(Err(login_needed(state, request, ended)));
    }
    match state.lifecycle.request_login_lock(now, key, label, caller) {
        LockResponse::Acquired => {
            let server = &label.server;
            let reason = Some(match ended {
                Some(cause) => format!("Your login to {server} has ended: {cause}."),
                None => format!("This command needs a login to {server}."),
            });
            session.lock =
                Some(HeldLock::Login { key, label: label.clone(), parent_pid: caller.parent_pid });
            Attempt::Done(Ok(CredentialResponse::RunLogin(LoginDefaults {
                reason,
                ..state.lifecycle.view().login_defaults(&key)
            })))
        }
        LockResponse::Busy => {
            session.waiting_for.set_lease(&state.lifecycle, &request.spec);
            Attempt::Wait(None)
        }
        LockResponse::Refused(error) => {
            Attempt::Done(Err(error.unwrap_or_else(|| login_needed(state, request, ended))))
        }
    }
}

pub(super) fn caller(invocation: &Invocation, capabilities: Capabilities) -> Caller {
    Caller { capabilities, parent_pid: invocation.parent_pid, arrived_at: Timestamp::now() }
}
