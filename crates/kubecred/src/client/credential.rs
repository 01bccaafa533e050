//! Getting a credential from the daemon, and doing the steps that the daemon cannot do itself:
//! logging a person in and running a wrapped plugin, also for a parent credential.

use std::sync::Arc;

use kubecred_daemon::history::History;
use kubecred_login::Prompter;
use kubecred_os::Peer;
use kubecred_plugin::messages::print_login_warning;
use kubecred_protocol::requests::{
    CredentialResponse, GetCredential, PluginResult, SubmitLease, SubmitLeaseResponse,
};
use kubecred_protocol::{
    Capabilities, Component, Credential, Error, ErrorKind, ExecCredential, ExportedLease,
    Invocation, Key, Lease, Paths, Result, Secret, Timestamp,
};
use kubecred_sources::{CredentialRequest, IssueMethod, Policy, Sources, WrappedPlugin};

use super::guard_flags::GuardFlags;
use super::login::{authenticate, daemon_mismatch, submit_login};
use super::paths::existing_paths;
use super::transport::DaemonClient;
use super::wrapped_plugin::{self, PluginRun, credential_key, current_key};
use crate::output;
use crate::terminal::Terminal;

/// A parent credential, a login, a plugin's key and its run each need one more request. The spare
/// requests allow for a logout or an account switch in between.
const MAX_REQUESTS: usize = 8;

pub struct CredentialOutput {
    pub text: Secret,
    /// Whether the daemon asks for a background process that renews the credential.
    pub start_renewal: bool,
    /// Set if the invocation is an export's, and the daemon has cached the credential.
    pub exported: Option<Box<ExportedLease>>,
}

/// The credential that an invocation would print.
pub fn credential(invocation: &Invocation) -> Result<Credential> {
    let output = get_credential(&mut DaemonClient::new(), invocation, &Terminal::open()?)?;
    let printed: ExecCredential = serde_json::from_str(output.text.expose()).map_err(|_| {
        Error::permanent("the exec entry prints a bare token").hint("remove `-o token` from it")
    })?;
    Ok(printed.credential().clone())
}

/// Asks the daemon for a credential, does any step that it requires, and asks again.
pub fn get_credential(
    client: &mut DaemonClient,
    invocation: &Invocation,
    prompter: &dyn Prompter,
) -> Result<CredentialOutput> {
    let mut call = Call {
        client,
        prompter,
        sources: Sources::new(),
        export_id: invocation.export_id.as_deref(),
        plugin_key: None,
        has_changed_key: false,
        printed: None,
    };
    if invocation.arguments.first().is_some_and(|command| command.expose() == "wrap") {
        let request = call.sources.parse(invocation)?;
        call.choose_plugin_key(&request)?;
        // A plugin that has no key has now run, and the daemon is not needed.
        if let Some((_, lease)) = &call.printed {
            return uncached_output(&request, lease);
        }
    }
    call.get(invocation, call.export_id.is_some())
}

/// What the requests for one credential and for its parents share.
struct Call<'a> {
    client: &'a mut DaemonClient,
    prompter: &'a dyn Prompter,
    sources: Sources,
    export_id: Option<&'a str>,
    plugin_key: Option<Key>,
    /// Whether the call has asked again because the key changed while it waited.
    has_changed_key: bool,
    /// What the plugin has printed for this call, so that it never runs twice.
    printed: Option<(Arc<WrappedPlugin>, Lease)>,
}

