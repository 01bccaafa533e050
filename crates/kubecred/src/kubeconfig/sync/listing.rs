//! A login's clusters and their endpoints, fetched from Rancher before the kubeconfig is locked.

use std::collections::HashMap;
use std::path::Path;

use kubecred_api::http::Trust;
use kubecred_api::rancher::Endpoint;
use kubecred_protocol::{Invocation, Result, printable};
use kubecred_sources::rancher::{ClusterList, ListClusters, ListEndpoints};

use super::choices::Choices;
use super::marker::Marker;
use super::proxy::{common_proxy_url, invocation_with, query};
use crate::client::RancherAccount;
use crate::kubeconfig::entries::plugin_command;
use crate::parallel;

pub struct Listing<'a> {
    pub login: &'a RancherAccount,
    pub choices: Choices,
    /// Every cluster, including those that the filter excludes, sorted by name.
    pub clusters: Vec<ListedCluster>,
    /// How the login verifies Rancher's certificate.
    pub trust: Trust,
    /// The `proxy-url` for new cluster entries.
    pub proxy_url: Option<String>,
    pub plugin_command: String,
    /// The proxy settings for requests.
    invocation: Invocation,
}

pub struct ListedCluster {
    pub id: String,
    pub name: String,
    pub is_active: bool,
    pub has_duplicate_name: bool,
    has_endpoints: bool,
    pub endpoints: Result<Vec<Endpoint>>,
}

impl<'a> Listing<'a> {
    /// The endpoints are empty until [`Self::fetch_endpoints`].
    pub fn fetch(
        login: &'a RancherAccount,
        choices: Choices,
        kubeconfig: Option<&Path>,
    ) -> Result<Self> {
        let plugin_command = plugin_command()?;
        let invocation = invocation_with(kubeconfig);
        let ClusterList { clusters: all, trust } = query(login, &invocation, ListClusters)?;
        let mut name_counts = HashMap::<_, usize>::new();
        for cluster in &all {
            *name_counts.entry(&cluster.name).or_default() += 1;
        }
        let mut clusters = Vec::new();
        for cluster in &all {
            let (id, name) = (cluster.id.clone(), printable(&cluster.name));
            let (has_endpoints, endpoints) = (cluster.has_endpoints, Ok(Vec::new()));
            let is_active = cluster.is_active();
            let has_duplicate_name = name_counts[&cluster.name] > 1;
            clusters.push(ListedCluster {
                id,
                name,
                is_active,
                has_duplicate_name,
                has_endpoints,
                endpoints,
            });
        }
        clusters.sort_by(|first, second| (&first.name, &first.id).cmp(&(&second.name, &second.id)));
        let proxy_url = common_proxy_url(&login.server, &invocation);
        Ok(Self { login, choices, clusters, trust, proxy_url, plugin_command, invocation })
    }

    /// Fetches the endpoints of the selected clusters.
    pub fn fetch_endpoints(&mut self) {
        let Self { login, choices, clusters, invocation, .. } = self;
        let wanted = clusters
            .iter_mut()
            .filter(|it| it.has_endpoints && choices.filter.selects(&it.id, &it.name));
        parallel::map_calls(wanted, |cluster| {
            cluster.endpoints = query(login, invocation, ListEndpoints(cluster.id.clone()));
        });
    }

    /// Whether the marker is one of this login's.
    pub fn is_own(&self, marker: &Marker) -> bool {
        marker.server == self.login.server.as_str() && marker.account == self.login.account
    }

    pub fn marker(&self, cluster: &ListedCluster, endpoint: Option<&str>) -> Marker {
        Marker {
            server: self.login.server.to_string(),
            account: self.login.account.clone(),
            cluster_id: cluster.id.clone(),
            cluster_name: cluster.name.clone(),
            endpoint: endpoint.map(str::to_owned),
            generated_name: None,
            adopted: None,
        }
    }

    pub fn context_name(&self, cluster: &ListedCluster) -> String {
        let ListedCluster { id, name, has_duplicate_name, .. } = cluster;
        self.choices.context_name(self.login, id, name, *has_duplicate_name)
    }

    /// Whether a context with this marker is to be named after its listed cluster again. A rename
    /// in Rancher is followed whatever the filter selects, so that no context keeps a name that now
    /// means another cluster. Only a cluster that is excluded under both names is left alone.
    pub fn renames(&self, marker: &Marker, cluster: &ListedCluster) -> bool {
        let filter = &self.choices.filter;
        if marker.cluster_name == cluster.name {
            return self.choices.template.is_some() && filter.selects(&cluster.id, &cluster.name);
        }
        !filter.excludes(&cluster.id, &cluster.name)
            || !filter.excludes(&cluster.id, &marker.cluster_name)
    }

    pub fn selected(&self) -> impl Iterator<Item = &ListedCluster> {
        self.clusters
            .iter()
            .filter(|cluster| self.choices.filter.selects(&cluster.id, &cluster.name))
    }
}
