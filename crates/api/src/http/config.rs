//! The settings that decide how a connection is made. Logins store them, so their serialised
//! names never change.

use kubecred_protocol::Secret;
use serde::{Deserialize, Serialize};

use super::{Route, Trust};

/// A caller's proxy and system CA variables. A login stores them, to renew while no caller runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkConfig {
    #[serde(flatten)]
    pub route: Route,
    /// The routes to try, in order, if `route` cannot connect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<Route>,
    pub cert_file: Option<String>,
    pub cert_dir: Option<String>,
}

impl NetworkConfig {
    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        std::iter::once(&self.route).chain(&self.fallbacks)
    }

    /// Replaces the routes, and drops any that repeat. The CA settings stay.
    pub fn with_routes(self, routes: impl IntoIterator<Item = Route>) -> Self {
        let mut routes = routes.into_iter();
        let route = routes.next().unwrap_or_default();
        let mut fallbacks = Vec::new();
        for next in routes {
            if next != route && !fallbacks.contains(&next) {
                fallbacks.push(next);
            }
        }
        Self { route, fallbacks, ..self }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionConfig {
    pub trust: Trust,
    pub network: NetworkConfig,
    /// The name to expect in the server's certificate, if not the URL's host.
    pub server_name: Option<String>,
    /// A client certificate and its key, as PEM.
    #[serde(rename = "identity")]
    pub client_certificate: Option<(String, Secret)>,
}

impl ConnectionConfig {
    pub fn new(trust: Trust, network: NetworkConfig) -> Self {
        Self { trust, network, server_name: None, client_certificate: None }
    }
}
