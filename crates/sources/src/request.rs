//! A credential request: what an invocation asks for, and the source's code that provides it.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{ApiVersion, Invocation, IssuedIn, Key, Label, LeaseSpec, LoginKey};

use crate::{
    CallerSettings, CheckBatch, CheckLease, InteractiveLogin, IssueLease, Output, UnattendedLogin,
    WrappedPlugin, shell_words,
};

/// A request is never stored, so it may hold the caller's secrets.
pub struct CredentialRequest {
    pub spec: LeaseSpec,
    pub issue_method: IssueMethod,
    pub login_method: Option<LoginMethod>,
    pub checker: Option<Arc<dyn CheckLease>>,
    pub batch_checker: Option<Arc<dyn CheckBatch>>,
    pub parent: Option<Box<Parent>>,
    pub caller: CallerSettings,
    /// Whether the keys are derived from a password. The daemon then applies a slow hash to them,
    /// so that a stored key allows no quick guess.
    pub key_derived_from_password: bool,
    /// Set if the job's secret is for a different server: the variable that names that server, and
    /// its value.
    pub other_server: Option<(&'static str, String)>,
    /// Whether an error about a missing login names the label's account, which a person chose.
    pub errors_name_account: bool,
    /// Whether the cluster that the call names has `insecure-skip-tls-verify`.
    pub has_unverified_cluster: bool,
    pub output: Output,
    pub api_version: ApiVersion,
}

pub enum IssueMethod {
    InDaemon(Arc<dyn IssueLease>),
    InCaller(Arc<WrappedPlugin>),
}

pub enum LoginMethod {
    Interactive(Arc<dyn InteractiveLogin>),
    Unattended(Arc<dyn UnattendedLogin>),
}

/// Another credential that is needed to issue this one, such as that of the kubeconfig context
/// which may create a service account's token.
#[derive(Clone)]
pub struct Parent {
    pub invocation: Invocation,
    /// The key of the interactive login that the parent depends on, through any further parents.
    pub interactive_login: Option<Key>,
    /// The request of the parent, or of a further parent, that uses a person's login itself.
    pub root: Option<Arc<CredentialRequest>>,
    /// The plugin that the parent depends on, through any further parents.
    pub wrapped_plugin: Option<Arc<WrappedPlugin>>,
}

impl CredentialRequest {
    /// A request for a lease that needs no login and is never checked.
    pub fn new(key: Key, label: Label, issue_method: IssueMethod) -> Self {
        let issued_in = match issue_method {
            IssueMethod::InDaemon(_) => IssuedIn::Daemon,
            IssueMethod::InCaller(_) => IssuedIn::Caller,
        };
        let spec = LeaseSpec {
            key,
            label,
            login: None,
            issued_in,
            can_check: false,
            can_check_batch: false,
            short_printed_expiry: false,
            repeat_means_refused: false,
            is_memory_only: false,
            required_trust: None,
            min_ttl: Duration::ZERO,
            exported: None,
        };
        Self {
            spec,
            issue_method,
            login_method: None,
            checker: None,
            batch_checker: None,
            parent: None,
            caller: CallerSettings::default(),
            key_derived_from_password: false,
            other_server: None,
            errors_name_account: false,
            has_unverified_cluster: false,
            output: Output::default(),
            api_version: ApiVersion::default(),
        }
    }

    /// Keeps the lease out of the store.
    pub fn memory_only(mut self) -> Self {
        self.spec.is_memory_only = true;
        self
    }

    pub fn with_login(mut self, key: Key, method: LoginMethod) -> Self {
        self.spec.login = Some(match method {
            LoginMethod::Interactive(_) => LoginKey::Interactive(key),
            LoginMethod::Unattended(_) => LoginKey::Unattended(key),
        });
        Self { login_method: Some(method), ..self }
    }

    pub fn with_checker(mut self, checker: Arc<dyn CheckLease>) -> Self {
        self.spec.can_check = true;
        Self { checker: Some(checker), ..self }
    }

    /// For a request that has a login and a checker too.
    pub fn with_batch_checker(mut self, checker: Arc<dyn CheckBatch>) -> Self {
        self.spec.can_check_batch = true;
        Self { batch_checker: Some(checker), ..self }
    }

    /// The plugin that this request or its parent depends on.
    pub fn wrapped_plugin(&self) -> Option<&Arc<WrappedPlugin>> {
        match &self.issue_method {
            IssueMethod::InCaller(plugin) => Some(plugin),
            IssueMethod::InDaemon(_) => self.parent.as_ref()?.wrapped_plugin.as_ref(),
        }
    }

    /// The key of the interactive login that this request or its parent depends on.
    pub fn interactive_login(&self) -> Option<Key> {
        match self.spec.login {
            Some(LoginKey::Interactive(key)) => Some(key),
            Some(LoginKey::Unattended(_)) => None,
            None => self.parent.as_ref()?.interactive_login,
        }
    }

    /// This request if it uses a person's login itself, or else the parent that does.
    pub fn root(self: &Arc<Self>) -> Option<&Arc<Self>> {
        match self.spec.login {
            Some(LoginKey::Interactive(_)) => Some(self),
            Some(LoginKey::Unattended(_)) | None => self.parent.as_ref()?.root.as_ref(),
        }
    }

    /// The exact command that makes this request's login, if a person makes it.
    pub fn login_command(&self) -> Option<String> {
        let Some(LoginMethod::Interactive(login)) = &self.login_method else { return None };
        Some(format!("kubecred login {}", shell_words(&login.login_arguments())))
    }
}
