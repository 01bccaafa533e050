//! `admin revoke`: deleting, disabling or enabling any user's tokens.

mod execute;
mod names;
mod plan;
mod report;

use std::time::Duration;

use kubecred_console::output::{self, Format};
use kubecred_console::runtime::block_on;
use kubecred_os::signals::Signals;
use kubecred_protocol::{Error, Result};

use super::filters::Filters;
use super::lifetimes::Lifetimes;
use super::selection::{Directory, Selection, Selector};
use super::target::{Target, TargetFlags};
use crate::services::Services;
use plan::{Action, Plan, State};
use report::Report;

/// Time for a request that Rancher accepted just before a deletion to create its token.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(1);
/// kubecred's own logins end within two passes. Only a hostile client keeps creating tokens.
const MAX_SUCCESSOR_PASSES: usize = 6;

#[derive(clap::Args)]
#[command(
    override_usage = "kubecred admin revoke [OPTIONS] [HOST] <NAME>...
       kubecred admin revoke [OPTIONS] [HOST] <FILTERS>",
    after_help = "Filters spare the tokens that Rancher or its objects need, and the login that this command uses.

Examples:
  kubecred admin revoke rancher.example.com --never-expiring --dry-run
  kubecred admin revoke --user ann --machine ann-laptop
  kubecred admin revoke --unused-for 90d --disable
  kubecred admin revoke token-x7k2p ext/token-b4m9q"
)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Arguments {
    /// A token's name, as `kubecred admin tokens` shows it
    #[arg(value_name = "NAME")]
    words: Vec<String>,
    /// Disable the tokens instead of deleting them
    #[arg(long, conflicts_with = "enable")]
    disable: bool,
    /// Enable disabled tokens again
    #[arg(long)]
    enable: bool,
    /// Show the whole plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(arguments: &Arguments, services: &'static dyn Services) -> Result<()> {
    let may_name_host = !arguments.target.names_server();
    let (host, names) = names::split(&arguments.words, may_name_host, services)?;
    match (names.first(), arguments.filters.is_empty()) {
        (None, true) => {
            return Err(Error::permanent(
                "no token is named and no filter is given, so nothing was changed",
            )
            .hint("name tokens, or add a filter such as --user NAME or --never-expiring"));
        }
        (Some(name), false) => {
            return Err(Error::permanent("give tokens' names or filters, not both")
                .hint(format!("if {name} is the server, log in to it and write --server {name}")));
        }
        _ => {}
    }
    let target = arguments.target.connect_to_change(services, host)?;
    block_on(arguments.revoke(&target, &names))
}

impl Arguments {
    fn action(&self) -> Action {
        match (self.disable, self.enable) {
            (true, _) => Action::Disable,
            (_, true) => Action::Enable,
            _ => Action::Delete,
        }
    }

    async fn revoke(&self, target: &Target, names: &[String]) -> Result<()> {
        let (action, filters) = (self.action(), &self.filters);
        let needs_settings = filters.outlives_maximum || action != Action::Delete;
        let (directory, lifetimes) = tokio::join!(
            Directory::load(target, filters),
            Lifetimes::load_if(needs_settings, target)
        );
        let (directory, lifetimes) = (directory?, lifetimes?);
        let mut selector = Selector::new(target, &directory, filters, &lifetimes)?;
        let ends_logins = filters.take_whole_logins() && action != Action::Enable;
        let mut plan = Plan::new(action, &lifetimes, ends_logins);
        if names.is_empty() {
            let selection = selector.select().await?;
            if is_failed_search(&selection, filters) {
                let hint = format!("see `{}`", target.command("tokens", &[]));
                plan.errors.add(Error::permanent("no token matches the filters").hint(hint));
            }
            plan.add_matches(selection, target);
        } else {
            names::add_to_plan(names, &mut plan, target, &directory).await?;
        }
        if filters.outlives_maximum && plan.in_state(State::SparedInUse).next().is_some() {
            plan.notes.push("To shorten your own login, run `kubecred login` again.".into());
        }
        let report = Report { target, directory: &directory, format: self.format };
        report.print_plan(&plan, self.dry_run)?;
        let question = format!("{} them?", action.imperative());
        let is_confirmed = !self.dry_run
            && plan.pending().next().is_some()
            && (self.yes || target.services.confirm(&question, action.participle())?);
        if is_confirmed {
            let mut interruption = Signals::catch_termination()
                .map_err(|error| Error::permanent(format!("cannot listen for signals: {error}")))?;
            let work = async {
                execute::execute(&mut plan, target).await;
                if ends_logins {
                    return revoke_successors(&mut plan, &mut selector, target).await;
                }
                Ok(())
            };
            let result = tokio::select! {
                result = work => result,
                () = interruption.wait() => {
                    Err(Error::permanent("interrupted").hint("run the command again to finish"))
                }
            };
            if let Err(error) = result {
                plan.errors.add(error);
            }
        }
        report.finish(plan, self.dry_run, is_confirmed)
    }
}

/// A cut-off that finds nothing may be aimed at the wrong user. A scheduled clean-up, such as
/// `--expired`, that finds nothing has succeeded, unless some tokens could not be judged.
fn is_failed_search(selection: &Selection, filters: &Filters) -> bool {
    selection.entries.is_empty()
        && selection.ext_error.is_none()
        && (!filters.has_condition() || selection.has_unjudged_tokens)
}

/// A login may have created tokens between the listing and the deletion of its own token.
async fn revoke_successors(
    plan: &mut Plan<'_>,
    selector: &mut Selector<'_>,
    target: &Target,
) -> Result<()> {
    for _ in 0..MAX_SUCCESSOR_PASSES {
        if plan.has_failures() {
            return Ok(());
        }
        tokio::time::sleep(SUCCESSOR_WAIT).await;
        // A deleted token stays listed until its finalizers have run.
        let selection = selector.select_except(&plan.ids()).await;
        plan.add_successors(
            selection.map_err(|it| it.context("cannot look for successors"))?,
            target,
        );
        match plan.pending().count() {
            0 => return Ok(()),
            count => {
                output::message(&format!("{} appeared meanwhile.", output::count(count, "token")));
            }
        }
        execute::execute(plan, target).await;
    }
    Err(Error::permanent("new tokens keep appearing")
        .hint("deactivate the user in Rancher, then run the command again"))
}
