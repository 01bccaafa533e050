//! `doctor`: checks each step from a kubeconfig context to its cluster. It never prompts.

mod cluster;
mod credential;
mod report;
mod user_entry;

use std::process::ExitCode;

use kubecred_protocol::Result;
use kubecred_sources::kube_context::kubeconfig_error;

use crate::output::Format;
use crate::selected_context::{ContextFlags, SelectedContext};
use report::{Report, Step, StepError, StepResult};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubecred doctor --context prod")]
pub struct Arguments {
    #[command(flatten)]
    flags: ContextFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut report = Report::new(arguments.format);
    if let Err(error) = run_steps(&arguments.flags, &mut report) {
        report.fail(error);
    }
    report.finish()
}

fn run_steps(flags: &ContextFlags, report: &mut Report) -> StepResult {
    let config = Step::Kubeconfig.check(flags.load_kubeconfig())?;
    let files: Vec<_> = config.files.iter().map(|path| path.display().to_string()).collect();
    report.pass(Step::Kubeconfig, files.join(", "));

    let entries = config.resolve(flags.context.as_deref()).map_err(kubeconfig_error);
    let entries = Step::Context.check(entries)?;
    let name = &entries.context.name;
    report.context = Some(name.clone());
    let selected = SelectedContext::new(&config, flags.context.as_deref()).map_err(|error| {
        entries.user.and_then(user_entry::field_conflict).unwrap_or(StepError(Step::Context, error))
    })?;
    report.pass(Step::Context, format!("{name} leads to {}", selected.context.cluster.server));

    user_entry::check(&selected, report)?;
    credential::check_daemon(&selected, report)?;
    cluster::check_connection(&selected, report)?;
    let client = selected.client(credential::obtain(&selected)?);
    // The login step is reported after this request, because a refusal may mean an ended login.
    let authentication = cluster::authenticate(&client);
    if let Ok(cluster::AuthOutcome::Refused(_)) = authentication {
        credential::check_rancher_login(&selected)?;
    }
    credential::report_success(&selected.context, &client.credential, report);
    let refusal_hint = cluster::refusal_hint(&selected.context, &client.credential);
    cluster::report_outcome(authentication?, refusal_hint, report)?;
    report.pass(Step::Authorization, cluster::check_authorization(&selected.context, &client)?);
    Ok(())
}
