//! Serving a task the credential of its request's parent.

use async_trait::async_trait;
use kubecred_lifecycle::{Caller, Decision};
use kubecred_protocol::{Credential, Error, ErrorKind, Invocation, Result, Timestamp};
use kubecred_sources::ParentCredentials;

use crate::agent::Agent;
use crate::shared_state::Attempt;

#[async_trait]
impl ParentCredentials for Agent {
    async fn credential(&self, parent: &Invocation) -> Result<Credential> {
        let caller = Caller::daemon(Timestamp::now());
        let request = self.parser.derive_stored_keys(self.parser.parse(parent).await?).await;
        self.state.update(|state, now| state.record_use(now, &request, &caller));
        let label = &request.spec.label;
        self.state
            .wait_for(|state, now| {
                state.requests.remember(&request);
                Attempt::Done(match state.lifecycle.decide(now, &request.spec, &caller) {
                    Decision::Wait(deadline) => return Attempt::Wait(deadline),
                    Decision::Serve { lease, .. } => Ok(lease.credential.clone()),
                    Decision::Fail(error) => {
                        state.record_failure(now, label, &error);
                        // A kind such as `LoginEnded` is about the parent, and must not end the
                        // login of the task that asked.
                        let keeps_kind =
                            error.is_transient() || error.kind == ErrorKind::ParentNeeded;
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
}
