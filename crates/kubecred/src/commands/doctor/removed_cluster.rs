//! Finding out whether a context is broken because Rancher no longer has its cluster.

use kubecred_kubeconfig::Kubeconfig;
use kubecred_sources::rancher::ListClusters;
use kubecred_sources::shell_words;

use super::report::{Step, StepError};
use crate::client::RancherAccount;
use crate::rancher_contexts::{RancherContext, login_arguments};
use crate::selected_context::ContextFlags;

/// Adds the way to remove the context to the error's hint, if Rancher does not list the cluster.
pub fn explain(config: &Kubeconfig, flags: &ContextFlags, StepError(step, error): &mut StepError) {
    let Some(context) = RancherContext::find(config, flags.context.as_deref()) else { return };
    let may_be_the_cause = match step {
        Step::Connection | Step::Certificate => context.is_direct,
        Step::Credential | Step::Authentication | Step::Authorization => !error.is_transient(),
        _ => false,
    };
    let Some(account) = context.account.filter(|_| may_be_the_cause) else { return };
    let (server, id) = (context.server, context.cluster_id);
    let list = RancherAccount::new(server.clone(), &account).query(ListClusters);
    if !list.is_ok_and(|list| list.clusters.iter().all(|cluster| cluster.id != id)) {
        return;
    }
    let mut command = if context.is_synced {
        format!("kubecred kubeconfig sync {}", login_arguments(server.as_str(), &account))
    } else {
        format!("kubectl config delete-context {}", shell_words(&[context.name]))
    };
    if let Some(file) = &flags.kubeconfig {
        command = format!("{command} --kubeconfig {}", shell_words(&[file.display().to_string()]));
    }
    let otherwise = error.hint.take().map(|hint| format!("; otherwise {hint}")).unwrap_or_default();
    error.hint = Some(format!(
        "Rancher does not list cluster {id} for you: if it was removed, run `{command}`{otherwise}"
    ));
}
