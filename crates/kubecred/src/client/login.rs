//! Logging a person in, in this process, and giving the login to the daemon.

use std::sync::{Mutex, PoisonError};
use std::thread;

use kubecred_api::http::{HttpPool, Trust};
use kubecred_login::{LoginContext, Prompter, WindowOpener, log_in};
use kubecred_protocol::requests::{GetDaemonStatus, Revoke, SubmitLogin};
use kubecred_protocol::{
    Component, Details, Error, Invocation, Key, Label, Login, LoginDefaults, NewRevocation, Result,
    StoreKind, variables,
};
use kubecred_sources::{CredentialRequest, LoginMethod, Policy, RevocationQueue, rancher};

use super::accepted_ca::AcceptedCa;
use super::paths::existing_paths;
use super::transport::DaemonClient;
use crate::output;
use crate::runtime::block_on;

/// The names of the user who is logged in to an account, and of another who is about to be.
pub struct UserChange {
    pub old: String,
    pub new: String,
}

impl UserChange {
    /// `None` if the users are the same, or if either is unknown.
    pub fn between(previous: &LoginDefaults, login: &Login) -> Option<Self> {
        let old = previous.identity.as_ref().filter(|old| !old.is_empty())?;
        let name = |details: &Details, id: &str| match details.get("username") {
            Some(name) if previous.details.get("username") != login.details.get("username") => {
                name.clone()
            }
            _ => format!("user {id}"),
        };
        (!login.identity.is_empty() && *old != login.identity).then(|| Self {
            old: name(&previous.details, old),
            new: name(&login.details, &login.identity),
        })
    }
}

/// The daemon's revocation queue, for a login that runs in this process.
struct DaemonQueue<'a> {
    client: Mutex<&'a mut DaemonClient>,
    login_key: Key,
    label: &'a Label,
}

impl RevocationQueue for DaemonQueue<'_> {
    fn add(&self, revocation: NewRevocation) {
        let request = Revoke { login_key: self.login_key, label: self.label.clone(), revocation };
        let send = || self.client.lock().unwrap_or_else(PoisonError::into_inner).revoke(request);
        // With no daemon the client blocks on a runtime, which the login's own thread may not do.
        thread::scope(|scope| drop(scope.spawn(send)));
    }
}

/// The request that revokes a new login which will not be stored.
pub fn discard_request(request: &CredentialRequest, login: Login) -> Result<Revoke> {
    Ok(Revoke {
        login_key: request.spec.login_key().ok_or_else(daemon_mismatch)?,
        label: request.spec.label.clone(),
        revocation: NewRevocation::discard(login),
    })
}

/// Runs the prompts or the browser flow of the request's login.
pub fn authenticate(
    client: &mut DaemonClient,
    request: &CredentialRequest,
    invocation: &Invocation,
    defaults: &LoginDefaults,
    prompter: &dyn Prompter,
) -> Result<Login> {
    Policy::load()?.check_trust(request.spec.required_trust.as_deref())?;
    let (http, windows) = (&HttpPool::default(), &WindowOpener::new(existing_paths().root()));
    let revocations = &DaemonQueue {
        client: Mutex::new(client),
        login_key: request.spec.login_key().ok_or_else(daemon_mismatch)?,
        label: &request.spec.label,
    };
    let context = &LoginContext { http, invocation, defaults, prompter, windows, revocations };
    if let Some(reason) = &context.defaults.reason {
        context.prompter.show(reason);
    }
    let Some(LoginMethod::Interactive(method)) = &request.login_method else {
        return Err(daemon_mismatch());
    };
    let label = &request.spec.label;
    if label.source != rancher::NAME {
        return block_on(log_in(method.as_ref(), context));
    }
    let (accepted, mut defaults) = (AcceptedCa::of(&label.server), context.defaults.clone());
    if !matches!(defaults.trust.clone().map(Trust::from), Some(Trust::CaCertificates(_))) {
        defaults.trust = accepted.read().map(String::from);
    }
    let login =
        block_on(log_in(method.as_ref(), &LoginContext { defaults: &defaults, ..*context }))?;
    let store = StoreKind::parse(context.invocation.variable(variables::STORE));
    if store != Ok(Some(StoreKind::Memory)) {
        accepted.save(&login.trust.clone().into());
    }
    Ok(login)
}

/// Gives the daemon the login or the error, and prints a notice if the login replaces another
/// user's. The client's previous request must be the one that took the login lock and returned
/// `previous`. `confirm` has the patterns of the login's guard.
pub fn submit_login(
    client: &mut DaemonClient,
    request: &CredentialRequest,
    previous: &LoginDefaults,
    confirm: Option<Vec<String>>,
    result: Result<Login>,
) -> Result<()> {
    let (key, label) = (request.spec.login_key().ok_or_else(daemon_mismatch)?, &request.spec.label);
    let change = result.as_ref().map(|login| UserChange::between(previous, login));
    let change = change.map_err(Error::clone);
    let (invocation, command) = (kubecred_plugin::current_invocation(&[]), request.login_command());
    let login = result.as_ref().ok().cloned();
    if login.is_some() {
        client.leave_temporary_store()?;
    }
    let response = client.send(SubmitLogin {
        key,
        label: label.clone(),
        result,
        invocation,
        command,
        confirm,
    });
    if let Some(login) = login.filter(|_| !is_login_kept(client, &response)) {
        client.discard_unless_saved(discard_request(request, login)?);
    }
    if let (Some(UserChange { old, new }), Ok(())) = (change?, &response) {
        let Label { server, account, .. } = label;
        output::message(&format!(
            "Replaced the login of {old} to {server} (account {account}). \
             Its contexts now act as {new}."
        ));
    }
    response
}

/// Whether a daemon or the disk has the login that was just submitted.
fn is_login_kept(client: &mut DaemonClient, response: &Result<()>) -> bool {
    if !client.is_in_process() {
        return true;
    }
    match response {
        Ok(()) => !client.send(GetDaemonStatus).is_ok_and(|it| it.store == StoreKind::Memory),
        Err(error) => error.component != Some(Component::Store),
    }
}

pub(super) fn daemon_mismatch() -> Error {
    Error::permanent("the running daemon does not understand these arguments")
        .hint("run `kubecred daemon stop`, then try again")
}
