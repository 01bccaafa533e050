//! Where a cluster's API server is, and how to connect to it.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::http::ConnectionConfig;

/// Logins store an endpoint, so its serialised names never change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterEndpoint {
    pub server: Url,
    #[serde(rename = "route")]
    pub connection: ConnectionConfig,
    /// The `Impersonate-*` headers of a kubeconfig's user, which go with every request.
    pub headers: Vec<(String, String)>,
}

impl ClusterEndpoint {
    /// The server's URL without a trailing slash.
    pub fn address(&self) -> &str {
        self.server.as_str().trim_end_matches('/')
    }

    /// A copy without the `Impersonate-*` headers.
    pub fn without_impersonation(&self) -> Self {
        Self { headers: Vec::new(), ..self.clone() }
    }

    /// The URL of `path` followed by `names`. A `/` in a name is escaped.
    pub fn url(&self, path: &str, names: &[&str]) -> Url {
        let mut url = self.server.clone();
        let segments = path.split('/').filter(|part| !part.is_empty()).chain(names.iter().copied());
        url.path_segments_mut().expect("https URLs have paths").pop_if_empty().extend(segments);
        url
    }

    pub fn namespaced_url(&self, namespace: &str, names: &[&str]) -> Url {
        self.url("api/v1/namespaces", &[&[namespace], names].concat())
    }
}
