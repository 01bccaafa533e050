//! Getting a person's approval: on the desktop, or else on the caller's terminal.
//!
//! The daemon chooses between them. A caller may answer only while its session holds the question,
//! which it gets only if the person cannot be asked on a desktop.

use std::sync::Arc;
use std::time::Duration;

use kubecred_lifecycle::ApprovalDecision;
use kubecred_protocol::desktop::{Answer, Question};
use kubecred_protocol::requests::{AnswerQuestion, Approve, CredentialResponse};
use kubecred_protocol::{Capabilities, Error, ErrorKind, Result};
use kubecred_sources::{CredentialRequest, SourceQuery};

use super::lock::{HeldLock, Session};
use crate::desktop::ask_on_desktop;
use crate::guard::{
    Access, Gate, Subject, guarded_action, is_remote, question, refusal, unanswerable,
};
use crate::login_messages::login_needed;
use crate::parent_credentials::lease_for_daemon;
use crate::shared_state::Attempt;

/// The caller's command waits for this long, so it is shorter than a prompt's timeout.
const DESKTOP_TIMEOUT: Duration = Duration::from_mins(1);

pub async fn gate(session: &Session) -> Result<Gate> {
    let policy = session.agent.policy().await?;
    Ok(Gate { peer: session.peer.clone(), policy, mode: session.agent.mode })
}

/// Returns once the access is approved. After an `ApprovalNeeded` error the session holds the
/// question, for the caller to ask on its terminal.
async fn obtain(session: &mut Session, access: Access, skips_pause: bool) -> Result<()> {
    let Access { key, subject } = access;
    let key = key.ok_or_else(|| {
        Error::permanent("this needs approval, but the daemon cannot see the calling process")
            .hint("run `kubecred daemon stop`, then start it again outside any container")
    })?;
    session.waiting_for.set_approval();
    let decision = session.agent.state.wait_for(|state, now| {
        match state.lifecycle.consent().approvals().decide(now, key, skips_pause) {
            ApprovalDecision::Wait => Attempt::Wait(None),
            decision => Attempt::Done(decision),
        }
    });
    match decision.await {
        ApprovalDecision::Refused(answer) => return Err(refuse(session, &subject, answer)),
        ApprovalDecision::Approved => return Ok(()),
        ApprovalDecision::Ask | ApprovalDecision::Wait => {}
    }
    session.lock = Some(HeldLock::Question { key, subject: subject.clone() });
    if !is_remote(&session.peer)
        && let Some(question) = held_question(session)
    {
        let caller =
            session.agent.state.update(|state, _| state.requests.desktop_variables.clone());
        let answer = ask_on_desktop(question, caller, DESKTOP_TIMEOUT).await;
        match answer.inspect_err(|_| session.release_lock(None))? {
            Answer::NoDesktop => {}
            answer => return answer_question(session, &AnswerQuestion(answer)),
        }
    }
    Err(unanswerable(&subject))
}

/// Like [`obtain`], for a credential. Returns the response of a caller that must hand over.
pub async fn obtain_for_credential(
    session: &mut Session,
    gate: &Gate,
    mut access: Access,
    capabilities: Capabilities,
) -> Result<Option<CredentialResponse>> {
    // A service account is guarded as the cluster that it is reached through. Only the lease for
    // that cluster shows whether it is guarded.
    if let Subject::Tokens { request, root, lease: None } = &access.subject
        && let Ok(lease) = lease_for_daemon(&session.agent, &gate.policy, root).await
    {
        let refined =
            session.agent.state.update(|state, _| gate.token_access(state, request, Some(&lease)));
        let Some(refined) = refined else { return Ok(None) };
        access = refined;
    }
    let subject = access.subject.clone();
    match obtain(session, access, false).await {
        Err(error) if error.kind == ErrorKind::ApprovalNeeded && !capabilities.can_prompt => {
            session.release_lock(None);
            if capabilities.can_hand_over {
                return Ok(Some(CredentialResponse::HandOver));
            }
            let error = Error { kind: ErrorKind::Permanent, ..error };
            record_refusal(session, &subject, &error);
            Err(error)
        }
        result => result.map(|()| None),
    }
}

