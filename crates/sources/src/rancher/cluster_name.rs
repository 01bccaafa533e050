//! Finding the cluster that `--cluster` means when Rancher shows none with that id.

use kubecred_api::rancher::{Absence, RancherClient, Server};
use kubecred_protocol::{Error, Result};

const MAX_NAMES_SHOWN: usize = 10;

/// Whether the text looks like the ids that Rancher gives clusters.
pub fn has_id_form(text: &str) -> bool {
    text == "local" || text.starts_with("c-")
}

/// What to do about a context whose cluster Rancher does not show.
pub(super) fn removal_advice(server: &Server) -> String {
    format!("if it was removed, run `kubecred kubeconfig sync {server}`")
}

/// The id of the cluster with this name. `None` if Rancher cannot say whether `name` is an id.
pub(super) async fn find_by_name(
    client: &RancherClient,
    name: &str,
    absence: Absence,
) -> Result<Option<String>> {
    let may_be_id = absence == Absence::Forbidden && has_id_form(name);
    let clusters = match client.clusters().await {
        Err(_) if may_be_id => return Ok(None),
        clusters => clusters?,
    };
    let matches = clusters.iter().filter(|cluster| cluster.name == name);
    let (ids, server): (Vec<_>, _) = (matches.map(|it| it.id.as_str()).collect(), &client.server);
    match ids.as_slice() {
        [id] => Ok(Some((*id).to_owned())),
        [] if may_be_id => Ok(None),
        [] => {
            let names = clusters.iter().take(MAX_NAMES_SHOWN).map(|it| it.name.as_str());
            let names = names.collect::<Vec<_>>().join(", ");
            let hint = match clusters.len() {
                0 => "you have no cluster there; ask its administrator for access".to_owned(),
                1..=MAX_NAMES_SHOWN => format!("your clusters are {names}"),
                count => format!("your {count} clusters include {names}"),
            };
            let hint = if has_id_form(name) {
                format!("{}; {hint}", removal_advice(server))
            } else {
                hint
            };
            Err(Error::permanent(format!("you have no cluster `{name}` on {server}")).hint(hint))
        }
        _ => Err(Error::permanent(format!("several clusters on {server} are named `{name}`"))
            .hint(format!("give --cluster one of their ids: {}", ids.join(", ")))),
    }
}
