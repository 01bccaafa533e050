//! The CAs that the caller's kubeconfig pins for a Rancher server.
//!
//! kubectl already trusts these with that server's tokens, so a login needs no question about them.

use kubecred_api::http::Trust;
use kubecred_api::rancher::Server;
use kubecred_protocol::{ExecInfo, Invocation, variables};
use kubecred_sources::kube_context::{cluster_endpoint, cluster_info, load_kubeconfig};

/// The distinct CAs of the clusters at `server`. The cluster that the client passed comes first.
/// Rancher's own kubeconfigs do not make the client pass it, so the kubeconfig is searched too.
pub fn pinned_cas(server: &Server, invocation: &Invocation) -> Vec<Trust> {
    let exec_info = ExecInfo::parse(invocation.variable(variables::EXEC_INFO)).unwrap_or_default();
    let is_at_server = |address: &str| address.parse().as_ref() == Ok(server);
    let mut clusters = Vec::from_iter(exec_info.cluster().cloned());
    clusters.retain(|cluster| is_at_server(&cluster.server));
    // A file that cannot be read only means that the person is asked.
    if let Ok(config) = load_kubeconfig(invocation, None) {
        let entries = config.clusters.values().filter(|cluster| is_at_server(&cluster.server));
        clusters.extend(entries.filter_map(|cluster| cluster_info(cluster).ok()));
    }

    let mut cas = Vec::new();
    for cluster in &clusters {
        let Ok(endpoint) = cluster_endpoint(cluster, invocation) else { continue };
        let trust = endpoint.connection.trust;
        if matches!(trust, Trust::CaCertificates(_)) && !cas.contains(&trust) {
            cas.push(trust);
        }
    }
    cas
}
