//! The caller's settings that apply when a stored login is used.

use std::sync::Arc;

use kubecred_api::http::{NetworkConfig, Route};
use kubecred_protocol::{Invocation, Secret, variables};

/// Each renewal of a login stores the caller's routes too, so the list needs a limit.
const MAX_STORED_ROUTES: usize = 3;

/// What the latest caller adds to a stored login. It is kept in memory only.
#[derive(Clone, Default)]
pub struct CallerSettings {
    pub network: NetworkConfig,
    /// Finds the `proxy-url`s of a caller whose client did not pass one.
    pub proxy_lookup: Option<Arc<dyn FindProxyUrls>>,
    /// A secret that the caller sends with each call, such as a job's API key or a client secret.
    pub secret: Option<Secret>,
    /// Whether the login's stored routes are used instead of this caller's.
    pub keeps_stored_routes: bool,
}

/// Looks up `proxy-url`s in a kubeconfig. That reads files, so a warm call never does it.
pub trait FindProxyUrls: Send + Sync {
    /// The distinct `proxy-url`s of the clusters at the login's server, the likeliest first. `None`
    /// stands for clusters that have none. Empty if no cluster has one.
    fn proxy_urls(&self) -> Vec<Option<Secret>>;
}

impl CallerSettings {
    /// These settings with the login's stored routes in place of the caller's, for a retry after
    /// the caller's proxy failed.
    pub fn with_stored_routes(&self) -> Self {
        Self { secret: self.secret.clone(), keeps_stored_routes: true, ..Self::default() }
    }

    /// A login's stored settings with this caller's routes. The CA settings stay, because a later
    /// caller must not change what a login trusts.
    pub fn apply_to(&self, stored: NetworkConfig) -> NetworkConfig {
        if self.keeps_stored_routes {
            return stored;
        }
        let own = &self.network.route;
        let urls = self.proxy_lookup.iter().flat_map(|lookup| lookup.proxy_urls());
        let mut routes: Vec<_> =
            urls.map(|url| url.map_or_else(|| own.clone(), Route::through)).collect();
        let kept = stored.routes().take(MAX_STORED_ROUTES).cloned();
        match (routes.is_empty(), &own.proxy) {
            // A caller that names a proxy never falls back to a direct connection.
            (true, Some(_)) => {
                routes.push(own.clone());
                routes.extend(kept.filter(|route| route.proxy.is_some()));
            }
            // Try the stored proxy, which a cron job needs although it lacks the variables. Then
            // connect directly, as a laptop that has left the office must.
            (true, None) => routes.extend(kept.chain([Route::default()])),
            // Keep the stored routes as fallbacks: with `--kubeconfig`, the client may use another
            // file than the one that was searched.
            (false, _) => routes.extend(kept),
        }
        stored.with_routes(routes)
    }
}

/// The proxy and system CA variables of an invocation.
pub fn network_config(invocation: &Invocation) -> NetworkConfig {
    let path =
        |name| Some(invocation.path(invocation.variable(name)?).to_string_lossy().into_owned());
    let route = invocation.first_variable(&variables::PROXY).map(|proxy| Route {
        proxy: Some(proxy.into()),
        no_proxy: invocation.first_variable(&variables::NO_PROXY).map(str::to_owned),
        skips_loopback: invocation.first_variable(&variables::HTTPS_PROXY).is_some(),
    });
    NetworkConfig {
        route: route.unwrap_or_default(),
        fallbacks: Vec::new(),
        cert_file: path(variables::CERT_FILE),
        cert_dir: path(variables::CERT_DIR),
    }
}
