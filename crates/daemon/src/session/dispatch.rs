//! Passing each request to its handler.

use std::sync::Arc;
use std::time::Instant;

use kubecred_protocol::requests::{
    AnswerQuestion, Approve, BeginLogin, BeginRenewal, CredentialResponse, DropLeases, DropTokens,
    FlushHistory, GetCredential, GetDaemonStatus, GetLoginEnds, GetQuestion, GetStatus, Lock,
    Logout, Message, Request, Revoke, Stop, SubmitLease, SubmitLogin, Unlock, UpdateExport,
};
use kubecred_protocol::{Error, Line, ResponseEnvelope, Result};
use kubecred_sources::SourceQuery;

use super::approval::{self, answer_question, held_question, obtain_for_query};
use super::credential::get_credential;
use super::lock::Session;
use super::login::{begin_login, submit_login};
use super::wrapped_plugin::{begin_renewal, submit_lease};
use crate::logs;
use crate::mode::Mode;
use crate::query::{parse_query, run_query};
use crate::revocations::{handle_logout, handle_revoke, update_export};
use crate::shutdown::check_can_stop;

/// Returns the encoded response.
pub async fn handle(session: &mut Session, message: Message<SourceQuery>) -> Line {
    let agent = session.agent.clone();
    if !matches!(message, Message::GetLoginEnds(_)) {
        agent.state.update(|state, _| state.last_request_at = Instant::now());
        agent.store.request_arrived.notify_one();
    }
    let keeps_lock = matches!(
        message,
        Message::SubmitLogin(_)
            | Message::SubmitLease(_)
            | Message::Revoke(_)
            | Message::GetQuestion(_)
            | Message::AnswerQuestion(_)
    );
    if !keeps_lock {
        session.release_lock(None);
    }
    // The rarer requests are boxed, so that the future of a warm call stays small.
    match message {
        // Hand over, because only `kubecred` can print the store's warning.
        Message::GetCredential(request)
            if request.capabilities.can_hand_over && agent.store.has_warning() =>
        {
            respond::<GetCredential>(Ok(CredentialResponse::HandOver))
        }
        Message::GetCredential(request) => {
            respond::<GetCredential>(get_credential(session, *request).await)
        }
        Message::BeginLogin(request) => {
            respond::<BeginLogin>(Box::pin(begin_login(session, *request)).await)
        }
        Message::SubmitLogin(request) => {
            respond::<SubmitLogin>(Box::pin(submit_login(session, *request)).await)
        }
        Message::BeginRenewal(request) => {
            respond::<BeginRenewal>(Box::pin(begin_renewal(session, *request)).await)
        }
        Message::SubmitLease(request) => {
            respond::<SubmitLease>(Box::pin(submit_lease(session, *request)).await)
        }
        Message::GetQuestion(_) => respond::<GetQuestion>(Ok(held_question(session))),
        Message::AnswerQuestion(request) => {
            respond::<AnswerQuestion>(answer_question(session, &request))
        }
        Message::Approve(request) => {
            respond::<Approve>(Box::pin(approval::approve(session, *request)).await)
        }
        Message::Lock(_) => respond::<Lock>(Box::pin(approval::lock(session)).await),
        Message::Unlock(_) => respond::<Unlock>(Box::pin(approval::unlock(session)).await),
        Message::Logout(request) => {
            respond::<Logout>(Box::pin(handle_logout(&agent, *request)).await)
        }
        Message::DropLeases(request) => {
            let count = agent.state.update(|state, _| state.lifecycle.drop_leases(&request.0));
            respond::<DropLeases>(Ok(count))
        }
        Message::DropTokens(request) => {
            agent.state.update(|state, now| state.lifecycle.drop_tokens(now, &request.0));
            respond::<DropTokens>(Ok(()))
        }
        Message::Revoke(request) => {
            Box::pin(handle_revoke(&agent, *request)).await;
            respond::<Revoke>(Ok(()))
        }
        Message::UpdateExport(request) => {
            respond::<UpdateExport>(Ok(Box::pin(update_export(&agent, *request)).await))
        }
        Message::FlushHistory(_) => {
            Box::pin(logs::flush()).await;
            respond::<FlushHistory>(Ok(()))
        }
        Message::GetStatus(_) => respond::<GetStatus>(Ok(agent.status())),
        Message::GetLoginEnds(_) => respond::<GetLoginEnds>(Ok(agent.login_ends())),
        Message::GetDaemonStatus(_) => respond::<GetDaemonStatus>(Ok(agent.daemon_status())),
        Message::Query(query) => Box::pin(answer_query(session, *query))
            .await
            .unwrap_or_else(|error| ResponseEnvelope::<()>::Err(error).encode()),
        Message::Stop => respond::<Stop>(Box::pin(stop(session)).await),
    }
}

async fn answer_query(session: &mut Session, query: SourceQuery) -> Result<Line> {
    let (query, request) = parse_query(&session.agent, query).await?;
    obtain_for_query(session, &query, &request).await?;
    run_query(&session.agent, Arc::new(query), request).await
}

async fn stop(session: &Session) -> Result<()> {
    if session.agent.mode == Mode::Run {
        return Err(Error::permanent(
            "this daemon belongs to `kubecred run`, and stops with its job",
        ));
    }
    check_can_stop(&session.agent).await?;
    session.agent.state.stop_requested.notify_one();
    Ok(())
}

/// Encodes a response. Naming `R` makes the compiler check that it is the response to `R`.
fn respond<R: Request>(result: Result<R::Response>) -> Line {
    ResponseEnvelope::from(result).encode()
}
