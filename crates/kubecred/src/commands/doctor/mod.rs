//! `doctor`: follows a context from the kubeconfig to the cluster's answer. It never prompts.

mod cluster;
mod entry;
mod report;

use std::process::ExitCode;

use kubecred_protocol::{Ask, Credential, DaemonStatus, Kind, Problem, StoreKind, variables};
use kubecred_sources::{Authentication, Nobody, Placed, kubeconfig_problem};

pub use super::whoami::Arguments;
use super::whoami::Visit;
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
    let resolved = config.resolve(name).map_err(|error| kubeconfig_problem(&error));
    if let (true, Err(problem)) = (config.files.is_empty(), &resolved) {
        let fix = "run `kubecred login HOST` to make one, or name one in KUBECONFIG";
        return Err(
            Step::Kubeconfig.broken(problem.message.split(';').next().unwrap_or_default(), fix)
        );
    }
    let files: Vec<_> = config.files.iter().map(|path| path.display().to_string()).collect();
    report.pass(Step::Kubeconfig, files.join(", "));

    let resolved = resolved.or_broken(Step::Context)?;
    report.context = Some(resolved.context.name.clone());
    let visit = Visit::new(&config, name).or_broken(Step::Context)?;
    let server = &visit.context.cluster.server;
    report.pass(Step::Context, format!("{} leads to {server}", resolved.context.name));

    entry::check(&resolved, &visit, report)?;
    if matches!(visit.context.authentication, Authentication::Call(_)) && !visit.is_foreign {
        check_daemon(report)?;
    }
    cluster::check_route(&visit, report)?;
    let credential = obtain(&visit, report)?;
    cluster::check_answer(&visit, &credential, report)
}

fn check_daemon(report: &mut Report) -> Result<(), Broken> {
    let is_off = client::daemon_is_off().or_broken(Step::Daemon)?;
    StoreKind::parse(std::env::var(variables::STORE).ok().as_deref()).or_broken(Step::Store)?;
    let daemon: DaemonStatus = client::ask(Ask::Daemon).map_err(|problem| {
        // A daemon that cannot open its store does not start.
        let is_about = |word: &&str| problem.message.contains(word);
        let is_store = ["keyring", "unsealed", "policy"].iter().any(is_about);
        Broken(if is_store { Step::Store } else { Step::Daemon }, problem)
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

fn obtain(visit: &Visit, report: &mut Report) -> Result<Credential, Broken> {
    let credential = visit.credential(&Nobody).map_err(|problem| {
        let step = match problem.kind {
            Kind::LoginNeeded | Kind::LoginEnded | Kind::PasswordRejected => Step::Login,
            Kind::UnknownAuthority => Step::Certificate,
            _ => Step::Credential,
        };
        Broken(step, problem)
    })?;
    if let Authentication::Call(call) = &visit.context.authentication {
        let order = Placed::require(call).or_broken(Step::Exec)?.order;
        if order.basis.key().is_some() {
            let label = &order.label;
            report.pass(Step::Login, format!("{}, account {}", label.server, label.account));
        }
        let kind = if credential.token.is_some() { "a token" } else { "a client certificate" };
        report.pass(Step::Credential, format!("the plugin gives {kind}"));
    }
    Ok(credential)
}
