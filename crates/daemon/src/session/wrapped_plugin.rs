//! The requests of a wrapped plugin, which runs in the caller's process.

use std::time::Duration;

use kubecred_lifecycle::{RenewalDecision, SaveUrgency, TaskOutput};
use kubecred_protocol::requests::{
    BeginRenewal, PluginResult, RenewalResponse, SubmitLease, SubmitLeaseResponse,
};
use kubecred_protocol::{Capabilities, Lease, Result, StoreKind, Timestamp, variables};

use super::credential::{caller, parse};
use super::lock::{HeldLock, Session};
use super::login::check_store;
use crate::shared_state::Attempt;

/// A wrapped plugin's lease that expires sooner than this is printed once, and not cached.
const MIN_CACHED_LIFETIME: Duration = Duration::from_secs(2);

pub async fn begin_renewal(
    session: &mut Session,
    message: BeginRenewal,
) -> Result<RenewalResponse> {
    check_store(session, StoreKind::parse(message.invocation.variable(variables::STORE))?)?;
    let caller = caller(&message.invocation, Capabilities::command(false));
    let policy = session.agent.policy().await?;
    let Some(request) = parse(session, &policy, &message.invocation).await? else {
        return Ok(RenewalResponse::NotNeeded);
    };
    let request = session.agent.parser.derive_stored_keys(request).await;
    let task = session.agent.state.wait_for(|state, now| {
        state.requests.remember(&request);
        match state.lifecycle.decide_background_renewal(now, &request.spec, &caller) {
            RenewalDecision::Wait(due) => Attempt::Wait(Some(due)),
            RenewalDecision::RunPlugin(task) => Attempt::Done(Some(task)),
            RenewalDecision::NotNeeded => Attempt::Done(None),
        }
    });
    let Some(task) = task.await else { return Ok(RenewalResponse::NotNeeded) };
    session.lock = Some(HeldLock::Plugin { task });
    Ok(RenewalResponse::RunPlugin)
}

pub async fn submit_lease(
    session: &mut Session,
    message: SubmitLease,
) -> Result<SubmitLeaseResponse> {
    let cacheable_after = Timestamp::now() + MIN_CACHED_LIFETIME;
    match (message.0, &session.lock) {
        // The plugin has called kubecred itself. A cached copy would be served with no guard.
        (PluginResult::Cache(lease), _) if is_own_credential(session, &lease) => {
            session.release_lock(None);
        }
        (
            PluginResult::Cache(lease) | PluginResult::CacheForHolder(lease),
            &Some(HeldLock::Plugin { task, .. }),
        ) if lease.expires_at > cacheable_after => {
            session.complete_plugin_task(task, Ok(TaskOutput::Issued(Box::new((*lease).into()))));
            session.unlock_after_success();
            // The credential works even if the save fails, and `status` reports that failure.
            let _ = session.agent.saver.save(SaveUrgency::Now).await;
            return Ok(SubmitLeaseResponse::Cached);
        }
        (
            PluginResult::Cache(_) | PluginResult::CacheForHolder(_) | PluginResult::DoNotCache,
            _,
        ) => session.release_lock(None),
        (PluginResult::Failed(error), _) => session.release_lock(Some(error)),
    }
    Ok(SubmitLeaseResponse::NotCached)
}

fn is_own_credential(session: &Session, lease: &Lease) -> bool {
    session.agent.state.update(|state, _| state.lifecycle.view().has_issued(&lease.credential))
}
