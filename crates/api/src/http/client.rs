//! Sending requests, and sharing connections between them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_protocol::{Error, Key, Result, Secret, Timestamp};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder};

use super::{ConnectionConfig, NetworkConfig, Response, errors, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const TIMEOUT: Duration = Duration::from_secs(20);
/// A connection that is idle for longer may have been dropped by a gateway, or by a suspend.
const MAX_IDLE: Duration = Duration::from_secs(50);

/// Recently used clients, with the time of their last use. Clones share the same clients.
#[derive(Clone, Default)]
pub struct HttpPool(Arc<Mutex<HashMap<Key, (HttpClient, Timestamp)>>>);

impl HttpPool {
    /// A client that shares its connections with recent clients of the same configuration.
    pub fn client(&self, config: &ConnectionConfig) -> Result<HttpClient> {
        let encoded = Secret::from(serde_json::to_string(config).expect("it is plain data"));
        let (key, now) =
            (Key::builder("connection").part(encoded.expose()).finish(), Timestamp::now());
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|_, (_, last_used)| now < *last_used + MAX_IDLE);
        let client =
            clients.remove(&key).map_or_else(|| HttpClient::new(config), |(it, _)| Ok(it))?;
        clients.insert(key, (client.clone(), now));
        Ok(client)
    }

    /// Drops every client, and with them any client key or proxy password.
    pub fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

/// A client for one [`ConnectionConfig`]. It is cheap to clone.
#[derive(Clone)]
pub struct HttpClient {
    client: reqwest::Client,
    network: NetworkConfig,
}

impl HttpClient {
    fn new(config: &ConnectionConfig) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("kubecred/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::client_config(config)?)
            .https_only(true)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT)
            // reqwest's idle timer would wake an idle daemon for ever.
            .pool_idle_timeout(None)
            .no_proxy();
        if let Some(address) = &config.network.proxy {
            let proxy = reqwest::Proxy::all(address.expose().trim()).map_err(|_| {
                Error::permanent("the proxy variable does not hold a URL")
                    .hint("set HTTPS_PROXY to something like http://proxy.example.com:3128")
                    .component(kubecred_protocol::Component::Proxy)
            })?;
            let exceptions =
                config.network.no_proxy.as_deref().and_then(reqwest::NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let client = builder.build().map_err(|error| errors::tls_setup(&error))?;
        Ok(Self { client, network: config.network.clone() })
    }

    /// Starts a request, to be finished by [`HttpClient::send`].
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

    /// Returns a response of any status. It fails only if no response arrives.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let request = request.build().map_err(|_| {
            Error::permanent("the credential has characters that cannot be sent in a header")
        })?;
        let host = request.url().authority().rsplit('@').next().unwrap_or_default().to_owned();
        let (method, path) = (request.method().clone(), request.url().path().to_owned());
        let bearer = request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let bearer = bearer.map(|bytes| Secret::from(String::from_utf8_lossy(bytes).as_ref()));
        let url = request.url().clone();
        let diagnose = |error| errors::connection(&error, &host, self.network.proxy_for(&url));
        let reply = self.client.execute(request).await.map_err(diagnose)?;
        tracing::debug!("{method} {host}{path}: {}", reply.status().as_u16());
        let mut response = Response::read(reply, &host, diagnose).await?;
        if let Some(secret) = bearer.as_ref().and_then(|it| it.expose().rsplit([' ', ':']).next()) {
            response.redact(&secret.into());
        }
        Ok(response)
    }
}
