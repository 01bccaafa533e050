//! A stand-in for a Rancher server's login, token and cluster APIs, awkward parts included.
//!
//! ```
//! use kubecred_testbed::rancher::{ApiKey, Cluster, Generation, Rancher, settings};
//!
//! let rancher = Rancher::start(Generation::V2_12);
//! let ann = rancher.add_user("ann");
//! rancher.add_cluster(Cluster::new("c-m-abc123", "prod"));
//! rancher.set_setting(settings::MAX_TTL, 1);
//! let key = rancher.create_key(&ann, &ApiKey::default());
//! assert!(rancher.token(&key.bearer).unwrap().live);
//! ```

mod azure;
mod azure_state;
mod backend;
mod cluster;
mod cluster_api;
mod clusters;
pub mod conformance;
mod controls;
pub mod crds;
mod dashboard;
mod dashboard_controls;
mod dashboard_state;
mod ext_tokens;
mod faults;
mod generation;
mod http;
mod kubeconfig;
mod local_api;
mod local_cluster;
mod login;
mod object_store;
mod object_sync;
mod objects;
mod oidc_provider;
mod principals;
mod routes;
mod saml;
mod schemas;
pub mod settings;
mod state;
mod token_store;
mod tokens;
mod traffic;
mod users;
mod v3_tokens;
mod webhook;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

pub use cluster::{Ace, Cluster};
pub use dashboard_state::{AtLoginPage, OidcClient};
pub use faults::{Fault, FaultRule};
pub use generation::{Generation, Switch};
pub use state::LoggedRequest;
use state::{Shared, State};
pub use tokens::{ApiKey, TokenInfo};
pub use users::{Provider, User};

use crate::{Pki, TlsServer};

/// A running double. It starts with the local provider, default settings, and no user or cluster.
pub struct Rancher {
    server: TlsServer,
    azure: TlsServer,
    /// The authorized cluster endpoints, by cluster id.
    endpoints: Mutex<HashMap<String, TlsServer>>,
    state: Shared,
    pki: Pki,
    host_name: String,
}

impl Rancher {
    pub fn start(generation: Generation) -> Self {
        Self::start_with_pki(generation, Pki::generate())
    }

    /// Serves the caller's certificate, and publishes its CA at `/cacerts`.
    pub fn start_with_pki(generation: Generation, pki: Pki) -> Self {
        Self::launch(generation, pki, "127.0.0.1")
    }

    /// Goes by a name such as `rancher.test` in its URL, certificate and kubeconfigs. A program
    /// reaches it only through a proxy that maps the name to [`address`](Self::address).
    pub fn start_named(generation: Generation, host_name: &str) -> Self {
        Self::launch(generation, Pki::generate_for(host_name), host_name)
    }

    fn launch(generation: Generation, pki: Pki, host_name: &str) -> Self {
        let state = Shared::new(State::new(generation));
        let azure = TlsServer::start(&pki, |url| {
            url.clone_into(&mut state.lock().azure.url);
            azure::router(state.clone())
        });
        let server = TlsServer::start(&pki, |_| routes::router(state.clone()));
        let host_name = host_name.to_owned();
        let rancher = Self { server, azure, endpoints: Mutex::default(), state, pki, host_name };
        rancher.state().url = rancher.url();
        rancher.set_setting(settings::SERVER_URL, rancher.url());
        rancher.set_setting_from_env(settings::SERVER_VERSION, generation.version());
        rancher.set_setting(settings::CACERTS, rancher.pki.ca_pem());
        rancher
    }

    /// `https://127.0.0.1:PORT`, or the same with its name.
    pub fn url(&self) -> String {
        format!("https://{}", self.host())
    }

    /// `127.0.0.1:PORT`, as in a kubeconfig's `--server`.
    pub fn host(&self) -> String {
        format!("{}:{}", self.host_name, self.server.port())
    }

    /// Where it listens, whatever its name.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The Azure AD stand-in, whose certificate comes from the same CA.
    pub fn azure_url(&self) -> String {
        self.azure.url()
    }

    pub fn pki(&self) -> &Pki {
        &self.pki
    }

    /// The CA's path, as text for an argument list.
    pub fn ca_file(&self) -> String {
        self.pki.ca_file().display().to_string()
    }

    /// Closes open connections and refuses new ones. Authorized cluster endpoints stay up.
    pub fn stop(&self) {
        self.server.stop();
    }

    /// Listens again on the same port, with all state kept.
    pub fn resume(&self) {
        self.server.resume();
    }

    /// Acts as the person who finishes a browser login: opens `url`, follows redirects, and
    /// returns the last status and page.
    pub fn browse(&self, url: &str) -> (u16, String) {
        let parsed = url::Url::parse(url).expect("a URL");
        let on_loopback = parsed
            .host_str()
            .is_some_and(|host| ["127.0.0.1", "localhost", &self.host_name].contains(&host));
        assert!(on_loopback, "{url} is not part of the test bed");
        let response = self.pki.client().get(parsed).send().expect("open the page");
        (response.status().as_u16(), response.text().expect("read the page"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
