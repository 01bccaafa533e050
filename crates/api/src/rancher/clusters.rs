//! A server's clusters and their authorized endpoints.

use std::path::Path;

use kubecred_kubeconfig::Kubeconfig;
use kubecred_protocol::{Error, Result, Secret};
use serde::{Deserialize, Serialize};

use super::bearer::{Bearer, TokenApi};
use super::client::RancherClient;
use crate::http::{Method, Page, Pages, StatusCode};

const CLUSTERS: &str = "/v3/clusters";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    pub id: String,
    /// Its display name, or its id if it has none.
    pub name: String,
    /// Rancher's own word, to show to the user. The set of states is open.
    pub state: String,
    pub has_endpoints: bool,
    /// Set if `has_endpoints` is, in the process that asked Rancher.
    #[serde(skip)]
    endpoint: Option<EndpointSettings>,
}

/// Why Rancher does not show a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Missing,
    /// This user may not see it, or may not know whether it exists.
    Forbidden,
}

/// An authorized cluster endpoint: an address of the cluster that bypasses Rancher's proxy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    /// What Rancher adds to the cluster's name for this context: `fqdn`, or a node's name.
    pub suffix: String,
    pub server: String,
    /// PEM. `None` means that the system's CAs are trusted.
    pub ca_certificate: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterResource {
    id: String,
    name: Option<String>,
    state: Option<String>,
    local_cluster_auth_endpoint: Option<EndpointSettings>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EndpointSettings {
    enabled: Option<bool>,
    fqdn: Option<String>,
    ca_certs: Option<String>,
}

impl Cluster {
    pub fn is_active(&self) -> bool {
        self.state == "active"
    }
}

impl From<ClusterResource> for Cluster {
    fn from(resource: ClusterResource) -> Self {
        let endpoint =
            resource.local_cluster_auth_endpoint.filter(|endpoint| endpoint.enabled == Some(true));
        let name = resource.name.filter(|name| !name.is_empty());
        Self {
            name: name.unwrap_or_else(|| resource.id.clone()),
            id: resource.id,
            state: resource.state.unwrap_or_default(),
            has_endpoints: endpoint.is_some(),
            endpoint,
        }
    }
}

impl RancherClient {
    pub async fn clusters(&self) -> Result<Vec<Cluster>> {
        let mut clusters = Vec::new();
        let mut pages = Pages::new(self.server.url(CLUSTERS, &[]));
        while let Some(url) = pages.next_url() {
            let page: Page<ClusterResource> = self.send(Method::GET, url, None).await?.json()?;
            clusters.extend(pages.advance(page)?.into_iter().map(Cluster::from));
        }
        Ok(clusters)
    }

    /// Succeeds if Rancher accepts the bearer on this cluster's path. That is the only path on
    /// which it accepts a token that is scoped to the cluster.
    pub async fn check_cluster_access(&self, id: &str) -> Result<()> {
        self.find::<ClusterResource>(CLUSTERS, id).await.map(drop)
    }

    pub async fn cluster(&self, id: &str) -> Result<Result<Cluster, Absence>> {
        let response = self.get(CLUSTERS, &[id]).await?;
        if response.is_api_error(StatusCode::NOT_FOUND) {
            Ok(Err(Absence::Missing))
        } else if response.is_api_error(StatusCode::FORBIDDEN) {
            Ok(Err(Absence::Forbidden))
        } else {
            Ok(Ok(response.json::<ClusterResource>()?.into()))
        }
    }

    /// Empty if the cluster has no authorized endpoint, or this user cannot see the cluster.
    pub async fn endpoints(&self, id: &str, discard: impl Fn(&str)) -> Result<Vec<Endpoint>> {
        match self.find::<ClusterResource>(CLUSTERS, id).await? {
            Some(cluster) => self.endpoints_of(&cluster.into(), discard).await,
            None => Ok(Vec::new()),
        }
    }

    /// This sends requests only for an endpoint that has no FQDN. Those can create a token, whose
    /// id `discard` gets.
    pub async fn endpoints_of(
        &self,
        cluster: &Cluster,
        discard: impl Fn(&str),
    ) -> Result<Vec<Endpoint>> {
        let Some(endpoint) = &cluster.endpoint else { return Ok(Vec::new()) };
        match endpoint.fqdn.as_deref().filter(|fqdn| !fqdn.is_empty()) {
            Some(fqdn) => Ok(vec![Endpoint {
                suffix: "fqdn".into(),
                server: format!("https://{fqdn}"),
                ca_certificate: endpoint.ca_certs.clone().filter(|pem| !pem.trim().is_empty()),
            }]),
            None => self.node_endpoints(cluster, discard).await,
        }
    }

    /// Rancher gives the nodes' addresses and CA only in a generated kubeconfig.
    async fn node_endpoints(
        &self,
        cluster: &Cluster,
        discard: impl Fn(&str),
    ) -> Result<Vec<Endpoint>> {
        #[derive(Deserialize)]
        struct Generated {
            config: Secret,
        }
        // The kubeconfig may come with a month-long v3 token, which must then be deleted. So first
        // check that the v3 API accepts an ext bearer, by asking for a token that does not exist.
        if self.bearer_api() == TokenApi::Ext && self.embeds_tokens().await? {
            self.read_token("none")
                .await
                .map_err(|error| error.context("cannot find the cluster's nodes"))?;
        }
        let mut url = self.server.url(CLUSTERS, &[&cluster.id]);
        url.set_query(Some("action=generateKubeconfig"));
        let generated: Generated = self.send(Method::POST, url, None).await?.json()?;
        let config =
            Kubeconfig::parse(generated.config.expose(), Path::new("Rancher's kubeconfig"))
                .map_err(|error| Error::permanent(error.to_string()))?;
        for token in config.users.values().filter_map(|user| user.token.as_ref()) {
            discard(Bearer::parse(token.expose())?.id());
        }
        let direct =
            config.clusters.values().filter(|entry| !entry.server.contains("/k8s/clusters/"));
        let prefix = format!("{}-", cluster.name);
        Ok(direct
            .map(|entry| Endpoint {
                suffix: entry.name.strip_prefix(&prefix).unwrap_or(&entry.name).to_owned(),
                server: entry.server.clone(),
                ca_certificate: (entry.certificate_authority.as_ref())
                    .and_then(|source| String::from_utf8(source.load().ok()?).ok()),
            })
            .collect())
    }
}