impl Call<'_> {
    /// With `daemon_needs_lease`, the daemon must hold even a credential that no other call may
    /// share: it uses a parent credential itself, and schedules an export's renewals.
    fn get(
        &mut self,
        invocation: &Invocation,
        daemon_needs_lease: bool,
    ) -> Result<CredentialOutput> {
        let capabilities = Capabilities::command(self.prompter.can_prompt());
        let mut last_error =
            Error::transient("the login or account kept changing, so kubecred gave up")
                .hint("try again");
        let invocation = &mut invocation.clone();
        for _ in 0..MAX_REQUESTS {
            invocation.plugin_key = self.plugin_key;
            let message = GetCredential { invocation: invocation.clone(), capabilities };
            let result = match self.client.send_asking(message, self.prompter) {
                Ok(CredentialResponse::Ready { output, start_renewal, warning, exported }) => {
                    warning.iter().for_each(print_login_warning);
                    return Ok(CredentialOutput { text: output, start_renewal, exported });
                }
                Ok(CredentialResponse::RunLogin(defaults)) => {
                    let request = self.sources.parse(invocation)?;
                    let confirm = GuardFlags::default().patterns(&request.spec.label, &defaults)?;
                    let login =
                        authenticate(self.client, &request, invocation, &defaults, self.prompter);
                    submit_login(self.client, &request, &defaults, confirm, login)
                }
                Ok(CredentialResponse::NeedsPluginKey { .. }) => {
                    let request = self.sources.parse(invocation)?;
                    let chosen = self.choose_plugin_key(&request);
                    let has_no_key = chosen.is_ok() && self.printed.is_some();
                    if has_no_key && !daemon_needs_lease && !self.must_use_store(request)? {
                        return self.get_in_memory(invocation);
                    }
                    chosen
                }
                Ok(CredentialResponse::RunPlugin) => {
                    let request = self.sources.parse(invocation)?;
                    match self.run_plugin(&request, daemon_needs_lease) {
                        Ok(Some(lease)) => return uncached_output(&request, &lease),
                        Ok(None) => Ok(()),
                        Err(error) => Err(error),
                    }
                }
                Ok(CredentialResponse::HandOver) => return Err(daemon_mismatch()),
                Err(error) if error.kind == ErrorKind::ParentNeeded => {
                    let Some(parent) = self.sources.parse(invocation)?.parent else {
                        return Err(error);
                    };
                    last_error = error;
                    self.get(&parent.invocation, true).map(drop)
                }
                Err(error) => return Err(error),
            };
            if let Err(error) = result {
                let credential = unexpired_credential(self.client, invocation, &error);
                if credential.is_some() && error.component == Some(Component::Store) {
                    output::message(&format!("warning: {error}"));
                    error.hint.iter().for_each(|hint| output::message(&format!("hint: {hint}")));
                }
                return credential.ok_or(error);
            }
        }
        Err(last_error)
    }

    /// Whether a job's limits apply, or the request or one of its parents makes a login.
    fn must_use_store(&self, mut request: CredentialRequest) -> Result<bool> {
        while request.spec.login.is_none() {
            let Some(parent) = &request.parent else { return Ok(Paths::is_under_run()) };
            request = self.sources.parse(&parent.invocation)?;
        }
        Ok(true)
    }

    /// Gets a credential whose parent is a plugin with no key. That plugin may print another token
    /// on every call, so the daemon would keep and check leases that no later call can use.
    fn get_in_memory(&mut self, invocation: &Invocation) -> Result<CredentialOutput> {
        let mut call = Call {
            client: &mut DaemonClient::in_memory()?,
            prompter: self.prompter,
            sources: Sources::new(),
            export_id: None,
            plugin_key: self.plugin_key,
            has_changed_key: false,
            printed: self.printed.take(),
        };
        call.get(invocation, false)
    }

    /// A plugin that has no key is run now, and the credential that it prints stands for its key.
    fn choose_plugin_key(&mut self, request: &CredentialRequest) -> Result<()> {
        let Some(plugin) = request.wrapped_plugin() else { return Ok(()) };
        match current_key(plugin, self.export_id) {
            Some(key) => self.plugin_key = Some(key.key),
            None => self.key_by_credential(plugin, wrapped_plugin::run(plugin, self.prompter)?),
        }
        Ok(())
    }

    fn key_by_credential(&mut self, plugin: &Arc<WrappedPlugin>, lease: Lease) {
        self.plugin_key = Some(credential_key(&lease));
        self.printed = Some((plugin.clone(), lease));
    }

    /// Runs the plugin whose lock this call has just been given. Returns the lease if it must be
    /// printed uncached, and `None` if the daemon must be asked again.
    fn run_plugin(
        &mut self,
        request: &CredentialRequest,
        daemon_needs_lease: bool,
    ) -> Result<Option<Lease>> {
        let IssueMethod::InCaller(plugin) = &request.issue_method else {
            return Err(daemon_mismatch());
        };
        if let Some((_, lease)) = self.printed.as_ref().filter(|(ran, _)| ran == plugin) {
            return self.submit(lease.clone());
        }
        // Another caller's run may have changed the key while this caller waited for the lock.
        if !self.has_changed_key
            && let Some(current) = current_key(plugin, self.export_id)
            && Some(current.key) != self.plugin_key
        {
            self.has_changed_key = true;
            self.plugin_key = Some(current.key);
            return Ok(None);
        }
        let run = PluginRun::new(plugin, self.plugin_key, self.export_id, self.prompter);
        let response = self.client.send(SubmitLease(run.result()));
        let lease = run.lease?;
        if response? == SubmitLeaseResponse::Cached {
            return Ok(None);
        }
        if !daemon_needs_lease {
            return Ok(Some(lease));
        }
        self.key_by_credential(plugin, lease);
        Ok(None)
    }

    /// Returns the lease if the daemon has not cached it.
    fn submit(&mut self, lease: Lease) -> Result<Option<Lease>> {
        let message = SubmitLease(PluginResult::CacheForHolder(Box::new(lease.clone())));
        match self.client.send(message)? {
            SubmitLeaseResponse::Cached => Ok(None),
            SubmitLeaseResponse::NotCached => Ok(Some(lease)),
        }
    }
}

/// The output for a plugin's credential that the daemon does not hold, and so cannot record.
fn uncached_output(request: &CredentialRequest, lease: &Lease) -> Result<CredentialOutput> {
    let policy = Policy::load()?;
    policy.check_request(request)?;
    policy.check_lease(&request.spec.label, lease)?;
    let min_ttl = request.spec.min_ttl;
    if !min_ttl.is_zero() && lease.expires_at < Timestamp::now() + min_ttl {
        return Err(Error::permanent("the plugin's credential lasts less than --min-ttl")
            .hint("lower --min-ttl"));
    }
    let text = request.render(lease, lease.expires_at.floor_to_second())?;
    History::new(&existing_paths()).record_allowed(&Peer::current(), &request.spec, lease);
    Ok(CredentialOutput { text, start_renewal: false, exported: None })
}

/// The current credential, if it is still valid. It is printed when its renewal fails.
fn unexpired_credential(
    client: &mut DaemonClient,
    invocation: &Invocation,
    failure: &Error,
) -> Option<CredentialOutput> {
    let request =
        GetCredential { invocation: invocation.clone(), capabilities: Capabilities::NONE };
    let Ok(CredentialResponse::Ready { output, mut exported, .. }) = client.send(request) else {
        return None;
    };
    if let Some(exported) = &mut exported {
        exported.failure = Some(failure.clone());
    }
    Some(CredentialOutput { text: output, start_renewal: false, exported })
}
