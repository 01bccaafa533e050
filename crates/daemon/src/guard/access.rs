//! The gate through which every caller's use of a person's login passes.

use std::sync::Arc;

use kubecred_lifecycle::{Caller, Decision};
use kubecred_os::{Peer, SessionId, machine};
use kubecred_protocol::{CLUSTER_ID_DETAIL, Key, KeyBuilder, Lease, Timestamp};
use kubecred_sources::{CredentialRequest, Policy};

use super::enforcement;
use crate::mode::Mode;
use crate::state::State;

/// Something that a caller wants, and that needs approval.
#[derive(Clone)]
pub struct Access {
    /// Identifies the approval: it covers the caller's session and the subject. `None` if the
    /// system does not show the caller's session.
    pub key: Option<Key>,
    pub subject: Subject,
}

#[derive(Clone)]
pub enum Subject {
    /// The credential of `request`, which is the `lease` of `root` or is made with that lease.
    Tokens {
        request: Arc<CredentialRequest>,
        /// `request`, or the parent of it that uses a person's login.
        root: Arc<CredentialRequest>,
        lease: Option<Arc<Lease>>,
    },
    /// A query that changes something on the server, such as to `delete tokens`.
    Query {
        request: Arc<CredentialRequest>,
        action: &'static str,
    },
    Unlock,
}

/// Checks one caller's requests against the guards and the approvals.
pub struct Gate {
    pub peer: Peer,
    pub policy: Arc<Policy>,
    pub mode: Mode,
}

impl Gate {
    /// The lifecycle's decision, unless the caller needs an approval that it lacks.
    ///
    /// Only a lease shows its cluster's name and whether its scope holds, so a person's own lease
    /// is issued first and then withheld. Nothing is made *with* a lease before it is approved.
    pub fn decide(
        &self,
        state: &mut State,
        now: Timestamp,
        request: &Arc<CredentialRequest>,
        caller: &Caller,
    ) -> Result<Decision, Box<Access>> {
        if request.parent.is_some() {
            self.require_approval(state, now, request, None)?;
        }
        let decision =
            enforcement::decide(&self.policy, &mut state.lifecycle, now, request, caller);
        match (&decision, &request.parent) {
            (_, Some(_)) => {}
            (Decision::Serve { lease, .. }, None) => {
                self.require_approval(state, now, request, Some(lease))?;
            }
            // A call that gets no token needs no approval. It extends one all the same, so that a
            // running client is not asked again after an outage.
            (_, None) => drop(self.require_approval(state, now, request, None)),
        }
        Ok(decision)
    }

    fn require_approval(
        &self,
        state: &mut State,
        now: Timestamp,
        request: &Arc<CredentialRequest>,
        lease: Option<&Arc<Lease>>,
    ) -> Result<(), Box<Access>> {
        let Some(access) = self.token_access(state, request, lease) else { return Ok(()) };
        let approvals = state.lifecycle.consent().approvals();
        if access.key.is_some_and(|key| approvals.extend_if_approved(now, key)) {
            return Ok(());
        }
        Err(Box::new(access))
    }

    /// `None` if the credential is not guarded. `lease` is that of the request's root, and defaults
    /// to the cached one.
    pub fn token_access(
        &self,
        state: &mut State,
        request: &Arc<CredentialRequest>,
        lease: Option<&Arc<Lease>>,
    ) -> Option<Access> {
        let root = request.root()?;
        let lease = lease.or_else(|| state.lifecycle.view().lease(&root.spec.key)).cloned();
        if !self.is_guarded(state, root, lease.as_deref()) {
            return None;
        }
        // An exec entry may give the cluster's name or its id, and one approval covers both.
        let cluster_id = lease.as_ref().and_then(|lease| lease.details.get(CLUSTER_ID_DETAIL));
        let cluster = cluster_id.unwrap_or(&root.spec.label.scope);
        let key = self.key(state, Some(root), &["tokens", cluster]);
        let subject = Subject::Tokens { request: request.clone(), root: root.clone(), lease };
        Some(Access { key, subject })
    }

    /// `None` if no cluster of the request's login is guarded.
    pub fn query_access(
        &self,
        state: &mut State,
        request: &Arc<CredentialRequest>,
        action: &'static str,
    ) -> Option<Access> {
        self.is_guarded(state, request, None).then(|| Access {
            key: self.key(state, Some(request), &["query", action]),
            subject: Subject::Query { request: request.clone(), action },
        })
    }

    /// `None` if there is no lock.
    pub fn unlock_access(&self, state: &State) -> Option<Access> {
        let access =
            || Access { key: self.key(state, None, &["unlock"]), subject: Subject::Unlock };
        state.lifecycle.view().is_locked().then(access)
    }

    fn is_guarded(
        &self,
        state: &mut State,
        request: &CredentialRequest,
        lease: Option<&Lease>,
    ) -> bool {
        let Some(login) = request.interactive_login() else { return false };
        let policy_patterns: Vec<_> = self.policy.confirm().map(|(pattern, _)| pattern).collect();
        let details = lease.map(|lease| &lease.details);
        state.lifecycle.consent().is_guarded(login, &policy_patterns, details)
    }

    /// The key covers the login's user, so that a login by somebody else inherits no approval.
    fn key(
        &self,
        state: &State,
        request: Option<&CredentialRequest>,
        subject: &[&str],
    ) -> Option<Key> {
        let SessionId(leader) = self.peer.session()?;
        // With no daemon, approvals are stored. After a reboot, another session may have the same
        // process id and start time.
        let boot_id = if self.mode == Mode::InProcess { machine::boot_id() } else { None };
        let login = request.and_then(CredentialRequest::interactive_login);
        let key = Key::builder("approval")
            .optional_part(boot_id)
            .part(leader.pid.to_le_bytes())
            .part(leader.started_at.to_le_bytes())
            .optional_part(login.map(|login| login.0))
            .optional_part(login.and_then(|login| state.lifecycle.view().identity(&login)));
        Some(subject.iter().fold(key, KeyBuilder::part).finish())
    }
}
