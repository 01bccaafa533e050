//! A login's clusters and their endpoints, fetched from Rancher before the kubeconfig is locked.

use std::collections::HashMap;
use std::path::Path;

use kubecred_api::http::Trust;
use kubecred_api::rancher::Endpoint;
use kubecred_protocol::{Result, printable};
use kubecred_sources::rancher::{ClusterList, ListClusters, ListEndpoints};

use super::filter::ClusterFilter;
use super::proxy::{common_proxy_url, invocation_with, query};
use crate::client::RancherLogin;
use crate::commands::kubeconfig::entries::plugin_command;

pub struct Listing<'a> {
    pub login: &'a RancherLogin,
    pub filter: &'a ClusterFilter,
    /// Every cluster, including those that the filter excludes, sorted by name.
    pub clusters: Vec<ListedCluster>,
    /// How the login verifies Rancher's certificate.
    pub trust: Trust,
    /// The `proxy-url` for new cluster entries.
    pub proxy_url: Option<String>,
    pub plugin_command: String,
}

pub struct ListedCluster {
    pub id: String,
    pub name: String,
    pub is_active: bool,
    pub has_duplicate_name: bool,
    pub endpoints: Result<Vec<Endpoint>>,
}

impl<'a> Listing<'a> {
    pub fn fetch(
        login: &'a RancherLogin,
        filter: &'a ClusterFilter,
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
            let needs_endpoints = cluster.has_endpoints && filter.selects(&id, &name);
            let endpoints = if needs_endpoints {
                query(login, &invocation, ListEndpoints(id.clone()))
            } else {
                Ok(vec![])
            };
            let is_active = cluster.state == "active";
            let has_duplicate_name = name_counts[&cluster.name] > 1;
            clusters.push(ListedCluster { id, name, is_active, has_duplicate_name, endpoints });
        }
        clusters.sort_by(|first, second| (&first.name, &first.id).cmp(&(&second.name, &second.id)));
        let proxy_url = common_proxy_url(&login.server, &invocation);
        Ok(Self { login, filter, clusters, trust, proxy_url, plugin_command })
    }

    pub fn selected(&self) -> impl Iterator<Item = &ListedCluster> {
        self.clusters.iter().filter(|cluster| self.filter.selects(&cluster.id, &cluster.name))
    }
}
