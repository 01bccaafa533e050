//! `kubeconfig sync`, and the offer that ends a login.

mod entries;
mod filter;
mod mark;

use std::collections::HashMap;

use kubecred_kubeconfig::Transaction;
use kubecred_protocol::{Problem, printable};
use kubecred_sources::http::Trust;
use kubecred_sources::rancher::{ClusterList, Endpoint, Question};
use kubecred_sources::{Person, shell_words};

use super::{Editing, Explained, Summary, plugin_command};
use crate::client::{RancherLogin, Target};
use crate::output::{self, count};
use entries::Sync;
use filter::Filter;

/// An offer lists no more changes than this.
const OFFER_LINES: usize = 12;

#[derive(clap::Args)]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    editing: Editing,
}

/// All that a sync needs from the server, fetched before the kubeconfig is locked.
struct Listing<'a> {
    login: &'a RancherLogin,
    filter: &'a Filter,
    /// Every cluster, also those that the filter leaves out.
    clusters: Vec<Listed>,
    trust: Trust,
    command: String,
}

struct Listed {
    id: String,
    name: String,
    is_active: bool,
    shares_its_name: bool,
    endpoints: Result<Vec<Endpoint>, Problem>,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let login = arguments.target.resolve(arguments.host.as_deref())?;
    let listing = Listing::fetch(&login, &arguments.filter)?;
    if !listing.save(&arguments.editing)? {
        output::note(&match listing.chosen().count() {
            0 => format!("{} has no cluster for you to add.", login.server),
            n => format!("Already up to date with {} of {}.", count(n, "cluster"), login.server),
        });
    }
    Ok(())
}

pub fn offer_contexts(login: &RancherLogin, person: &dyn Person) -> Result<(), Problem> {
    let (filter, editing) = (Filter::default(), Editing::default());
    let listing = Listing::fetch(login, &filter)?;
    let mut trial = Transaction::dry_run(&editing.files()?).explained()?;
    let Summary { changes, .. } = Sync::apply(&listing, &mut trial)?;
    let files = trial.changes().explained()?;
    if files.is_empty() {
        return Ok(());
    }
    let paths: Vec<_> = files.iter().map(|file| file.path.display().to_string()).collect();
    person.tell(&format!("kubecred can make these changes to {}:", paths.join(", ")));
    for change in changes.iter().take(OFFER_LINES) {
        person.tell(change);
    }
    if changes.len() > OFFER_LINES {
        person.tell(&format!("  and {} more", changes.len() - OFFER_LINES));
    }
    if !person.confirm("Update the kubeconfig?", true)? {
        let mut words = vec![login.server.to_string()];
        words.extend(listing.account_flag());
        person.tell(&format!("`kubecred kubeconfig sync {}` does it later.", shell_words(&words)));
        return Ok(());
    }
    let mut edit = editing.begin()?;
    let Summary { notes, .. } = Sync::apply(&listing, &mut edit)?;
    editing.finish(edit, &Summary { changes: Vec::new(), notes }).map(drop)
}

impl<'a> Listing<'a> {
    fn fetch(login: &'a RancherLogin, filter: &'a Filter) -> Result<Self, Problem> {
        let command = plugin_command()?;
        let ClusterList { clusters, trust } = login.ask(&Question::Clusters)?;
        let mut namesakes = HashMap::<&str, usize>::new();
        for cluster in &clusters {
            *namesakes.entry(&cluster.name).or_default() += 1;
        }
        let mut listed = Vec::new();
        for cluster in &clusters {
            let (id, name) = (cluster.id.clone(), printable(&cluster.name));
            let endpoints = if cluster.has_endpoints && filter.admits(&id, &name) {
                login.ask(&Question::Endpoints(id.clone()))
            } else {
                Ok(Vec::new())
            };
            let (is_active, shares_its_name) =
                (cluster.state == "active", namesakes[cluster.name.as_str()] > 1);
            listed.push(Listed { id, name, is_active, shares_its_name, endpoints });
        }
        listed.sort_by(|first, second| (&first.name, &first.id).cmp(&(&second.name, &second.id)));
        Ok(Self { login, filter, clusters: listed, trust, command })
    }

    fn save(&self, editing: &Editing) -> Result<bool, Problem> {
        let mut edit = editing.begin()?;
        let summary = Sync::apply(self, &mut edit)?;
        editing.finish(edit, &summary)
    }

    fn chosen(&self) -> impl Iterator<Item = &Listed> {
        self.clusters.iter().filter(|cluster| self.filter.admits(&cluster.id, &cluster.name))
    }

    /// The account, unless it is the default one.
    fn named_account(&self) -> Option<&str> {
        Some(self.login.account.as_str())
            .filter(|account| *account != kubecred_sources::rancher::DEFAULT_ACCOUNT)
    }

    fn account_flag(&self) -> Option<String> {
        self.named_account().map(|account| format!("--account={account}"))
    }
}
