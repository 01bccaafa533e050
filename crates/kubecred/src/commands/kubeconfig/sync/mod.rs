//! `kubeconfig sync`, and the offer to run it after a login.

mod filter;
mod listing;
mod marker;
mod proxy;
mod reconcile;

use kubecred_kubeconfig::Transaction;
use kubecred_protocol::Result;
use kubecred_sources::kube_context::kubeconfig_error;
use kubecred_sources::{Prompter, shell_words};

use super::edit::{EditFlags, Summary};
use super::entries::account_flag;
use crate::client::{LoginSelector, RancherLogin};
use crate::output::{self, count};
use filter::ClusterFilter;
use listing::Listing;
use reconcile::reconcile;

const MAX_PREVIEW_LINES: usize = 12;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubecred kubeconfig sync rancher.example.com --cluster 'prod-*'"
)]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    filter: ClusterFilter,
    #[command(flatten)]
    login: LoginSelector,
    #[command(flatten)]
    edit_flags: EditFlags,
}

pub fn run(Arguments { host, filter, login, edit_flags }: &Arguments) -> Result<()> {
    let login = login.resolve(host.as_deref())?;
    let listing = Listing::fetch(&login, filter, edit_flags.kubeconfig.as_deref())?;
    let (_signals, mut edit) = edit_flags.begin()?;
    let summary = reconcile(&listing, &mut edit)?;
    if !edit_flags.finish(edit, summary)? {
        output::message(&match listing.selected().count() {
            0 => format!("{} has no cluster for you to add.", login.server),
            n => format!("Already up to date with {} of {}.", count(n, "cluster"), login.server),
        });
    }
    Ok(())
}

/// Shows what a sync would change, if anything, and makes those changes if the user agrees.
pub fn offer_contexts(login: &RancherLogin, prompter: &dyn Prompter) -> Result<()> {
    let (filter, edit_flags) = (ClusterFilter::default(), EditFlags::default());
    let listing = Listing::fetch(login, &filter, None)?;
    let mut preview = Transaction::dry_run(&edit_flags.files()?).map_err(kubeconfig_error)?;
    let Summary { changes, .. } = reconcile(&listing, &mut preview)?;
    let files = preview.changes().map_err(kubeconfig_error)?;
    if files.is_empty() {
        return Ok(());
    }
    let paths: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
    prompter.show(&format!("kubecred can make these changes to {}:", paths.join(", ")));
    changes.iter().take(MAX_PREVIEW_LINES).for_each(|change| prompter.show(change));
    if changes.len() > MAX_PREVIEW_LINES {
        prompter.show(&format!("  and {} more", changes.len() - MAX_PREVIEW_LINES));
    }
    if !prompter.confirm("Update the kubeconfig?", true)? {
        let mut words = vec![login.server.to_string()];
        words.extend(account_flag(&login.account));
        let command = format!("kubecred kubeconfig sync {}", shell_words(&words));
        prompter.show(&format!("To do this later, run `{command}`."));
        return Ok(());
    }
    let (_signals, mut edit) = edit_flags.begin()?;
    let Summary { notes, .. } = reconcile(&listing, &mut edit)?;
    edit_flags.finish(edit, Summary { changes: Vec::new(), notes }).map(drop)
}
