//! The settings that decide how a connection is made. Logins store them, so their serialised
//! names never change.

use hyper_util::client::proxy::matcher::Matcher;
use kubecred_protocol::Secret;
use serde::{Deserialize, Serialize};

use super::Trust;

/// A caller's proxy and system CA variables. A login stores them, to renew while no caller runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkConfig {
    /// The proxy's URL, which may hold a password.
    pub proxy: Option<Secret>,
    pub no_proxy: Option<String>,
    pub cert_file: Option<String>,
    pub cert_dir: Option<String>,
}

impl NetworkConfig {
    /// Takes the proxy settings of `other`. The CA settings stay, because a later caller must not
    /// change what a login trusts.
    pub fn with_proxy_of(self, other: Option<&Self>) -> Self {
        match other {
            Some(it) => Self { proxy: it.proxy.clone(), no_proxy: it.no_proxy.clone(), ..self },
            None => self,
        }
    }

    /// The address, without its password, of the proxy that a request to `url` goes through.
    pub fn proxy_for(&self, url: &url::Url) -> Option<&str> {
        let proxy = self.proxy.as_ref()?.expose().trim();
        let rules = Matcher::builder().all(proxy).no(self.no_proxy.clone().unwrap_or_default());
        rules.build().intercept(&url.as_str().parse().ok()?)?;
        proxy.rsplit('@').next()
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
