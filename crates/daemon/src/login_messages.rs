//! What a caller is told about a login that is missing, about to end, or may lack access.

use kubecred_protocol::requests::LoginWarning;
use kubecred_protocol::{Error, ErrorKind, Key, Label, Lease, LoginState, LoginStatus, Timestamp};
use kubecred_sources::{CredentialRequest, DEFAULT_ACCOUNT, JOB_ACCOUNT};

use crate::state::State;

/// The error for a request whose login is missing, with the command that makes the login.
/// `ended` says why the previous login ended, if there was one.
pub fn login_needed(state: &State, request: &CredentialRequest, ended: Option<String>) -> Error {
    let server = &request.spec.label.server;
    let is_pending =
        request.spec.login_key().is_some_and(|key| state.lifecycle.view().is_login_pending(&key));
    if ended.is_none()
        && let Some((variable, other)) = &request.other_server
        && let Some(command) = request.login_command()
    {
        let cause = format!("the job's secret is only for {other}, which {variable} names");
        return Error::new(ErrorKind::LoginNeeded, format!("not logged in to {server}: {cause}"))
            .hint(format!(
                "if both are one server, set {variable} to {server}; otherwise run `{command}`"
            ));
    }
    let message = match ended {
        _ if is_pending => format!("a login to {server} is pending in another terminal"),
        Some(reason) => format!("the login to {server} has ended: {reason}"),
        None => not_logged_in(state, request),
    };
    let hint = request.login_command().map(|command| format!("run `{command}`"));
    let hint = hint.unwrap_or_else(|| "give the job a secret that the server accepts".into());
    Error::new(ErrorKind::LoginNeeded, message).hint(hint)
}

/// Lists the logins that exist, because the host or the account may be mistyped.
fn not_logged_in(state: &State, request: &CredentialRequest) -> String {
    let requested = &request.spec.label;
    let name = |Label { server, account, .. }: &Label| {
        let is_named = request.errors_name_account && account != DEFAULT_ACCOUNT;
        if is_named { format!("{server} (account {account})") } else { server.clone() }
    };
    let mut logins = state.lifecycle.view().login_statuses();
    logins.retain(|LoginStatus { label, state, .. }| {
        *state == LoginState::Active
            && label.source == requested.source
            && label.account != JOB_ACCOUNT
    });
    let mut others: Vec<_> = logins.iter().map(|login| name(&login.label)).collect();
    // Two logins to one server can differ in what a label does not show.
    others.retain(|other| *other != name(requested));
    others.dedup();
    let but = if others.is_empty() { "" } else { ", but to " };
    format!("not logged in to {}{but}{}", name(requested), others.join(", "))
}

/// A line for a person whose login is about to end.
pub fn login_warning(
    state: &State,
    now: Timestamp,
    request: &CredentialRequest,
) -> Option<LoginWarning> {
    let key = request.interactive_login()?;
    let (label, end) = state.lifecycle.view().login_ending_soon(now, &key)?;
    let command = state.requests.login_command(&key);
    let command = command.map(|command| format!("; to renew it, run `{command}`"));
    let minutes = end.since(now).as_secs().div_ceil(60);
    Some(LoginWarning {
        id: Key::builder("login warning").part(key.0).part(end.0.to_le_bytes()).finish(),
        text: format!(
            "your login to {} ends in {minutes} min{}",
            label.server,
            command.unwrap_or_default()
        ),
    })
}

/// The warning that the source put on a lease, if any.
pub fn lease_warning(lease: &Lease) -> Option<LoginWarning> {
    let text = lease.details.get(LoginWarning::LEASE_DETAIL)?.clone();
    Some(LoginWarning { id: Key::builder("lease warning").part(&lease.id).finish(), text })
}
