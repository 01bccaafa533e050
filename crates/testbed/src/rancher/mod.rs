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
mod cluster_api;
mod clusters;
pub mod conformance;
mod controls;
mod ext_tokens;
mod faults;
mod http;
mod kubeconfig;
mod login;
mod routes;
mod saml;
pub mod settings;
mod state;
mod tokens;
mod users;
mod v3_tokens;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

pub use clusters::{Ace, Cluster};
pub use faults::{Fault, FaultRule};
pub use routes::LoggedRequest;
use state::{Shared, State};
pub use tokens::{ApiKey, TokenInfo};
pub use users::{Provider, User};

use crate::{Pki, TlsServer};

/// The minor releases whose behaviour differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// No ext tokens or idle timeout. The cluster proxy answers a bad token with 401, not 403.
    V2_8,
    /// ext tokens, which cannot be scoped and which `/v3/tokens` refuses.
    V2_12,
    /// `/v1-public`, short login replies, and scoped ext tokens.
    V2_13,
    /// Like 2.13, and the first that can run without `/v3-public`.
    V2_14,
    /// `/v3/tokens` accepts ext tokens.
    V2_15,
}

impl Generation {
    pub const ALL: [Self; 5] = [Self::V2_8, Self::V2_12, Self::V2_13, Self::V2_14, Self::V2_15];

    /// What `/rancherversion` reports.
    pub fn version(self) -> &'static str {
        match self {
            Self::V2_8 => "v2.8.6",
            Self::V2_12 => "v2.12.3",
            Self::V2_13 => "v2.13.1",
            Self::V2_14 => "v2.14.4",
            Self::V2_15 => "v2.15.0",
        }
    }
}

/// Departures from a generation's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Switch {
    /// `/v3-public` answers 404.
    NoV3Public,
    /// `/v3/tokens` answers 404.
    NoV3Tokens,
    /// The ext token API answers 404.
    NoExtTokens,
    /// The local provider is not listed, and its login answers 404.
    HideLocalProvider,
    /// Tokens made from now on are checked against a hash. Clients see no difference.
    TokenHashing,
}

/// A running double. It starts with the local provider, default settings, and no user or cluster.
pub struct Rancher {
    server: TlsServer,
    azure: TlsServer,
    /// The authorized cluster endpoints, by cluster id.
    endpoints: Mutex<HashMap<String, TlsServer>>,
    state: Shared,
    pki: Pki,
}

impl Rancher {
    pub fn start(generation: Generation) -> Self {
        let pki = Pki::generate();
        let state = Shared::new(State::new(generation));
        let azure = TlsServer::start(&pki, |url| {
            url.clone_into(&mut state.lock().azure.url);
            azure::router(state.clone())
        });
        let server = TlsServer::start(&pki, |url| {
            url.clone_into(&mut state.lock().url);
            routes::router(state.clone())
        });
        let rancher = Self { server, azure, endpoints: Mutex::default(), state, pki };
        rancher.set_setting(settings::SERVER_URL, rancher.url());
        rancher.set_setting(settings::CACERTS, rancher.pki.ca_pem());
        rancher
    }

    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// `127.0.0.1:PORT`, as in a kubeconfig's `--server`.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.server.port())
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
        let on_loopback = matches!(parsed.host_str(), Some("127.0.0.1" | "localhost"));
        assert!(on_loopback, "{url} is not part of the test bed");
        let response = self.pki.client().get(parsed).send().expect("open the page");
        (response.status().as_u16(), response.text().expect("read the page"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
