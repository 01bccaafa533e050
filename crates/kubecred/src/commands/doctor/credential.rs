//! The steps that produce the credential: the daemon, its store, the login and the plugin's run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use kubecred_protocol::requests::{GetDaemonStatus, GetStatus};
use kubecred_protocol::{
    Component, Credential, Error, ErrorKind, Invocation, Label, LoginState, StoreKind, Timestamp,
    variables,
};
use kubecred_sources::Sources;
use kubecred_sources::kube_context::Authentication;
use kubecred_sources::rancher::{self, GetSettings, Query};

use super::report::{Report, Step, StepError, StepResult};
use crate::exec_plugin::RunMode;
use crate::selected_context::SelectedContext;
use crate::{client, output};

/// Checks the daemon and its store, if the exec entry uses the same daemon as this process.
pub fn check_daemon(selected: &SelectedContext<'_>, report: &mut Report) -> StepResult {
    if invocation_for_same_daemon(selected).is_none() {
        return Ok(());
    }
    let is_off = Step::Daemon.check(client::daemon_is_off())?;
    Step::Store.check(StoreKind::parse(std::env::var(variables::STORE).ok().as_deref()))?;
    let daemon = client::send(GetDaemonStatus).map_err(|error| match error.component {
        Some(Component::Store) => StepError(Step::Store, error),
        _ => StepError(Step::Daemon, error),
    })?;
    if is_off && daemon.pid == std::process::id() {
        report.pass(Step::Daemon, "KUBECRED_DAEMON is off, so each call opens the store itself");
    } else {
        report.pass(Step::Daemon, format!("process {}, version {}", daemon.pid, daemon.version));
    }
    if daemon.store_notes.is_empty() {
        report.pass(Step::Store, daemon.store.name());
    } else {
        report.warn(StepError(Step::Store, Error::permanent(daemon.store_notes.join("; "))));
    }
    Ok(())
}

/// Gets the credential without prompting. The error's kind or component decides which step failed.
pub fn obtain(selected: &SelectedContext<'_>) -> StepResult<Credential> {
    selected.credential(RunMode::Unattended).map_err(|mut error| {
        if let (Some(hint), Some(home)) = (&mut error.hint, exec_env(selected, variables::HOME)) {
            *hint = format!("{hint}, with KUBECRED_HOME set to the entry's {home}");
        }
        // The cluster has answered through its `proxy-url`, so a plugin that cannot connect and
        // names no proxy has not found that setting.
        let lacks_cluster_info = selected.exec().is_some_and(|exec| !exec.provide_cluster_info)
            && selected.entries.cluster.proxy_url.is_some();
        if lacks_cluster_info && error.component == Some(Component::Network) {
            let hint = "the plugin does not use the cluster's `proxy-url`; set \
                        `provideClusterInfo: true` in the exec entry, or HTTPS_PROXY in its `env`";
            return StepError(Step::Proxy, error.hint(hint));
        }
        let step = match (error.kind, error.component) {
            (ErrorKind::UnknownCa, _) => Step::Certificate,
            (ErrorKind::LoginNeeded | ErrorKind::LoginEnded | ErrorKind::PasswordRejected, _) => {
                Step::Login
            }
            (_, Some(Component::Store)) => Step::Store,
            (_, Some(Component::Proxy)) => Step::Proxy,
            _ => Step::Credential,
        };
        StepError(step, error)
    })
}

/// Asks Rancher whether the login has ended. The daemon serves a cached token without asking.
pub fn check_rancher_login(selected: &SelectedContext<'_>) -> StepResult {
    let Some(invocation) = invocation_for_same_daemon(selected).cloned() else { return Ok(()) };
    let label = Sources::new().parse(&invocation).map(|request| request.spec.label);
    let Some(label) = label.ok().filter(|it| it.source == rancher::NAME) else { return Ok(()) };
    let (server, account) = (Step::Login.check(label.server.parse())?, label.account);
    match client::send(Query { server, account, invocation, operation: GetSettings }) {
        Err(error) if matches!(error.kind, ErrorKind::LoginNeeded | ErrorKind::LoginEnded) => {
            Err(StepError(Step::Login, error))
        }
        _ => Ok(()),
    }
}

pub fn report_success(
    selected: &SelectedContext<'_>,
    credential: &Credential,
    logins: &LoginFacts,
    report: &mut Report,
) {
    let Authentication::Exec(invocation) = &selected.context.authentication else { return };
    let spec = Sources::new().parse(invocation).map(|request| request.spec);
    if let Some(label) = spec.ok().filter(|spec| spec.login.is_some()).map(|spec| spec.label) {
        let facts = invocation_for_same_daemon(selected).and_then(|_| logins.of(&label));
        let facts = facts.unwrap_or_default();
        report.pass(Step::Login, format!("{}, account {}{facts}", label.server, label.account));
    }
    let kind = if credential.token.is_some() { "a token" } else { "a client certificate" };
    report.pass(Step::Credential, format!("the plugin gives {kind}"));
}

/// What the daemon has said of each login. Its reply lists every lease, so it is asked once for a
/// login and not for each context.
#[derive(Default)]
pub struct LoginFacts(Mutex<BTreeMap<Label, Option<String>>>);

impl LoginFacts {
    fn of(&self, lease: &Label) -> Option<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(lease.without_scope()).or_insert_with_key(flow_and_time_left).clone()
    }
}

/// What is known of a login's flow and end, with a comma before each.
fn flow_and_time_left(label: &Label) -> Option<String> {
    let mut logins = client::send(GetStatus).ok()?.logins.into_iter();
    let login = logins.find(|it| it.label == *label && it.state == LoginState::Active)?;
    let flow = login.details.get(rancher::FLOW_DETAIL).map(|name| format!(", {name} flow"));
    let left = login.ends_at.map(|end| output::duration(end.since(Timestamp::now())));
    Some(flow.into_iter().chain(left.map(|left| format!(", {left} left"))).collect())
}

/// The exec entry's invocation of kubecred, unless its `env` selects another daemon or store.
fn invocation_for_same_daemon<'a>(selected: &'a SelectedContext<'_>) -> Option<&'a Invocation> {
    let names = [variables::HOME, variables::JOB, variables::DAEMON, variables::STORE];
    let mut names = names.into_iter().chain(variables::USER_HOME).chain(["XDG_STATE_HOME"]);
    selected.kubecred_invocation().filter(|_| names.all(|name| exec_env(selected, name).is_none()))
}

/// The value of a variable in the exec entry's `env`.
fn exec_env<'a>(selected: &SelectedContext<'a>, name: &str) -> Option<&'a str> {
    selected.exec()?.env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.expose())
}
