//! The requests of a wrapped plugin, which runs in the caller's process.

use std::time::Duration;

use kubecred_lifecycle::{RenewalDecision, TaskOutput};
use kubecred_protocol::requests::{
    BeginRenewal, PluginResult, RenewalResponse, SubmitLease, SubmitLeaseResponse,
};
use kubecred_protocol::{Capabilities, Result, StoreKind, Timestamp, variables};

use super::credential::caller;
use super::lock::{HeldLock, Session};
use crate::agent::Attempt;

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
        self.lock = Some(HeldLock::Plugin { task });
        Ok(RenewalResponse::RunPlugin)
    }

    pub(super) async fn submit_lease(
        &mut self,
        message: SubmitLease,
    ) -> Result<SubmitLeaseResponse> {
        let cacheable_after = Timestamp::now() + MIN_CACHED_LIFETIME;
        match (message.0, &self.lock) {
            (PluginResult::Cache(lease), &Some(HeldLock::Plugin { task, .. }))
                if lease.expires_at > cacheable_after =>
            {
                self.complete_plugin_task(task, Ok(TaskOutput::Issued(Box::new((*lease).into()))));
                self.unlock_and_save().await;
                return Ok(SubmitLeaseResponse::Cached);
            }
            (PluginResult::Cache(_) | PluginResult::DoNotCache, _) => self.release_lock(None),
            (PluginResult::Failed(error), _) => self.release_lock(Some(error)),
        }
        Ok(SubmitLeaseResponse::NotCached)
    }
}
