//! Passing each request to its handler.

use std::time::Instant;

use kubecred_protocol::requests::{
    BeginLogin, BeginRenewal, CredentialResponse, DropLeases, DropTokens, GetCredential,
    GetDaemonStatus, GetLoginEnds, GetStatus, Logout, Message, Request, Revoke, Stop, SubmitLease,
    SubmitLogin, UpdateExport,
};
use kubecred_protocol::{Error, Line, ResponseEnvelope, Result};
use kubecred_sources::SourceQuery;

use super::credential::get_credential;
use super::lock::Session;
use super::login::{begin_login, submit_login};
use super::wrapped_plugin::{begin_renewal, submit_lease};
use crate::mode::Mode;
use crate::query::run_query;
use crate::revocations::{handle_logout, handle_revoke, update_export};
use crate::shutdown::check_can_stop;

/// Returns the encoded response.
pub async fn handle(session: &mut Session, message: Message<SourceQuery>) -> Line {
    let agent = session.agent.clone();
    if !matches!(message, Message::GetLoginEnds(_)) {
        agent.state.update(|state, _| state.last_request_at = Instant::now());
        agent.store.request_arrived.notify_one();
    }
    if !matches!(message, Message::SubmitLogin(_) | Message::SubmitLease(_) | Message::Revoke(_)) {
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
        Message::GetStatus(_) => respond::<GetStatus>(Ok(agent.status())),
        Message::GetLoginEnds(_) => respond::<GetLoginEnds>(Ok(agent.login_ends())),
        Message::GetDaemonStatus(_) => respond::<GetDaemonStatus>(Ok(agent.daemon_status())),
        Message::Query(query) => Box::pin(run_query(&agent, *query))
            .await
            .unwrap_or_else(|error| ResponseEnvelope::<()>::Err(error).encode()),
        Message::Stop => respond::<Stop>(Box::pin(stop(session)).await),
    }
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
