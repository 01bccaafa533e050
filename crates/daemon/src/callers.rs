//! Which caller's proxy and secret a task uses.

use std::sync::Arc;

use kubecred_lifecycle::{Operation, Task};
use kubecred_sources::{CallerSettings, CredentialRequest};

use crate::state::State;

impl State {
    /// Keeps a request that only names a login. The lease under its key keeps its own request.
    pub fn remember_login(&mut self, request: &Arc<CredentialRequest>) {
        if let Some(key) = request.spec.login_key() {
            self.requests.insert(key, request.clone());
            self.callers.insert(key, request.caller.clone());
        }
    }

    /// A lease is issued and checked with its own caller's settings, because the clusters of one
    /// login can need different proxies.
    pub fn caller_for(&self, task: &Task) -> Option<&CallerSettings> {
        match task.operation {
            Operation::Issue { .. } | Operation::Check(_) | Operation::CheckBatch(_) => {
                self.requests.get(&task.key).map(|request| &request.caller)
            }
            _ => self.callers.get(&task.login_key?),
        }
    }
}
