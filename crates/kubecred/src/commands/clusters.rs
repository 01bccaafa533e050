//! `clusters`: a Rancher server's clusters, each with the contexts that lead to it.

use kubecred_api::rancher::Cluster;
use kubecred_protocol::Result;
use kubecred_sources::rancher::ListClusters;
use serde_json::{Value, json};

use crate::client::LoginSelector;
use crate::output::{self, Format};
use crate::rancher_contexts::{ContextsByCluster, RancherContext, login_arguments};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred clusters
  kubecred clusters rancher.example.com -o json")]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    selector: LoginSelector,
    #[command(flatten)]
    format: Format,
}

pub fn run(Arguments { host, selector, format }: &Arguments) -> Result<()> {
    let login = selector.resolve_or_current(host.as_deref())?;
    let mut clusters = login.query(ListClusters)?.clusters;
    clusters.sort_by(|first, second| (&first.name, &first.id).cmp(&(&second.name, &second.id)));
    let mut all_contexts = RancherContext::load_all();
    all_contexts.retain(|it| {
        it.server == login.server && it.account.as_ref().is_none_or(|it| *it == login.account)
    });
    let by_cluster = ContextsByCluster::new(&all_contexts);
    if format.is_json() {
        let entry = |cluster: &Cluster| {
            let contexts = by_cluster.of(login.server.as_str(), &cluster.id);
            json!({
                "name": cluster.name,
                "id": cluster.id,
                "state": cluster.state,
                "contexts": contexts.iter().map(|it| &it.name).collect::<Vec<_>>(),
                "is_current": contexts.iter().any(|it| it.is_current),
            })
        };
        return output::json(&clusters.iter().map(entry).collect::<Value>());
    }
    if clusters.is_empty() {
        return output::line(&format!("{} has no cluster that you can use.", login.server));
    }
    let row = |cluster: &Cluster| {
        let show = |it: &RancherContext| {
            format!("{}{}", it.name, if it.is_current { " (current)" } else { "" })
        };
        let contexts = by_cluster.of(login.server.as_str(), &cluster.id);
        let names: Vec<_> = contexts.iter().copied().map(show).collect();
        let contexts = if names.is_empty() { "-".into() } else { names.join(", ") };
        [cluster.name.clone(), cluster.id.clone(), cluster.state.clone(), contexts]
    };
    output::table(["NAME", "ID", "STATE", "CONTEXT"], clusters.iter().map(row))?;
    if all_contexts.is_empty() {
        let arguments = login_arguments(login.server.as_str(), &login.account);
        output::message(&format!("To add contexts, run `kubecred kubeconfig sync {arguments}`."));
    }
    Ok(())
}
