//! Getting a credential from the daemon, and doing the steps that the daemon cannot do itself:
//! logging a person in and running a wrapped plugin, also for a parent credential.

use kubecred_plugin::messages::print_login_warning;
use kubecred_protocol::requests::{
    CredentialResponse, GetCredential, SubmitLease, SubmitLeaseResponse,
};
use kubecred_protocol::{
    Capabilities, Component, Credential, Error, ErrorKind, ExecCredential, ExportedLease,
    Invocation, Lease, Result, Secret,
};
use kubecred_sources::{CredentialRequest, IssueMethod, Prompter, Sources, set_call_id};

use super::login::{authenticate, daemon_mismatch, submit_login};
use super::transport::DaemonClient;
use crate::output;
use crate::runtime::block_on;
use crate::terminal::Terminal;

/// A parent credential, a login and a plugin's run each need one more request. The spare requests
/// allow for a logout or an account switch in between.
const MAX_REQUESTS: usize = 6;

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
    let capabilities = Capabilities::command(prompter.can_prompt());
    let sources = Sources::new();
    let mut last_error =
        Error::transient("the login or account kept changing, so kubecred gave up")
            .hint("try again");
    let key_of = |it: &Invocation| sources.parse(it).ok().map(|request| request.spec.key);
    let invocation = &mut invocation.clone();
    let mut retried_after_key_change = false;
    for _ in 0..MAX_REQUESTS {
        let is_wrap = invocation.arguments.first().is_some_and(|it| it.expose() == "wrap");
        let requested_key = (is_wrap && !retried_after_key_change).then(|| key_of(invocation));
        let result = match client
            .send(GetCredential { invocation: invocation.clone(), capabilities })
        {
            Ok(CredentialResponse::Ready { output, start_renewal, warning, exported }) => {
                warning.iter().for_each(print_login_warning);
                return Ok(CredentialOutput { text: output, start_renewal, exported });
            }
            Ok(CredentialResponse::RunLogin(defaults)) => {
                let request = sources.parse(invocation)?;
                let login = authenticate(&request, invocation, &defaults, prompter);
                submit_login(client, &request, &defaults, login)
            }
            // While this caller waited, another caller's plugin run changed the key. Ask again,
            // because the lease from that run is cached under the new key.
            Ok(CredentialResponse::RunPlugin)
                if requested_key.is_some_and(|it| it != key_of(invocation)) =>
            {
                retried_after_key_change = true;
                Ok(())
            }
            Ok(CredentialResponse::RunPlugin) => {
                match run_and_submit(client, &sources, invocation, prompter) {
                    Ok(SubmitLeaseResponse::PrintOnce(text)) => {
                        return Ok(CredentialOutput { text, start_renewal: false, exported: None });
                    }
                    response => response.map(drop),
                }
            }
            Ok(CredentialResponse::HandOver) => return Err(daemon_mismatch()),
            Err(error) if error.kind == ErrorKind::ParentNeeded => {
                // A wrapped plugin's credential may be cached for one call only. Give this call
                // and its parent request the same id, so that the daemon finds that credential.
                set_call_id(invocation);
                let Some(parent) = sources.parse(invocation)?.parent else { return Err(error) };
                last_error = error;
                get_credential(client, &parent.invocation, prompter).map(drop)
            }
            Err(error) => return Err(error),
        };
        if let Err(error) = result {
            let credential = unexpired_credential(client, invocation, &error);
            if credential.is_some() && error.component == Some(Component::Store) {
                output::message(&format!("warning: {error}"));
                error.hint.iter().for_each(|hint| output::message(&format!("hint: {hint}")));
            }
            return credential.ok_or(error);
        }
    }
    Err(last_error)
}

/// Runs the exec plugin that a request wraps.
pub fn run_plugin(request: &CredentialRequest, prompter: &dyn Prompter) -> Result<Lease> {
    match &request.issue_method {
        IssueMethod::InCaller(plugin) => block_on(plugin.run(prompter)),
        IssueMethod::InDaemon(_) => Err(daemon_mismatch()),
    }
}

/// Runs a wrapped plugin and gives the daemon the result. The client's previous request must be
/// the one that took the plugin's lock.
fn run_and_submit(
    client: &mut DaemonClient,
    sources: &Sources,
    invocation: &Invocation,
    prompter: &dyn Prompter,
) -> Result<SubmitLeaseResponse> {
    let mut result = run_plugin(&sources.parse(invocation)?, prompter);
    let lease_with_new_key = result
        .as_mut()
        .ok()
        .and_then(|lease| Some((lease.details.remove(IssueMethod::KEY_AFTER_RUN)?, lease.clone())));
    let response = submit_lease(client, invocation, result)?;
    let Some((key, lease)) = lease_with_new_key else { return Ok(response) };
    // The plugin's own writes changed the key, so the lease needs the lock of the new key.
    let capabilities = Capabilities::command(false);
    let lock_response = client.send(GetCredential { invocation: invocation.clone(), capabilities });
    if matches!(lock_response, Ok(CredentialResponse::RunPlugin))
        && key == sources.parse(invocation)?.spec.key.prefix()
    {
        return submit_lease(client, invocation, Ok(lease));
    }
    Ok(response)
}

/// Gives the daemon a wrapped plugin's result. If the plugin failed, returns that error.
fn submit_lease(
    client: &mut DaemonClient,
    invocation: &Invocation,
    result: Result<Lease>,
) -> Result<SubmitLeaseResponse> {
    let plugin_error = result.as_ref().err().cloned();
    let response = client.send(SubmitLease { invocation: invocation.clone(), result });
    plugin_error.map_or(response, Err)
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
