//! How kubecred reaches a server, so that the browser can reach it in the same way.

use std::sync::mpsc;

use kubecred_api::http::{ConnectionConfig, HttpClient, Method};
use kubecred_protocol::Result;
use url::Url;

/// A connection that met its trust settings, described so that a browser can make one like it.
pub struct ServerConnection {
    /// The chain that the server presented, as DER, starting with its own certificate.
    pub certificates: Vec<Vec<u8>>,
    pub proxy: Option<ProxyInUse>,
}

pub struct ProxyInUse {
    /// The proxy's URL, without its user and password.
    pub address: String,
    pub no_proxy: Option<String>,
}

impl ServerConnection {
    /// Gets `url` over a new connection, and describes that connection.
    pub async fn inspect(config: &ConnectionConfig, url: Url) -> Result<Self> {
        let (observer, chains) = mpsc::channel();
        let client = HttpClient::new(config, Some(observer))?;
        let response = client.send(client.request(Method::GET, url, None)).await?;
        let no_proxy = client.working_route().no_proxy.clone();
        Ok(Self {
            // Any earlier handshake was with an HTTPS proxy, or on a route that failed.
            certificates: chains.try_iter().last().unwrap_or_default(),
            proxy: response.proxy.map(|address| ProxyInUse { address, no_proxy }),
        })
    }
}
