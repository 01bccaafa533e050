//! Waiting until a cluster's authorized endpoints accept a new token. Rancher copies a token to
//! them some time after creating it, and does not say when it has.

use std::sync::OnceLock;
use std::time::Duration;

use kubecred_api::http::{ConnectionConfig, HttpPool, NetworkConfig, Trust};
use kubecred_api::kubernetes::{ClusterEndpoint, KubeClient};
use kubecred_api::rancher::{Absence, Cluster, Endpoint, RancherClient};
use kubecred_protocol::{Credential, Result, Timestamp, TokenToRevoke};
use tokio::sync::OnceCell;
use url::Url;

use super::recent::{Recent, login_token_key};
use crate::TaskContext;

/// Endpoints rarely change, and finding those of nodes makes Rancher generate a kubeconfig.
const CACHE_TTL: Duration = Duration::from_hours(4);
/// How long the list of clusters is reused. Enabling an endpoint takes about as long.
const LIST_TTL: Duration = Duration::from_mins(5);
/// Callers wait for the list, so clusters are looked up one by one if it takes longer.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// A slower endpoint is assumed to be unreachable from this machine, and so not in use.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// What a lease needs to know about its cluster.
#[derive(Clone, Default)]
pub struct ClusterFacts {
    /// `None` if the cluster was not looked up.
    pub name: Option<String>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Default)]
pub struct EndpointCache {
    /// The clusters that have endpoints, by `server/cluster id`.
    found: Recent<OnceLock<ClusterFacts>>,
    lookups: Recent<Lookups>,
}

/// One login's recent lookups. The list of clusters can be megabytes long, so it is fetched only
/// for a login that uses several clusters.
#[derive(Default)]
struct Lookups {
    first_cluster: OnceLock<String>,
    /// `None` if the list failed or was too slow.
    list: OnceCell<Option<Vec<Cluster>>>,
}

impl EndpointCache {
    pub async fn get(
        &self,
        client: &RancherClient,
        cluster: &str,
        context: &TaskContext,
    ) -> Result<Result<ClusterFacts, Absence>> {
        let key = format!("{}/{cluster}", client.server);
        if let Some(cached) = self.found.find(&key, CACHE_TTL)
            && let Some(facts) = cached.get()
        {
            return Ok(Ok(facts.clone()));
        }
        let lookups = self.lookups.get(&login_token_key(context)?, LIST_TTL);
        let discard = |id: &str| context.discard(TokenToRevoke::new(id, None));
        let facts = match lookups.cluster(client, cluster).await? {
            Ok(cluster) => ClusterFacts {
                endpoints: client.endpoints_of(&cluster, discard).await?,
                name: Some(cluster.name),
            },
            Err(absence) => return Ok(Err(absence)),
        };
        if !facts.endpoints.is_empty() {
            self.found.get(&key, CACHE_TTL).get_or_init(|| facts.clone());
        }
        Ok(Ok(facts))
    }
}

impl Lookups {
    /// A cluster that is not in the list may be new, so it is looked up by its id.
    async fn cluster(&self, client: &RancherClient, id: &str) -> Result<Result<Cluster, Absence>> {
        let fetch_list =
            || async { tokio::time::timeout(LIST_TIMEOUT, client.clusters()).await.ok()?.ok() };
        if self.first_cluster.get_or_init(|| id.into()) != id
            && let Some(clusters) = self.list.get_or_init(fetch_list).await
            && let Some(cluster) = clusters.iter().find(|cluster| cluster.id == id)
        {
            return Ok(Ok(cluster.clone()));
        }
        client.cluster(id).await
    }
}

/// Returns when the endpoint accepts the credential or cannot be reached, or at `deadline`.
pub async fn wait_until_accepted(
    http: &HttpPool,
    network: &NetworkConfig,
    endpoint: &Endpoint,
    credential: &Credential,
    deadline: Timestamp,
) {
    let trust = endpoint
        .ca_certificate
        .as_deref()
        .map_or(Ok(Trust::System), |pem| Trust::from_pem(pem, ""));
    let (Ok(trust), Ok(server)) = (trust, Url::parse(&endpoint.server)) else { return };
    let connection = ConnectionConfig::new(trust, network.clone());
    let cluster = ClusterEndpoint { server, connection, headers: Vec::new() };
    let client = KubeClient::new(http, cluster, credential.clone());
    while let Ok(Ok(false)) = tokio::time::timeout(REQUEST_TIMEOUT, client.check_credential()).await
    {
        if Timestamp::now() >= deadline {
            return tracing::warn!("{} does not accept the new token yet", endpoint.server);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
