//! Passing each request to its handler.

use kubecred_protocol::requests::{
    BeginLogin, BeginRenewal, CredentialResponse, DropLeases, DropTokens, GetCredential,
    GetDaemonStatus, GetLoginEnds, GetStatus, Logout, Message, Request, Revoke, Stop, SubmitLease,
    SubmitLogin, UpdateExport,
};
use kubecred_protocol::{Error, Line, LoginDefaults, ResponseEnvelope, Result};
use kubecred_sources::SourceQuery;

use super::lock::Session;
use crate::agent::Mode;
use crate::store::Sealer;

impl Session {
    /// Returns the encoded response.
    pub async fn handle(&mut self, message: Message<SourceQuery>) -> Line {
        let agent = self.agent.clone();
        if !matches!(message, Message::GetLoginEnds(_)) {
            agent.update(|state, now| state.last_request_at = now);
            agent.store.request_arrived.notify_one();
        }
        if !matches!(
            message,
            Message::SubmitLogin(_) | Message::SubmitLease(_) | Message::Revoke(_)
        ) {
            self.release_lock(None);
        }
        // The rarer requests are boxed, so that the future of a warm call stays small.
        match message {
            // Hand over, because only `kubecred` can print the store's warning.
            Message::GetCredential(it)
                if it.capabilities.can_hand_over && agent.store.has_warning() =>
            {
                respond::<GetCredential>(Ok(CredentialResponse::HandOver))
            }
            Message::GetCredential(it) => respond::<GetCredential>(self.get_credential(*it).await),
            Message::BeginLogin(it) => {
                respond::<BeginLogin>(Box::pin(self.begin_login_if_writable(*it)).await)
            }
            Message::SubmitLogin(it) => {
                respond::<SubmitLogin>(Box::pin(self.submit_and_save_login(*it)).await)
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
            Message::DropTokens(it) => {
                agent.update(|state, now| state.lifecycle.drop_tokens(now, &it.0));
                respond::<DropTokens>(Ok(()))
            }
            Message::Revoke(it) => {
                Box::pin(agent.handle_revoke(*it)).await;
                respond::<Revoke>(Ok(()))
            }
            Message::UpdateExport(it) => {
                respond::<UpdateExport>(Ok(Box::pin(agent.update_export(*it)).await))
            }
            Message::GetStatus(_) => respond::<GetStatus>(Ok(agent.status())),
            Message::GetLoginEnds(_) => respond::<GetLoginEnds>(Ok(agent.login_ends())),
            Message::GetDaemonStatus(_) => respond::<GetDaemonStatus>(Ok(agent.daemon_status())),
            Message::Query(query) => Box::pin(agent.run_query(*query))
                .await
                .unwrap_or_else(|error| ResponseEnvelope::<()>::Err(error).encode()),
            Message::Stop => respond::<Stop>(Box::pin(self.stop()).await),
        }
    }

    /// Without a daemon, a login that cannot be saved is refused before it makes a token.
    async fn begin_login_if_writable(&mut self, message: BeginLogin) -> Result<LoginDefaults> {
        if self.agent.mode == Mode::InProcess {
            self.agent.check_writable().await?;
        }
        self.begin_login(message)
    }

    async fn submit_and_save_login(&mut self, message: SubmitLogin) -> Result<()> {
        if message.result.is_err() {
            return self.submit_login(message).await;
        }
        // A person who has just logged in is there to unlock the keyring.
        self.agent.store.sealer.iter().for_each(Sealer::allow_dialog);
        self.submit_login(message).await?;
        self.agent.ensure_logins_saved().await.map_err(|it| it.context("the login is not saved"))
    }

    async fn stop(&self) -> Result<()> {
        if self.agent.mode == Mode::Run {
            return Err(Error::permanent(
                "this daemon belongs to `kubecred run`, and stops with its job",
            ));
        }
        self.agent.check_can_stop().await?;
        self.agent.stop_requested.notify_one();
        Ok(())
    }
}

/// Encodes a response. Naming `R` makes the compiler check that it is the response to `R`.
fn respond<R: Request>(result: Result<R::Response>) -> Line {
    ResponseEnvelope::from(result).encode()
}
