//! `keys refresh-legacy`.

use kubecred_protocol::{Ask, Problem, Selection};
use kubecred_sources::Person;
use kubecred_sources::service_account::{LegacySecret, NAME, Signing, secret_scope};

use super::interruption::Interruption;
use super::short;
use super::survey::{Survey, Target, within};
use crate::output::{self, count, line, table};
use crate::terminal::Terminal;
use crate::{block_on, client};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let survey = arguments.target.survey(true, None)?;
    let secrets = survey.secrets.as_ref().ok_or_else(|| {
        Problem::lasting(format!("{} may not list Secrets", survey.api.origin))
            .hint("use another --context, or name a --namespace in which it may")
    })?;
    let is_stale = |secret: &&LegacySecret| survey.keys.is_stale(secret.claims.key.as_deref());
    let mut plan: Vec<_> = secrets.iter().filter(is_stale).collect();
    let signer = short(&survey.keys.signer);
    if let Some(remark) = survey.remark_on_empty() {
        line(&remark)?;
    }
    if plan.is_empty() {
        let place = within(survey.namespace.as_deref());
        return line(&format!(
            "No legacy Secret{place} needs signing again: the signer is {signer}."
        ));
    }
    // The token that does the work must be the last to go.
    let is_in_use = |secret: &LegacySecret| secret.token == survey.api.credential.token;
    plan.sort_by_key(|secret| is_in_use(secret));
    let row = |secret: &&LegacySecret| {
        let account = secret.claims.account.as_ref().map_or("unknown", |it| &it.name);
        let key = secret.claims.key.as_deref().map_or("unknown".into(), short);
        [secret.name.to_string(), account.into(), key]
    };
    table(["SECRET", "ACCOUNT", "KEY"], plan.iter().map(row))?;
    let number = count(plan.len(), "Secret");
    line("")?;
    line(&format!("{number} on {} would get a new token, signed with {signer}.", survey.server))?;
    line("Warning: copies of the old tokens held elsewhere, such as in CI, stop working at once.")?;
    if plan.iter().any(|secret| is_in_use(secret)) {
        line(&format!("Warning: {} uses one of these tokens.", survey.api.origin))?;
    }
    if arguments.dry_run {
        return Ok(());
    }
    let person = Terminal::open()?;
    if !arguments.yes && !person.is_present() {
        return Err(Problem::lasting("nothing was changed, as there is no terminal to ask on")
            .hint("add --yes"));
    }
    if !arguments.yes && !person.confirm("Replace these tokens?", false)? {
        return line("Nothing was changed.");
    }
    block_on(refresh(&survey, &plan))
}

/// One at a time, so that a controller manager that is not doing its part spoils no more than one.
async fn refresh(survey: &Survey, plan: &[&LegacySecret]) -> Result<(), Problem> {
    let mut interruption = Interruption::listen()
        .map_err(|error| Problem::passing(format!("cannot listen for signals: {error}")))?;
    let interrupted = |how: String| {
        Problem::lasting(format!("interrupted: {how}")).hint("run this again to go on")
    };
    output::note("Waiting for the controller manager, up to 30 seconds for each Secret.");
    let mut failed = 0;
    for secret in plan {
        let name = &secret.name;
        if interruption.has_come().await {
            return Err(interrupted(format!("{name} and any after it were not changed")));
        }
        let result = survey.api.sign_again(secret, interruption.wait()).await;
        let dropped = drop_leases(secret).await;
        match result.map_err(|problem| problem.context(format!("stopped at {name}")))? {
            Signing::Signed(Some(key)) if key == survey.keys.signer => {
                line(&format!("Signed {name} again."))?;
            }
            Signing::Signed(_) => {
                let cause = format!("stopped: {name} was not signed with the API server's key");
                return Err(Problem::lasting(cause).hint(
                    "give kube-controller-manager the new --service-account-private-key-file first",
                ));
            }
            Signing::PutBack if interruption.has_come().await => {
                return Err(interrupted(format!("the old token of {name} was put back")));
            }
            Signing::PutBack => {
                let cause =
                    format!("stopped: {name} got no new token, so its old one was put back");
                return Err(Problem::lasting(cause).hint("check that kube-controller-manager runs"));
            }
            Signing::Refused(problem) => {
                failed += 1;
                problem.context(name).report().lines().for_each(output::note);
            }
        }
        dropped?;
    }
    if failed > 0 {
        return Err(Problem::lasting(format!("{} got no new token", count(failed, "Secret")))
            .hint("mend the causes above, then run this again"));
    }
    Ok(())
}

/// On a thread of its own, because with no daemon the request runs a runtime.
async fn drop_leases(secret: &LegacySecret) -> Result<usize, Problem> {
    let (source, scope) = (Some(NAME.into()), Some(secret_scope(&secret.name)));
    let ask = Ask::DropLeases(Selection { source, scope, ..Selection::default() });
    let dropped = tokio::task::spawn_blocking(|| client::ask(ask)).await;
    dropped.map_err(|error| Problem::passing(error.to_string()))?
}
