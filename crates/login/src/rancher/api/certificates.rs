//! The certificates that a server presents and publishes.

use kubecred_api::rancher::RancherClient;
use kubecred_protocol::Result;

use crate::window::ServerConnection;

/// Makes a new connection to the server, and returns its certificates and proxy.
pub async fn inspect_connection(client: &RancherClient) -> Result<ServerConnection> {
    ServerConnection::inspect(&client.connection, client.server.url("/rancherversion", &[])).await
}

/// The text of `/cacerts`: the CA certificates that the server claims to use, as PEM.
pub async fn ca_certificates(client: &RancherClient) -> Result<String> {
    let response = client.get("/cacerts", &[]).await?;
    let pem = response.status.is_success().then(|| response.text().into_owned());
    pem.ok_or_else(|| response.to_error())
}
