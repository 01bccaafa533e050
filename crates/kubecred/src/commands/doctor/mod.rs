//! `doctor`: checks each step from a kubeconfig context to its cluster. It never prompts.

mod cluster;
mod credential;
mod entry_env;
mod machine;
mod removed_cluster;
mod report;
mod static_tokens;
mod token_warnings;
mod user_entry;

use std::process::ExitCode;

use kubecred_kubeconfig::Kubeconfig;
use kubecred_protocol::{Error, Result};
use kubecred_sources::kube_context::kubeconfig_error;
use kubecred_sources::shell_words;
use serde_json::{Value, json};

use crate::output::{self, Format};
use crate::parallel;
use crate::runtime::new_runtime;
use crate::selected_context::{ContextFlags, SelectedContext};
use credential::LoginFacts;
use machine::Machine;
use report::{Report, Step, StepError, StepResult};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubecred doctor --context prod\n  kubecred doctor --all\n  kubecred doctor --all --strict -o json"
)]
pub struct Arguments {
    /// Check every context, look for static Rancher tokens, and show only what is wrong
    #[arg(long, conflicts_with = "context")]
    all: bool,
    /// Exit with 1 on a warning too, other than one about the store
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    flags: ContextFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { all, strict, flags, format } = arguments;
    if *all {
        return check_all(flags, *strict, *format);
    }
    let mut report = Report::new(!format.is_json());
    match Step::Kubeconfig.check(flags.load_kubeconfig()) {
        Ok(config) => check(&config, flags, &LoginFacts::default(), &mut report),
        Err(error) => report.fail(error),
    }
    if format.is_json() {
        output::json(&report.to_json())?;
    } else {
        report.print_conclusion()?;
    }
    Ok(exit_code(report.is_ok(), report.warning_count(), *strict))
}

fn exit_code(is_ok: bool, warnings: usize, is_strict: bool) -> ExitCode {
    let fails_on_warning = is_strict && warnings > 0;
    if is_ok && !fails_on_warning { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn check_all(flags: &ContextFlags, is_strict: bool, format: Format) -> Result<ExitCode> {
    let config = flags.load_kubeconfig();
    let mut machine = Machine::check(config.as_ref().ok(), flags.kubeconfig.as_deref());
    let config = Step::Kubeconfig.check(config.and_then(require_contexts));
    let config = machine.report.ok_or_fail(config).unwrap_or_default();
    if !format.is_json() && machine.report.has_problems() {
        machine.report.print_summary();
    }
    let names: Vec<_> = config.contexts.keys().collect();
    let logins = LoginFacts::default();
    let check_one = |name: &String| {
        let flags =
            ContextFlags { context: Some(name.clone()), kubeconfig: flags.kubeconfig.clone() };
        let mut report = Report::new(false);
        report.context = Some(name.clone());
        check(&config, &flags, &logins, &mut report);
        report
    };
    let mut reports = Vec::new();
    parallel::for_each(names, check_one, |report| {
        if !format.is_json() {
            report.print_summary();
        }
        reports.push(report);
    });
    let broken: Vec<_> = reports.iter().filter(|report| !report.is_ok()).collect();
    let is_ok = broken.is_empty() && machine.report.is_ok();
    let warnings = reports.iter().chain([&machine.report]).map(Report::warning_count).sum();
    if format.is_json() {
        let contexts: Value = reports.iter().map(Report::to_json).collect();
        let mut json = json!({"ok": is_ok, "warnings": warnings, "contexts": contexts});
        machine.add_to_json(&mut json);
        output::json(&json)?;
    } else {
        let (working, all) =
            (reports.len() - broken.len(), output::count(reports.len(), "context"));
        output::line("")?;
        output::line(&format!("Working: {working} of {all}."))?;
        if let Some(name) = broken.first().and_then(|report| report.context.clone()) {
            let file = flags.kubeconfig.iter().map(|it| format!("--kubeconfig={}", it.display()));
            let flags = shell_words(&[vec![format!("--context={name}")], file.collect()].concat());
            output::line(&format!("To see each step, run `kubecred doctor {flags}`."))?;
        }
    }
    Ok(exit_code(is_ok, warnings, is_strict))
}

fn require_contexts(config: Kubeconfig) -> Result<Kubeconfig> {
    if config.contexts.is_empty() {
        let error = Error::permanent("the kubeconfig has no contexts");
        return Err(error.hint("run `kubecred login HOST` to add some"));
    }
    Ok(config)
}

fn check(config: &Kubeconfig, flags: &ContextFlags, logins: &LoginFacts, report: &mut Report) {
    if let Err(mut error) = run_steps(config, flags, logins, report) {
        removed_cluster::explain(config, flags, &mut error);
        report.fail(error);
    }
}

fn run_steps(
    config: &Kubeconfig,
    flags: &ContextFlags,
    logins: &LoginFacts,
    report: &mut Report,
) -> StepResult {
    let files: Vec<_> = config.files.iter().map(|path| path.display().to_string()).collect();
    report.pass(Step::Kubeconfig, files.join(", "));

    let entries = config.resolve(flags.context.as_deref()).map_err(kubeconfig_error);
    let entries = Step::Context.check(entries)?;
    let name = &entries.context.name;
    report.context = Some(name.clone());
    let selected = SelectedContext::new(config, flags.context.as_deref()).map_err(|error| {
        entries.user.and_then(user_entry::field_conflict).unwrap_or(StepError(Step::Context, error))
    })?;
    report.pass(Step::Context, format!("{name} leads to {}", selected.context.cluster.server));

    user_entry::check(&selected, report)?;
    entry_env::check(&selected, report);
    credential::check_daemon(&selected, report)?;
    let runtime = Step::Connection.check(new_runtime())?;
    cluster::check_connection(&runtime, &selected, report)?;
    let client = selected.client(credential::obtain(&selected)?);
    // The login step is reported after this request, because a refusal may mean an ended login.
    let authentication = cluster::authenticate(&runtime, &client);
    if let Ok(cluster::AuthOutcome::Refused(_)) = authentication {
        credential::check_rancher_login(&selected)?;
    }
    credential::report_success(&selected, &client.credential, logins, report);
    let refusal_hint = cluster::refusal_hint(&selected.context, &client.credential);
    let authentication = authentication?;
    if let cluster::AuthOutcome::Accepted(_) = authentication {
        cluster::check_discovery(&runtime, &selected, &client.credential)?;
    }
    cluster::report_outcome(authentication, refusal_hint, report)?;
    let rights = cluster::check_authorization(&runtime, &selected.context, &client)?;
    report.pass(Step::Authorization, rights);
    Ok(())
}
