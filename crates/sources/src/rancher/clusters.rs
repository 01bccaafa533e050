//! A server's clusters and their authorized endpoints.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use kubecred_kubeconfig::Kubeconfig;
use kubecred_protocol::{Moment, Problem, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::Bearer;
use super::api::Api;
use super::retire::insist;
use super::tokens::PAGE_LIMIT;
use crate::http::{Method, Network, Route, Trust};
use crate::{ClusterApi, kubeconfig_problem};

const CLUSTERS: &str = "/v3/clusters";
/// Endpoints change rarely, and finding those of nodes takes a generated kubeconfig.
const ENDPOINT_MEMORY: Duration = Duration::from_hours(4);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    pub id: String,
    /// Its display name, or its id if it has none.
    pub name: String,
    pub state: String,
    pub has_endpoints: bool,
}

/// An authorized cluster endpoint: a way to the cluster that does not pass through Rancher.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    /// What Rancher adds to the cluster's name for this context: `fqdn`, or a node's name.
    pub suffix: String,
    pub server: String,
    /// PEM. `None` means the system's roots.
    pub authority: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireCluster {
    id: String,
    name: Option<String>,
    state: Option<String>,
    local_cluster_auth_endpoint: Option<WireEndpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEndpoint {
    enabled: Option<bool>,
    fqdn: Option<String>,
    ca_certs: Option<String>,
}

impl WireCluster {
    fn endpoint(&self) -> Option<&WireEndpoint> {
        self.local_cluster_auth_endpoint.as_ref().filter(|it| it.enabled == Some(true))
    }

    fn name(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.id)
    }
}

impl Endpoint {
    pub(super) fn api(&self, network: &Network) -> Option<ClusterApi> {
        let trust =
            self.authority.as_deref().map_or(Ok(Trust::System), |it| Trust::from_pem(it, ""));
        let route = Route::new(trust.ok()?, network.clone());
        Some(ClusterApi { server: Url::parse(&self.server).ok()?, route, headers: Vec::new() })
    }
}

type Remembered = HashMap<Url, (Moment, Vec<Endpoint>)>;
static ENDPOINTS: LazyLock<Mutex<Remembered>> = LazyLock::new(Mutex::default);

impl Api {
    pub async fn clusters(&self) -> Result<Vec<Cluster>, Problem> {
        #[derive(Deserialize)]
        struct Page {
            data: Vec<WireCluster>,
            #[serde(default)]
            pagination: Value,
        }
        let (mut clusters, mut url) = (Vec::new(), self.server.url(CLUSTERS, &[]));
        for _ in 0..PAGE_LIMIT {
            let page: Page = self.send(Method::GET, url.clone(), None).await?.json()?;
            clusters.extend(page.data.iter().map(|cluster| Cluster {
                id: cluster.id.clone(),
                name: cluster.name().to_owned(),
                state: cluster.state.clone().unwrap_or_default(),
                has_endpoints: cluster.endpoint().is_some(),
            }));
            let Some(next) = page.pagination["next"].as_str().filter(|next| !next.is_empty())
            else {
                return Ok(clusters);
            };
            // Only the query is taken: the link's host may not be the one that the login is for.
            url.set_query(next.split_once('?').map(|(_, query)| query));
        }
        Err(Problem::lasting(format!(
            "{} lists more than {PAGE_LIMIT} pages of clusters",
            self.server
        )))
    }

    /// Succeeds if the bearer authenticates on this cluster's path, as a key scoped to it does.
    pub async fn reach_cluster(&self, id: &str) -> Result<(), Problem> {
        self.find::<WireCluster>(CLUSTERS, id).await.map(drop)
    }

    pub async fn recent_endpoints(&self, id: &str) -> Result<Vec<Endpoint>, Problem> {
        let lock = || ENDPOINTS.lock().unwrap_or_else(PoisonError::into_inner);
        let (key, now) = (self.server.url(CLUSTERS, &[id]), Moment::now());
        if let Some((_, known)) = lock().get(&key).filter(|(at, _)| now < *at + ENDPOINT_MEMORY) {
            return Ok(known.clone());
        }
        let endpoints = self.endpoints(id).await?;
        if !endpoints.is_empty() {
            lock().insert(key, (now, endpoints.clone()));
        }
        Ok(endpoints)
    }

    pub async fn endpoints(&self, id: &str) -> Result<Vec<Endpoint>, Problem> {
        let Some(cluster) = self.find::<WireCluster>(CLUSTERS, id).await? else {
            return Ok(Vec::new());
        };
        let Some(endpoint) = cluster.endpoint() else { return Ok(Vec::new()) };
        match endpoint.fqdn.as_deref().filter(|fqdn| !fqdn.is_empty()) {
            Some(fqdn) => Ok(vec![Endpoint {
                suffix: "fqdn".into(),
                server: format!("https://{fqdn}"),
                authority: endpoint.ca_certs.clone().filter(|pem| !pem.trim().is_empty()),
            }]),
            None => self.node_endpoints(&cluster).await,
        }
    }

    /// Only a generated kubeconfig tells the nodes' addresses and CA.
    async fn node_endpoints(&self, cluster: &WireCluster) -> Result<Vec<Endpoint>, Problem> {
        #[derive(Deserialize)]
        struct Generated {
            config: Secret,
        }
        // Unless told not to, Rancher puts a new month-long token in it, which we must be able to
        // delete. Asking v3 for a token that does not exist shows whether it takes this ext key.
        if self.holds_ext() && self.embeds_tokens().await? {
            self.read_token("none")
                .await
                .map_err(|it| it.context("cannot find the cluster's nodes"))?;
        }
        let mut url = self.server.url(CLUSTERS, &[&cluster.id]);
        url.set_query(Some("action=generateKubeconfig"));
        let generated: Generated = self.send(Method::POST, url, None).await?.json()?;
        let config =
            Kubeconfig::parse(generated.config.expose(), Path::new("Rancher's kubeconfig"))
                .map_err(|error| kubeconfig_problem(&error))?;
        for token in config.users.values().filter_map(|user| user.token.as_ref()) {
            let token = Bearer::parse(token.expose())?;
            // Failing here would only make the next try generate another.
            if let Err(problem) = insist(|| self.delete_token(token.id())).await {
                tracing::warn!("{problem}; it came with a generated kubeconfig, and is not used");
            }
        }
        let direct = config.clusters.values().filter(|it| !it.server.contains("/k8s/clusters/"));
        let prefix = format!("{}-", cluster.name());
        Ok(direct
            .map(|entry| Endpoint {
                suffix: entry.name.strip_prefix(&prefix).unwrap_or(&entry.name).to_owned(),
                server: entry.server.clone(),
                authority: (entry.certificate_authority.as_ref())
                    .and_then(|source| String::from_utf8(source.load().ok()?).ok()),
            })
            .collect())
    }
}
