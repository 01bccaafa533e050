//! `doctor`: follows a context from the kubeconfig to the cluster's answer. It never prompts.

mod cluster;
mod entry;
mod report;

use std::process::ExitCode;

use kubecred_protocol::{Ask, Credential, DaemonStatus, Kind, Problem, StoreKind, variables};
use kubecred_sources::rancher::{self, Question};
use kubecred_sources::{Authentication, Placed, kubeconfig_problem};
use serde_json::{Value, json};

pub use super::whoami::Arguments;
use super::whoami::{Prompts, Visit, check_trust};
use crate::client;
use report::{Broken, OrBroken, Report, Step};

pub fn run(arguments: &Arguments) -> Result<ExitCode, Problem> {
    let mut report = Report::new(arguments.format);
    if let Err(broken) = follow(arguments, &mut report) {
        report.fail(broken);
    }
    report.finish()
}

fn follow(arguments: &Arguments, report: &mut Report) -> Result<(), Broken> {
    let name = arguments.context.as_deref();
    let config = arguments.load().or_broken(Step::Kubeconfig)?;
    let files: Vec<_> = config.files.iter().map(|path| path.display().to_string()).collect();
    report.pass(Step::Kubeconfig, files.join(", "));

    let resolved = config.resolve(name).map_err(|error| kubeconfig_problem(&error));
    let resolved = resolved.or_broken(Step::Context)?;
    report.context = Some(resolved.context.name.clone());
    let visit = Visit::new(&config, name).map_err(|problem| {
        resolved.user.and_then(entry::conflict).unwrap_or(Broken(Step::Context, problem))
    })?;
    let server = &visit.context.cluster.server;
    report.pass(Step::Context, format!("{} leads to {server}", resolved.context.name));

    entry::check(&resolved, &visit, report)?;
    if uses_our_daemon(&visit) {
        check_daemon(report)?;
    }
    check_trust(resolved.cluster).or_broken(Step::Certificate)?;
    cluster::check_route(&visit, report)?;
    let credential = visit.credential(Prompts::Forbidden).map_err(|it| blame(&visit, it))?;
    let answer = cluster::present(&visit, &credential);
    if answer.as_ref().is_ok_and(cluster::Answer::is_refusal) {
        check_login(&visit)?;
    }
    pass_credential(&visit, &credential, report);
    cluster::check_answer(&visit, &credential, &answer.or_broken(Step::Authentication)?, report)
}

/// Whether the entry reaches the daemon and store that this process would.
fn uses_our_daemon(visit: &Visit) -> bool {
    let own = [variables::HOME, variables::JOB, variables::DAEMON, variables::STORE];
    let mut deciding = own.into_iter().chain(variables::USER_HOME).chain(["XDG_STATE_HOME"]);
    matches!(visit.context.authentication, Authentication::Call(_))
        && !visit.is_foreign
        && deciding.all(|name| visit.variable(name).is_none())
}

/// A daemon that cannot open its store does not start.
fn is_about_store(problem: &Problem) -> bool {
    ["keyring", "unsealed", "policy"].iter().any(|word| problem.message.contains(word))
}

fn check_daemon(report: &mut Report) -> Result<(), Broken> {
    let is_off = client::daemon_is_off().or_broken(Step::Daemon)?;
    StoreKind::parse(std::env::var(variables::STORE).ok().as_deref()).or_broken(Step::Store)?;
    let daemon: DaemonStatus = client::ask(Ask::Daemon).map_err(|problem| {
        Broken(if is_about_store(&problem) { Step::Store } else { Step::Daemon }, problem)
    })?;
    if is_off && daemon.pid == std::process::id() {
        report.pass(Step::Daemon, "KUBECRED_DAEMON is off, so each call works alone");
    } else {
        report.pass(Step::Daemon, format!("process {}, version {}", daemon.pid, daemon.version));
    }
    if daemon.store_notes.is_empty() {
        report.pass(Step::Store, daemon.store.name());
    } else {
        report.warn(Step::Store, Problem::lasting(daemon.store_notes.join("; ")));
    }
    Ok(())
}

/// Another process reports in words alone, so they decide the step.
fn blame(visit: &Visit, mut problem: Problem) -> Broken {
    let says = |words| problem.message.contains(words);
    let step = if visit.is_foreign {
        Step::Credential
    } else if says("unknown authority") {
        Step::Certificate
    } else if says("wrong user name or password")
        || problem.hint.as_ref().is_some_and(|hint| hint.contains("`kubecred login"))
    {
        Step::Login
    } else if says("keyring") {
        Step::Store
    } else {
        Step::Credential
    };
    if let (Some(hint), Some(home)) = (&mut problem.hint, visit.variable(variables::HOME)) {
        *hint = format!("{hint}, with KUBECRED_HOME set to the entry's {home}");
    }
    Broken(step, problem)
}

/// A held token hides that its Rancher login has ended, until the login is next used.
fn check_login(visit: &Visit) -> Result<(), Broken> {
    let Authentication::Call(call) = &visit.context.authentication else { return Ok(()) };
    if !uses_our_daemon(visit)
        || !Placed::require(call).is_ok_and(|it| it.order.label.source == rancher::NAME)
    {
        return Ok(());
    }
    match client::ask::<Value>(Ask::Query {
        call: call.clone(),
        question: json!(Question::Settings),
    }) {
        Err(problem) if matches!(problem.kind, Kind::LoginNeeded | Kind::LoginEnded) => {
            Err(Broken(Step::Login, problem))
        }
        _ => Ok(()),
    }
}

fn pass_credential(visit: &Visit, credential: &Credential, report: &mut Report) {
    let Authentication::Call(call) = &visit.context.authentication else { return };
    if let Ok(Placed { order, .. }) = Placed::require(call)
        && order.basis.key().is_some()
    {
        let label = &order.label;
        report.pass(Step::Login, format!("{}, account {}", label.server, label.account));
    }
    let kind = if credential.token.is_some() { "a token" } else { "a client certificate" };
    report.pass(Step::Credential, format!("the plugin gives {kind}"));
}
