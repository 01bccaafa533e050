//! What a request is waiting for, in words for the person who made it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use kubecred_lifecycle::Lifecycle;
use kubecred_protocol::{IssuedIn, LeaseSpec};

/// A request's handler sets it, and the heartbeat reads it. Clones share the value.
#[derive(Clone, Default)]
pub struct WaitingFor(Arc<Mutex<Option<Cow<'static, str>>>>);

impl WaitingFor {
    pub fn set_files(&self) {
        self.set(Some("the files that this call needs".into()));
    }

    /// For a request that the lifecycle has told to wait.
    pub fn set_lease(&self, lifecycle: &Lifecycle, spec: &LeaseSpec) {
        let (server, plugin) = (&spec.label.server, &spec.label.account);
        let what = if spec.login_key().is_some_and(|key| lifecycle.view().is_login_pending(&key)) {
            format!("the login to {server} in another terminal")
        } else if spec.issued_in == IssuedIn::Caller {
            format!("`{plugin}`, which another call is running")
        } else {
            format!("{server} to answer")
        };
        self.set(Some(what.into()));
    }

    pub fn set_approval(&self) {
        self.set(Some("an answer to kubecred's question on the desktop or the terminal".into()));
    }

    pub fn clear(&self) {
        self.set(None);
    }

    pub fn get(&self) -> Option<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_deref().map(str::to_owned)
    }

    fn set(&self, what: Option<Cow<'static, str>>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = what;
    }
}
