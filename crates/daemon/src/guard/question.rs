//! What a person is asked about an access, and what its caller is told if there is no approval.

use kubecred_os::Peer;
use kubecred_protocol::desktop::{Answer, GuardedAction, Question};
use kubecred_protocol::history::Program;
use kubecred_protocol::{
    CLUSTER_ID_DETAIL, CLUSTER_NAME_DETAIL, Error, ErrorKind, Label, Lease, Scope,
};
use kubecred_sources::{CredentialRequest, DEFAULT_ACCOUNT};

use super::access::Subject;
use crate::state::State;

/// The programs that accept remote logins. These are prefixes, so `sshd` covers `sshd-session`.
const REMOTE_LOGIN_SERVERS: [&str; 6] =
    ["sshd", "dropbear", "mosh-server", "etserver", "teleport", "tailscaled"];

/// Whether the peer runs under a remote login, whose person cannot see this machine's desktop.
pub fn is_remote(peer: &Peer) -> bool {
    let is_server = |name: &str| REMOTE_LOGIN_SERVERS.iter().any(|start| name.starts_with(start));
    peer.ancestry().iter().any(|(_, name)| is_server(name))
}

pub fn question(action: GuardedAction, peer: &Peer) -> Question {
    let program = Program::of(peer);
    let programs = program.names().into_iter().map(str::to_owned).collect();
    Question { action, programs, folder: program.folder }
}

pub fn guarded_action(state: &State, subject: &Subject) -> GuardedAction {
    match subject {
        Subject::Tokens { root, lease, .. } => GuardedAction::UseLogin {
            server: root.spec.label.server.clone(),
            user: user(state, root),
            cluster: lease.as_deref().and_then(cluster),
            is_confined: lease.as_ref().is_some_and(|it| Scope::of(&it.details) == Scope::Holds),
        },
        Subject::Query { request, action } => GuardedAction::Change {
            server: request.spec.label.server.clone(),
            user: user(state, request),
            action: (*action).into(),
        },
        Subject::Unlock => GuardedAction::Unlock,
    }
}

/// The error for a caller that the person has refused.
pub fn refusal(subject: &Subject, answer: Answer) -> Error {
    let outcome = if answer == Answer::TimedOut { "was not answered" } else { "was denied" };
    let error = Error::permanent(format!("the request to {} {outcome}", describe(subject)));
    match subject {
        Subject::Tokens { .. } => {
            error.hint("to be asked again, run `kubecred approve` with the context's name")
        }
        Subject::Query { .. } => {
            error.hint("to be asked again, wait a while or use another terminal")
        }
        Subject::Unlock => error,
    }
}

/// The error for a caller that has to ask on its terminal. It is shown if the caller cannot.
pub fn unanswerable(subject: &Subject) -> Error {
    let message = format!(
        "a person must approve the request to {}, but there is no desktop or free terminal to \
         ask on",
        describe(subject)
    );
    Error::new(ErrorKind::ApprovalNeeded, message).hint(match subject {
        Subject::Tokens { .. } => {
            "in a terminal, run `kubecred approve` with the context's name, then start the \
             program there"
        }
        Subject::Query { .. } | Subject::Unlock => "run this command in a terminal",
    })
}

/// What the caller wants to do, to follow "to".
fn describe(subject: &Subject) -> String {
    match subject {
        Subject::Tokens { root, lease, .. } => match lease.as_deref().and_then(cluster) {
            Some(cluster) => format!("use cluster {cluster}"),
            None => format!("use the login to {}", root.spec.label.server),
        },
        Subject::Query { request, action } => format!("{action} on {}", request.spec.label.server),
        Subject::Unlock => "unlock kubecred".into(),
    }
}

fn cluster(lease: &Lease) -> Option<String> {
    let id = lease.details.get(CLUSTER_ID_DETAIL)?;
    let name = lease.details.get(CLUSTER_NAME_DETAIL).filter(|name| *name != id);
    Some(name.map_or_else(|| id.clone(), |name| format!("{name} ({id})")))
}

fn user(state: &State, request: &CredentialRequest) -> String {
    let Label { account, .. } = &request.spec.label;
    let login = request.spec.login_key().map(|key| state.lifecycle.view().login_defaults(&key));
    let name = login.and_then(|mut login| login.details.remove("username").or(login.identity));
    match name {
        Some(name) if account == DEFAULT_ACCOUNT => name,
        Some(name) => format!("{name} (account {account})"),
        None => format!("account {account}"),
    }
}
