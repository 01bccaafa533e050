//! Waiting until a cluster's authorized endpoints accept a new token. Rancher copies a token to
//! them some time after creating it, and does not say when it has.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kubecred_api::http::{ConnectionConfig, HttpPool, NetworkConfig, Trust};
use kubecred_api::kubernetes::{ClusterEndpoint, KubeClient};
use kubecred_api::rancher::{Endpoint, RancherClient};
use kubecred_protocol::{Credential, Result, Timestamp};
use url::Url;

/// Endpoints rarely change, and finding those of nodes makes Rancher generate a kubeconfig.
const CACHE_TTL: Duration = Duration::from_hours(4);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// A slower endpoint is assumed to be unreachable from this machine, and so not in use.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Each cluster's endpoints and the time when they were fetched, by `server/cluster id`.
#[derive(Default)]
pub struct EndpointCache(Mutex<HashMap<String, (Timestamp, Vec<Endpoint>)>>);

impl EndpointCache {
    pub async fn get(&self, client: &RancherClient, cluster: &str) -> Result<Vec<Endpoint>> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (key, now) = (format!("{}/{cluster}", client.server), Timestamp::now());
        if let Some((_, cached)) =
            lock().get(&key).filter(|(fetched_at, _)| now < *fetched_at + CACHE_TTL)
        {
            return Ok(cached.clone());
        }
        let endpoints = client.endpoints(cluster).await?;
        if !endpoints.is_empty() {
            lock().insert(key, (now, endpoints.clone()));
        }
        Ok(endpoints)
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
