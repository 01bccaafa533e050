//! The requests of a wrapped plugin, which runs in the caller's process.

use std::time::Duration;

use kubecred_lifecycle::{RenewalDecision, TaskOutput};
use kubecred_protocol::requests::{
    BeginRenewal, RenewalResponse, SubmitLease, SubmitLeaseResponse,
};
use kubecred_protocol::{Capabilities, Result, StoreKind, Timestamp, variables};

use super::credential::caller;
use super::lock::{HeldLock, Session};
use crate::agent::Attempt;
use crate::output::render;

/// A wrapped plugin's lease that expires sooner than this is printed once, and not cached.
const MIN_CACHED_LIFETIME: Duration = Duration::from_secs(2);

impl Session {
    pub(super) async fn begin_renewal(&mut self, message: BeginRenewal) -> Result<RenewalResponse> {
        self.check_store(StoreKind::parse(message.invocation.variable(variables::STORE))?)?;
        let caller = caller(&message.invocation, Capabilities::command(false));
        let Some(request) = self.parse(&message.invocation).await? else {
            return Ok(RenewalResponse::NotNeeded);
        };
        let request = self.agent.derive_stored_keys(request).await;
        let task = self.agent.wait_for(|state, now| {
            state.remember_request(&request);
            match state.lifecycle.decide_background_renewal(now, &request.spec, &caller) {
                RenewalDecision::Wait(due) => Attempt::Wait(Some(due)),
                RenewalDecision::RunPlugin(task) => Attempt::Done(Some(task)),
                RenewalDecision::NotNeeded => Attempt::Done(None),
            }
        });
        let Some(task) = task.await else { return Ok(RenewalResponse::NotNeeded) };
        self.lock = Some(HeldLock::Plugin { key: request.spec.key, task });
        Ok(RenewalResponse::RunPlugin)
    }

    pub(super) async fn submit_lease(
        &mut self,
        message: SubmitLease,
    ) -> Result<SubmitLeaseResponse> {
        let lease = match message.result {
            Ok(lease) => lease,
            Err(error) => {
                self.release_lock(Some(error));
                return Ok(SubmitLeaseResponse::AskAgain);
            }
        };
        // The key is derived again, because the plugin may have switched accounts while it ran.
        let request =
            self.agent.derive_stored_keys(self.agent.parse(&message.invocation).await?).await;
        let (now, min_ttl) = (Timestamp::now(), request.spec.min_ttl);
        if let Some(HeldLock::Plugin { key, task }) = self.lock
            && key == request.spec.key
            && lease.expires_at > now + MIN_CACHED_LIFETIME
        {
            self.complete_plugin_task(task, Ok(TaskOutput::Issued(Box::new(lease.into()))));
            self.unlock_and_save().await;
            return Ok(SubmitLeaseResponse::AskAgain);
        }
        self.release_lock(None);
        if !min_ttl.is_zero() && lease.expires_at < now + min_ttl {
            return Ok(SubmitLeaseResponse::AskAgain);
        }
        let expires_at = lease.expires_at.min(now + min_ttl.max(MIN_CACHED_LIFETIME));
        render(&request, lease.credential, expires_at.floor_to_second())
            .map(SubmitLeaseResponse::PrintOnce)
    }
}
