//! Serving a task the credential of its request's parent.

use std::sync::Arc;

use async_trait::async_trait;
use kubecred_lifecycle::{Caller, Decision};
use kubecred_protocol::{Credential, Error, ErrorKind, Invocation, Lease, Result, Timestamp};
use kubecred_sources::{CredentialRequest, ParentCredentials, Policy};

use crate::agent::Agent;
use crate::guard::enforcement;
use crate::shared_state::Attempt;

#[async_trait]
impl ParentCredentials for Agent {
    async fn credential(&self, parent: &Invocation) -> Result<Credential> {
        Ok(parent_lease(self, parent).await?.credential.clone())
    }
}

pub async fn parent_lease(agent: &Agent, parent: &Invocation) -> Result<Arc<Lease>> {
    let policy = agent.policy().await?;
    let request = agent.parser.parse(&policy, parent).await?;
    lease_for_daemon(agent, &policy, &request).await
}

/// A lease for the daemon's own use. No guard applies, so it must never be sent to a caller.
pub async fn lease_for_daemon(
    agent: &Agent,
    policy: &Policy,
    request: &Arc<CredentialRequest>,
) -> Result<Arc<Lease>> {
    let caller = Caller::daemon(Timestamp::now());
    agent.state.update(|state, now| state.record_use(now, request, &caller));
    let label = &request.spec.label;
    agent
        .state
        .wait_for(|state, now| {
            state.requests.remember(request);
            let decision = enforcement::decide(policy, &mut state.lifecycle, now, request, &caller);
            Attempt::Done(match decision {
                Decision::Wait(deadline) => return Attempt::Wait(deadline),
                Decision::Serve { lease, .. } => Ok(lease),
                Decision::Fail(error) => {
                    state.record_failure(now, label, &error);
                    // A kind such as `LoginEnded` is about the parent, and must not end the
                    // login of the task that asked.
                    let keeps_kind = error.is_transient() || error.kind == ErrorKind::ParentNeeded;
                    let kind = if keeps_kind { error.kind } else { ErrorKind::Permanent };
                    Err(Error { kind, ..error })
                }
                Decision::LoginNeeded(_) | Decision::RunPlugin(_) | Decision::HandOver => {
                    let message = format!("it waits for the credential of {label}");
                    let error = Error::new(ErrorKind::ParentNeeded, message);
                    Err(error.hint("the next command that uses it will fetch that"))
                }
            })
        })
        .await
}
