//! HTTPS on a caller's behalf: its trust, its proxy, no redirects, bounded replies.

mod diagnosis;
mod response;
mod tls;
mod trust;

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use kubecred_protocol::{Call, Key, Moment, Problem, Secret, variables};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde::{Deserialize, Serialize};

pub use reqwest::{Method, RequestBuilder, StatusCode};
pub use response::Response;
pub use trust::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const TIMEOUT: Duration = Duration::from_secs(20);
/// A connection unused for longer may have been dropped by a gateway, or by a suspend.
const REUSE: Duration = Duration::from_secs(50);

/// The caller's way to the network. Stored with a login that must renew with no caller there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// May hold the proxy's password.
    pub proxy: Option<Secret>,
    pub no_proxy: Option<String>,
    pub cert_file: Option<String>,
    pub cert_dir: Option<String>,
}

impl Network {
    pub fn of(call: &Call) -> Self {
        let path =
            |name| call.variable(name).map(|it| call.path(it).to_string_lossy().into_owned());
        Self {
            proxy: call.first_variable(&variables::HTTPS_PROXY).map(Secret::from),
            no_proxy: call.first_variable(&variables::NO_PROXY).map(str::to_owned),
            cert_file: path(variables::CERT_FILE),
            cert_dir: path(variables::CERT_DIR),
        }
    }

    /// This network with a later caller's proxy. The roots stay those that the login trusted.
    pub fn with_proxy_of(self, caller: Option<&Self>) -> Self {
        match caller {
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

/// All that decides how a connection is made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub trust: Trust,
    pub network: Network,
    /// The name to expect in the certificate, if not the host's.
    pub server_name: Option<String>,
    /// A client certificate and its key, as PEM.
    pub identity: Option<(String, Secret)>,
}

/// A client for one [`Route`]. Cheap to clone.
#[derive(Clone)]
pub struct Http {
    client: reqwest::Client,
    network: Network,
}

static CLIENTS: LazyLock<Mutex<HashMap<Key, (Http, Moment)>>> = LazyLock::new(Mutex::default);

impl Route {
    pub fn new(trust: Trust, network: Network) -> Self {
        Self { trust, network, server_name: None, identity: None }
    }

    /// A client that shares connections with recent ones of the same route.
    pub fn open(&self) -> Result<Http, Problem> {
        let key = Key::of("route").and(crate::Work::hold(self).expose()).finish();
        let now = Moment::now();
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|_, (_, used)| now < *used + REUSE);
        let http = clients.remove(&key).map_or_else(|| self.build(), |(http, _)| Ok(http))?;
        clients.insert(key, (http.clone(), now));
        Ok(http)
    }

    fn build(&self) -> Result<Http, Problem> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("kubecred/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::configuration(self)?)
            .https_only(true)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT)
            // The pool's own timer would wake an idle daemon for ever.
            .pool_idle_timeout(None)
            .no_proxy();
        if let Some(address) = &self.network.proxy {
            let proxy = reqwest::Proxy::all(address.expose().trim()).map_err(|_| {
                Problem::lasting("the proxy variable does not hold a URL")
                    .hint("set HTTPS_PROXY to something like http://proxy.example.com:3128")
            })?;
            let exceptions =
                self.network.no_proxy.as_deref().and_then(reqwest::NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let client = builder.build().map_err(|error| diagnosis::setup(&error))?;
        Ok(Http { client, network: self.network.clone() })
    }
}

impl Http {
    /// Starts a request, to be finished by [`Http::send`].
    pub fn request(
        &self,
        method: Method,
        url: url::Url,
        bearer: Option<&Secret>,
    ) -> RequestBuilder {
        let request = self.client.request(method, url).header("accept", "application/json");
        match bearer {
            Some(bearer) => request.bearer_auth(bearer.expose()),
            None => request,
        }
    }

    /// Any status is a response. Only failing to get one is a problem.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Problem> {
        let request = request.build().map_err(|_| {
            Problem::lasting("the credential has characters that cannot be sent in a header")
        })?;
        let host = request.url().authority().rsplit('@').next().unwrap_or_default().to_owned();
        let (method, path) = (request.method().clone(), request.url().path().to_owned());
        let bearer = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let bearer = bearer.map(|bytes| Secret::from(String::from_utf8_lossy(bytes).as_ref()));
        let url = request.url().clone();
        let diagnose = |error| diagnosis::connection(&error, &host, self.network.proxy_for(&url));
        let reply = self.client.execute(request).await.map_err(diagnose)?;
        tracing::debug!("{method} {host}{path}: {}", reply.status().as_u16());
        let mut response = Response::read(reply, &host, diagnose).await?;
        if let Some(secret) = bearer.as_ref().and_then(|it| it.expose().rsplit([' ', ':']).next()) {
            response.conceal(&secret.into());
        }
        Ok(response)
    }
}
