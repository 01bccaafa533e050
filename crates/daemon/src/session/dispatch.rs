//! Passing each request to its handler.

use kubecred_protocol::requests::{
    BeginLogin, BeginRenewal, DropLeases, GetCredential, GetDaemonStatus, GetStatus, Logout,
    Message, Request, Stop, SubmitLease, SubmitLogin,
};
use kubecred_protocol::{Error, Line, ResponseEnvelope, Result};
use kubecred_sources::SourceQuery;

use super::lock::Session;
use crate::agent::Mode;

impl Session {
    /// Returns the encoded response.
    pub async fn handle(&mut self, message: Message<SourceQuery>) -> Line {
        let agent = self.agent.clone();
        agent.update(|state, now| state.last_request_at = now);
        if !matches!(message, Message::SubmitLogin(_) | Message::SubmitLease(_)) {
            self.release_lock(None);
        }
        // The rarer requests are boxed, so that the future of a warm call stays small.
        match message {
            Message::GetCredential(it) => respond::<GetCredential>(self.get_credential(*it).await),
            Message::BeginLogin(it) => respond::<BeginLogin>(self.begin_login(*it)),
            Message::SubmitLogin(it) => {
                respond::<SubmitLogin>(Box::pin(self.submit_login(*it)).await)
            }
            Message::BeginRenewal(it) => {
                respond::<BeginRenewal>(Box::pin(self.begin_renewal(*it)).await)
            }
            Message::SubmitLease(it) => {
                respond::<SubmitLease>(Box::pin(self.submit_lease(*it)).await)
            }
            Message::Logout(it) => respond::<Logout>(Box::pin(agent.handle_logout(*it)).await),
            Message::DropLeases(it) => respond::<DropLeases>(Ok(
                agent.update(|state, _| state.lifecycle.drop_leases(&it.0))
            )),
            Message::GetStatus(_) => respond::<GetStatus>(Ok(agent.status())),
            Message::GetDaemonStatus(_) => respond::<GetDaemonStatus>(Ok(agent.daemon_status())),
            Message::Query(query) => Box::pin(agent.run_query(*query))
                .await
                .unwrap_or_else(|error| ResponseEnvelope::<()>::Err(error).encode()),
            Message::Stop => respond::<Stop>(self.stop()),
        }
    }

    fn stop(&self) -> Result<()> {
        if self.agent.mode == Mode::Job {
            return Err(Error::permanent(
                "this daemon belongs to `kubecred run`, and stops with its job",
            ));
        }
        self.agent.stop_requested.notify_one();
        Ok(())
    }
}

/// Encodes a response. Naming `R` makes the compiler check that it is the response to `R`.
fn respond<R: Request>(result: Result<R::Response>) -> Line {
    ResponseEnvelope::from(result).encode()
}
