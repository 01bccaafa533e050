//! `kubeconfig sync`.

use kubecred_protocol::{Error, Result};

use crate::client::{LoginSelector, RancherAccount};
use crate::config::Config;
use crate::kubeconfig::edit::EditFlags;
use crate::kubeconfig::sync::choices::{ChoiceFlags, Choices};
use crate::kubeconfig::sync::filter::ClusterFilter;
use crate::kubeconfig::sync::listing::Listing;
use crate::kubeconfig::sync::reconcile::reconcile;
use crate::kubeconfig::sync::removal;
use crate::kubeconfig::sync::report::Report;
use crate::output::{self, Format, count};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred kubeconfig sync rancher.example.com --cluster 'prod-*'
  kubecred kubeconfig sync work --name '{alias}-{cluster}' --save
  kubecred kubeconfig sync --all")]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    choice_flags: ChoiceFlags,
    /// Keep the name template and the filters in config.toml, for later syncs and for colleagues
    #[arg(long)]
    save: bool,
    /// Sync every Rancher login, or with --remove cover every server
    #[arg(long, conflicts_with_all = ["host", "server"])]
    all: bool,
    /// Remove the contexts that sync added for this server, of every account unless one is named
    #[arg(long, conflicts_with_all = ["save", "name"])]
    remove: bool,
    #[command(flatten)]
    login: LoginSelector,
    #[command(flatten)]
    edit_flags: EditFlags,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { host, choice_flags, login: selector, edit_flags, format, .. } = arguments;
    if arguments.remove {
        let (host, account) =
            (host.as_deref().or(selector.server.as_deref()), selector.account.as_deref());
        let filter = &ClusterFilter::from(&choice_flags.filter);
        return removal::remove_server(host, arguments.all, account, filter, edit_flags, *format);
    }
    let config = Config::load()?;
    let logins = if arguments.all {
        selector.all()?
    } else {
        vec![selector.resolve_or_current(host.as_deref())?]
    };
    let (mut listings, mut failures) = (Vec::new(), Vec::new());
    for login in &logins {
        match fetch(login, arguments, &config) {
            Ok(listing) => listings.push(listing),
            Err(error) if arguments.all => failures.push(describe_failure(login, &error)),
            Err(error) => return Err(error),
        }
    }
    // A failed login leaves the edit half done, so the edit begins again without that login.
    let (signals, edit, mut report) = loop {
        let (signals, mut edit) = edit_flags.begin()?;
        let mut report = Report::default();
        let failure = listings.iter().enumerate().find_map(|(index, listing)| {
            reconcile(listing, &mut edit, &mut report).err().map(|error| (index, error))
        });
        match failure {
            None => break (signals, edit, report),
            Some((index, error)) if arguments.all => {
                failures.push(describe_failure(listings.remove(index).login, &error));
            }
            Some((_, error)) => return Err(error),
        }
    };
    report.notes.extend(failures);
    let has_changed = report.finish(edit, edit_flags, *format)?;
    drop(signals);
    for listing @ Listing { login, choices, trust, .. } in &listings {
        if !has_changed && !format.is_json() {
            output::message(&match listing.selected().count() {
                0 => format!("{} has no cluster for you to add.", login.server),
                n => {
                    format!("Already up to date with {} of {}.", count(n, "cluster"), login.server)
                }
            });
        }
        if arguments.save && !edit_flags.dry_run {
            choices.save(login, trust)?;
        }
    }
    match logins.len() - listings.len() {
        0 => Ok(()),
        failed => Err(Error::permanent(format!("{} could not be synced", count(failed, "login")))
            .hint("the notes say why")),
    }
}

fn describe_failure(RancherAccount { server, account }: &RancherAccount, error: &Error) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("{server} ({account}) was not synced: {error}{hint}")
}

fn fetch<'a>(
    login: &'a RancherAccount,
    arguments: &Arguments,
    config: &Config,
) -> Result<Listing<'a>> {
    let mut choices = Choices::new(&arguments.choice_flags, config.of(&login.server), login)?;
    // With `--all`, a pattern may be meant for another server.
    choices.requires_matches &= !arguments.all;
    let mut listing = Listing::fetch(login, choices, arguments.edit_flags.kubeconfig.as_deref())?;
    listing.fetch_endpoints();
    Ok(listing)
}
