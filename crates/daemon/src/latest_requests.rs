//! What the latest callers sent, which the tasks of their leases and logins need. None of it is
//! stored, because it may hold a caller's secrets.

use std::collections::HashMap;
use std::sync::Arc;

use kubecred_lifecycle::{Lifecycle, Task, TaskKind};
use kubecred_protocol::Key;
use kubecred_sources::{
    CallerSettings, CheckBatch, CheckLease, CredentialRequest, IssueLease, IssueMethod,
};

use crate::desktop::CallerVariables;

#[derive(Default)]
pub struct LatestRequests {
    by_lease: HashMap<Key, Arc<LeaseRequest>>,
    by_login: HashMap<Key, Arc<CredentialRequest>>,
    /// The latest caller's proxy and secret, by login key, for tasks on the login itself.
    pub caller_settings: HashMap<Key, CallerSettings>,
    pub desktop_variables: CallerVariables,
    /// The command that repeats each login that a person has made, for notifications.
    pub login_commands: HashMap<Key, String>,
}

/// The part of a request that the tasks of its lease need. Keeping only this part saves memory when
/// there are thousands of leases, and keeps a job's password once, with its login.
pub struct LeaseRequest {
    /// `None` if the lease is issued in the caller.
    pub issuer: Option<Arc<dyn IssueLease>>,
    pub checker: Option<Arc<dyn CheckLease>>,
    pub batch_checker: Option<Arc<dyn CheckBatch>>,
    caller: CallerSettings,
}

impl LatestRequests {
    pub fn of_lease(&self, key: &Key) -> Option<&Arc<LeaseRequest>> {
        self.by_lease.get(key)
    }

    pub fn of_login(&self, key: &Key) -> Option<&Arc<CredentialRequest>> {
        self.by_login.get(key)
    }

    /// Keeps a request for the tasks that its lease and login will need.
    pub fn remember(&mut self, request: &Arc<CredentialRequest>) {
        let issuer = match &request.issue_method {
            IssueMethod::InDaemon(issuer) => Some(issuer.clone()),
            IssueMethod::InCaller(_) => None,
        };
        let lease_request = LeaseRequest {
            issuer,
            checker: request.checker.clone(),
            batch_checker: request.batch_checker.clone(),
            caller: request.caller.clone(),
        };
        self.by_lease.insert(request.spec.key, Arc::new(lease_request));
        self.remember_login(request);
    }

    /// Stores a request under its login key only, leaving the lease's request unchanged.
    pub fn remember_login(&mut self, request: &Arc<CredentialRequest>) {
        if let Some(key) = request.spec.login_key() {
            self.by_login.insert(key, request.clone());
            self.caller_settings.insert(key, request.caller.clone());
        }
    }

    /// A lease is issued and checked with its own caller's settings, because the clusters of one
    /// login can need different proxies.
    pub fn caller_for(&self, task: &Task) -> Option<&CallerSettings> {
        match task.kind {
            TaskKind::Issue { .. } | TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                Some(&self.of_lease(&task.key)?.caller)
            }
            _ => self.caller_settings.get(&task.login_key?),
        }
    }

    /// The command with which a person makes this login again.
    pub fn login_command(&self, key: &Key) -> Option<String> {
        let of_request = self.by_login.get(key).and_then(|request| request.login_command());
        of_request.or_else(|| self.login_commands.get(key).cloned())
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.by_lease.is_empty() && self.by_login.is_empty() && self.caller_settings.is_empty()
    }

    /// Drops the requests, and with them the callers' secrets, of leases and logins that are gone.
    pub fn forget_unused(&mut self, lifecycle: &Lifecycle) {
        self.by_lease.retain(|key, _| lifecycle.view().contains(key));
        self.by_login.retain(|key, _| lifecycle.view().contains(key));
        self.caller_settings.retain(|key, _| lifecycle.view().contains(key));
        self.login_commands.retain(|key, _| lifecycle.view().contains(key));
    }
}
