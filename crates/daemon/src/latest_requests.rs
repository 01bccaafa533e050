//! What the latest callers sent, which the tasks of their leases and logins need. None of it is
//! stored, because it may hold a caller's secrets.

use std::collections::HashMap;
use std::sync::Arc;

use kubecred_lifecycle::{Lifecycle, Task, TaskKind};
use kubecred_protocol::Key;
use kubecred_sources::{CallerSettings, CredentialRequest};

#[derive(Default)]
pub struct LatestRequests {
    /// By lease key and by login key. Tasks call the methods of the request's source.
    by_key: HashMap<Key, Arc<CredentialRequest>>,
    /// The latest caller's proxy and secret, by login key, for tasks on the login itself.
    pub caller_settings: HashMap<Key, CallerSettings>,
    /// The command that repeats each login that a person has made, for notifications.
    pub login_commands: HashMap<Key, String>,
}

impl LatestRequests {
    pub fn get(&self, key: &Key) -> Option<&Arc<CredentialRequest>> {
        self.by_key.get(key)
    }

    /// Keeps a request for the tasks that its lease and login will need.
    pub fn remember(&mut self, request: &Arc<CredentialRequest>) {
        self.by_key.insert(request.spec.key, request.clone());
        self.remember_login(request);
    }

    /// Stores a request under its login key only, leaving the lease's request unchanged.
    pub fn remember_login(&mut self, request: &Arc<CredentialRequest>) {
        if let Some(key) = request.spec.login_key() {
            self.by_key.insert(key, request.clone());
            self.caller_settings.insert(key, request.caller.clone());
        }
    }

    /// A lease is issued and checked with its own caller's settings, because the clusters of one
    /// login can need different proxies.
    pub fn caller_for(&self, task: &Task) -> Option<&CallerSettings> {
        match task.kind {
            TaskKind::Issue { .. } | TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                self.by_key.get(&task.key).map(|request| &request.caller)
            }
            _ => self.caller_settings.get(&task.login_key?),
        }
    }

    /// The command with which a person makes this login again.
    pub fn login_command(&self, key: &Key) -> Option<String> {
        let of_request = self.by_key.get(key).and_then(|request| request.login_command());
        of_request.or_else(|| self.login_commands.get(key).cloned())
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.caller_settings.is_empty()
    }

    /// Drops the requests, and with them the callers' secrets, of leases and logins that are gone.
    pub fn forget_unused(&mut self, lifecycle: &Lifecycle) {
        self.by_key.retain(|key, _| lifecycle.view().contains(key));
        self.caller_settings.retain(|key, _| lifecycle.view().contains(key));
        self.login_commands.retain(|key, _| lifecycle.view().contains(key));
    }
}
