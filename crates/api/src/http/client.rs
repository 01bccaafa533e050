//! Sending requests, and sharing connections between them.

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kubecred_protocol::{Component, Error, Key, Result, Secret, Timestamp};
use reqwest::header::AUTHORIZATION;
use reqwest::{Method, Request, RequestBuilder, Version};
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;
use tokio_util::io::SyncIoBridge;

use super::blocking::run_blocking;
use super::connections::{Connections, MAX_IDLE};
use super::proxy::Proxy;
use super::{ConnectionConfig, Response, ResponseLimit, Route, Trust, errors, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const TIMEOUT: Duration = Duration::from_secs(20);
/// While a request waits, an HTTP/2 connection that has been silent for this long gets a ping.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(4);
const PARSER_BUFFER_SIZE: usize = 64 << 10;

/// Recently used clients, with the time of their last use. Clones share the same clients.
#[derive(Clone, Default)]
pub struct HttpPool(Arc<Mutex<HashMap<Key, (HttpClient, Timestamp)>>>);

impl HttpPool {
    /// A client that shares its connections with recent clients of the same configuration.
    pub fn client(&self, config: &ConnectionConfig) -> Result<HttpClient> {
        let encoded = Secret::from(serde_json::to_string(config).expect("it is plain data"));
        let key = Key::builder("connection").part(encoded.expose()).finish();
        let now = Timestamp::now();
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut clients = lock();
        clients.retain(|_, (_, last_used)| now < *last_used + MAX_IDLE);
        if let Some((client, last_used)) = clients.get_mut(&key) {
            *last_used = now;
            return Ok(client.clone());
        }
        // A new client reads the system's CA files, or the caller's, so release the lock first.
        drop(clients);
        let client = match config.trust {
            Trust::System => run_blocking(|| HttpClient::new(config, None)),
            Trust::CaCertificates(_) | Trust::Unverified => HttpClient::new(config, None),
        }?;
        Ok(lock().entry(key).or_insert((client, now)).0.clone())
    }

    /// Drops every client, and with them any client key or proxy password.
    pub fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

/// A client for one [`ConnectionConfig`]. It is cheap to clone.
#[derive(Clone)]
pub struct HttpClient(Arc<Shared>);

struct Shared {
    tls: rustls::ClientConfig,
    /// Only builds requests. A reqwest client has one proxy, so each route has its own to send them.
    request_builder: reqwest::Client,
    routes: Vec<Route>,
    /// The index of the route that last got a response, which is tried first.
    working_route: AtomicUsize,
    /// By host and by the index of the route.
    connections: Mutex<HashMap<(String, usize), Arc<Connections>>>,
}

/// Why a request got no response, which decides whether it can be retried.
enum Failure {
    /// Nothing was sent, so another route can be tried.
    NotConnected(Error),
    /// The shared HTTP/2 connection had died. The server may have received the request.
    DeadConnection(Error),
    Other(Error),
}

impl HttpClient {
    /// A client with connections of its own. [`HttpPool::client`] shares them.
    pub fn new(config: &ConnectionConfig, observer: Option<tls::ChainObserver>) -> Result<Self> {
        let tls = tls::client_config(config, observer)?;
        Ok(Self(Arc::new(Shared {
            request_builder: reqwest_client(&tls, None)?,
            tls,
            routes: config.network.routes().cloned().collect(),
            working_route: AtomicUsize::new(0),
            connections: Mutex::default(),
        })))
    }

    /// The route that last got a response.
    pub fn working_route(&self) -> &Route {
        &self.0.routes[self.0.working_route.load(Ordering::Relaxed)]
    }

    /// Starts a request, to be finished by [`HttpClient::send`].
    pub fn request(
        &self,
        method: Method,
        url: url::Url,
        bearer: Option<&Secret>,
    ) -> RequestBuilder {
        let request =
            self.0.request_builder.request(method, url).header("accept", "application/json");
        match bearer {
            Some(bearer) => request.bearer_auth(bearer.expose()),
            None => request,
        }
    }

    /// Returns a response of any status. It fails only if no response arrives.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.send_with_limit(request, ResponseLimit::Object).await
    }

    pub async fn send_with_limit(
        &self,
        request: RequestBuilder,
        limit: ResponseLimit,
    ) -> Result<Response> {
        self.send_and_read(request, limit, None).await
    }

    /// Parses the JSON of a successful response as it arrives, so that a long list's text is never
    /// in memory at once. The parsed value is `None` for any other response.
    pub async fn send_and_parse_list<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<(Response, Option<T>)> {
        let (mut writer, reader) = tokio::io::duplex(PARSER_BUFFER_SIZE);
        let reader = BufReader::new(SyncIoBridge::new(reader));
        let parser = tokio::task::spawn_blocking(|| serde_json::from_reader(reader).ok());
        let response = self.send_and_read(request, ResponseLimit::List, Some(&mut writer)).await?;
        drop(writer);
        Ok((response, parser.await.ok().flatten()))
    }

    async fn send_and_read(
        &self,
        request: RequestBuilder,
        limit: ResponseLimit,
        parser_input: Option<&mut DuplexStream>,
    ) -> Result<Response> {
        let request = request.build().map_err(|_| {
            Error::permanent("the credential has characters that cannot be sent in a header")
        })?;
        // Boxed, or its kilobytes would be part of every caller's future.
        let mut response = Box::pin(self.try_routes(&request, limit, parser_input)).await?;
        let address = format!("{}{}", host(&request), request.url().path());
        tracing::debug!("{} {address}: {}", request.method(), response.status.as_u16());
        if let Some(header) = request.headers().get(AUTHORIZATION) {
            // The secret follows the scheme, and in a Rancher bearer the token's name.
            let header = Secret::from(String::from_utf8_lossy(header.as_bytes()).as_ref());
            let secret = header.expose().rsplit([' ', ':']).next().unwrap_or_default();
            response.redact(&secret.into());
        }
        Ok(response)
    }

    async fn try_routes(
        &self,
        request: &Request,
        limit: ResponseLimit,
        mut parser_input: Option<&mut DuplexStream>,
    ) -> Result<Response> {
        let first = self.0.working_route.load(Ordering::Relaxed);
        let mut errors = Vec::new();
        for route in (first..self.0.routes.len()).chain(0..first) {
            let mut result =
                self.exchange(request, route, limit, parser_input.as_deref_mut()).await;
            if matches!(result, Err(Failure::DeadConnection(_))) && request.method().is_safe() {
                result = self.exchange(request, route, limit, parser_input.as_deref_mut()).await;
            }
            match result {
                Ok(response) => {
                    self.0.working_route.store(route, Ordering::Relaxed);
                    return Ok(response);
                }
                Err(Failure::NotConnected(error)) => errors.push((route, error)),
                Err(Failure::DeadConnection(error) | Failure::Other(error)) => return Err(error),
            }
        }
        // A route that got as far as TLS has reached a server, so its error says the most. One
        // route's invalid address must not make the failure permanent while another may recover.
        errors.sort_by_key(|(route, error)| {
            (error.component != Some(Component::Tls), !error.is_transient(), *route)
        });
        Err(errors.swap_remove(0).1)
    }

    /// Sends the request once, by the route with this index.
    async fn exchange(
        &self,
        request: &Request,
        route: usize,
        limit: ResponseLimit,
        parser_input: Option<&mut DuplexStream>,
    ) -> Result<Response, Failure> {
        let proxy = self.0.routes[route].proxy_for(request.url()).map_err(Failure::NotConnected)?;
        let host = host(request);
        let proxy_name = proxy.as_ref().map(|proxy| proxy.name.as_str());
        let connections = self.connections(host, route);
        let permit = tokio::time::timeout(TIMEOUT, connections.permit())
            .await
            .map_err(|_| Failure::Other(errors::timeout(host, proxy_name)))?;
        let is_shared = permit.is_none();
        let build = || reqwest_client(&self.0.tls, proxy.as_ref());
        let client = connections.client(build).map_err(Failure::Other)?;
        let diagnose = |error: reqwest::Error| errors::connection(&error, host, proxy_name);
        let copy = request.try_clone().expect("no body is a stream");
        let sent_at = Instant::now();
        let reply = client.execute(copy).await.map_err(|error| {
            connections.close_all();
            if error.is_connect() {
                Failure::NotConnected(diagnose(error))
            } else if is_shared && sent_at.elapsed() < TIMEOUT / 2 {
                Failure::DeadConnection(diagnose(error))
            } else {
                Failure::Other(diagnose(error))
            }
        })?;
        connections.record_response(reply.version() == Version::HTTP_2);
        let response = Response::read(reply, host, limit, parser_input, diagnose).await;
        let mut response = response.map_err(Failure::Other)?;
        response.proxy = proxy_name.map(str::to_owned);
        // hyper frees the connection in another task. Yield, or the next request would open a
        // second connection.
        tokio::task::yield_now().await;
        Ok(response)
    }

    fn connections(&self, host: &str, route: usize) -> Arc<Connections> {
        let mut all = self.0.connections.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry((host.to_owned(), route)).or_default().clone()
    }
}

/// The request's host and port, without a user or password.
fn host(request: &Request) -> &str {
    request.url().authority().rsplit('@').next().unwrap_or_default()
}

fn reqwest_client(tls: &rustls::ClientConfig, proxy: Option<&Proxy>) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("kubecred/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.clone())
        .https_only(true)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        // Pings between requests, or reqwest's idle timer, would wake an idle daemon for ever.
        .http2_keep_alive_while_idle(false)
        .pool_idle_timeout(None)
        .no_proxy();
    if let Some(proxy) = proxy {
        builder = builder.proxy(proxy.setting.clone());
    }
    builder.build().map_err(|error| errors::tls_setup(&error))
}