pub fn held_question(session: &Session) -> Option<Question> {
    let Some(HeldLock::Question { subject, .. }) = &session.lock else { return None };
    let action = session.agent.state.update(|state, _| guarded_action(state, subject));
    Some(question(action, &session.peer))
}

/// Fails unless the answer allows the access. If the daemon that asked has been replaced, the
/// answer approves nothing, and the caller's next request asks again.
pub fn answer_question(session: &mut Session, message: &AnswerQuestion) -> Result<()> {
    let answer = message.0;
    let held = session.lock.take_if(|lock| matches!(lock, HeldLock::Question { .. }));
    let Some(HeldLock::Question { key, subject }) = held else {
        return if answer == Answer::Allowed {
            Ok(())
        } else {
            Err(Error::permanent("the request was denied"))
        };
    };
    session.finish_question(key, Some(answer));
    if answer != Answer::Allowed {
        return Err(refuse(session, &subject, answer));
    }
    if let Subject::Tokens { request, .. } = &subject {
        session.agent.state.update(|state, _| state.failures.forget_label(&request.spec.label));
    }
    Ok(())
}

fn refuse(session: &Session, subject: &Subject, answer: Answer) -> Error {
    let error = refusal(subject, answer);
    record_refusal(session, subject, &error);
    error
}

/// Records a withheld token in the history, and for `status`, since some clients hide errors.
fn record_refusal(session: &Session, subject: &Subject, error: &Error) {
    let Subject::Tokens { request, lease, .. } = subject else { return };
    session.agent.history.record_denied(&session.peer, &request.spec, lease.as_deref());
    session.agent.state.update(|state, now| state.record_failure(now, &request.spec.label, error));
}

/// Returns once the query may run.
pub async fn obtain_for_query(
    session: &mut Session,
    query: &SourceQuery,
    request: &Arc<CredentialRequest>,
) -> Result<()> {
    let Some(action) = query.guarded_action() else { return Ok(()) };
    let gate = gate(session).await?;
    match session.agent.state.update(|state, _| gate.query_access(state, request, action)) {
        Some(access) => obtain(session, access, false).await,
        None => Ok(()),
    }
}

/// Returns whether the credential is guarded, and so has been approved.
pub async fn approve(session: &mut Session, message: Approve) -> Result<bool> {
    let (agent, gate) = (session.agent.clone(), gate(session).await?);
    let request = agent.parser.parse(&gate.policy, &message.invocation).await?;
    let Some(root) = request.root() else { return Ok(false) };
    // In an outage there is no lease, and any guard on the login then covers the credential.
    let lease = lease_for_daemon(&agent, &gate.policy, root).await.ok();
    let access = agent.state.update(|state, _| {
        let login = root.spec.login_key().and_then(|key| state.lifecycle.view().login(&key));
        login.ok_or_else(|| login_needed(state, root, None))?;
        Ok::<_, Error>(gate.token_access(state, &request, lease.as_ref()))
    })?;
    let Some(access) = access else { return Ok(false) };
    obtain(session, access, true).await.map(|()| true)
}

pub async fn lock(session: &Session) -> Result<()> {
    session.agent.state.update(|state, _| state.lifecycle.consent().lock());
    let saved = session.agent.saver.ensure_logins_saved().await;
    saved.map_err(|error| error.context("the lock is not saved"))
}

/// Returns whether there was a lock.
pub async fn unlock(session: &mut Session) -> Result<bool> {
    let (agent, gate) = (session.agent.clone(), gate(session).await?);
    let Some(access) = agent.state.update(|state, _| gate.unlock_access(state)) else {
        return Ok(false);
    };
    obtain(session, access, true).await?;
    agent.state.update(|state, _| state.lifecycle.consent().unlock());
    let saved = agent.saver.ensure_logins_saved().await;
    saved.map(|()| true).map_err(|error| error.context("the end of the lock is not saved"))
}
