//! The caller's settings that apply when a stored login is used.

use kubecred_api::http::NetworkConfig;
use kubecred_protocol::{Invocation, Secret, variables};

/// What the latest caller adds to a stored login. It is kept in memory only.
#[derive(Clone, Default)]
pub struct CallerSettings {
    pub network: NetworkConfig,
    /// A secret that the caller sends with each call, such as a job's API key or a client secret.
    pub secret: Option<Secret>,
}

/// The proxy and system CA variables of an invocation.
pub fn network_config(invocation: &Invocation) -> NetworkConfig {
    let path =
        |name| Some(invocation.path(invocation.variable(name)?).to_string_lossy().into_owned());
    NetworkConfig {
        proxy: invocation.first_variable(&variables::HTTPS_PROXY).map(Secret::from),
        no_proxy: invocation.first_variable(&variables::NO_PROXY).map(str::to_owned),
        cert_file: path(variables::CERT_FILE),
        cert_dir: path(variables::CERT_DIR),
    }
}
