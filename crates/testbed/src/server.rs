//! Serves an axum [`Router`] over TLS on loopback, from a thread of its own.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};
use tokio_rustls::TlsAcceptor;

use crate::port::Port;
use crate::{PATIENCE, Pki, wait_until};

/// One round trip for TCP, and one for TLS 1.3.
const HANDSHAKE_ROUND_TRIPS: u32 = 2;

/// An HTTPS server that can go down and come back on the same port.
pub struct TlsServer {
    port: Port,
    tls: Arc<ServerConfig>,
    network: Arc<Mutex<Network>>,
    router: Router,
    listening: Mutex<Option<Listening>>,
}

/// How clients reach the server, and when they have.
#[derive(Default)]
struct Network {
    latency: Duration,
    offers_http2: bool,
    connections: Vec<Instant>,
}

/// As an extension of a response: close the connection instead of sending it.
#[derive(Clone, Copy)]
pub struct DropConnection;

impl TlsServer {
    /// Starts serving what `router` builds from the server's own URL.
    pub fn start(pki: &Pki, router: impl FnOnce(&str) -> Router) -> Self {
        let port = Port::reserve();
        let router = router(&format!("https://127.0.0.1:{}", port.number()));
        let (tls, network) = (pki.server_config(), Arc::default());
        let server = Self { port, tls, network, router, listening: Mutex::default() };
        server.resume();
        server
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port())
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    /// Each request takes this round trip longer, and a new connection takes two more.
    pub fn set_latency(&self, round_trip: Duration) {
        self.network.lock().unwrap().latency = round_trip;
    }

    /// Whether new connections are offered HTTP/2 by ALPN. Off at first.
    pub fn set_http2(&self, offered: bool) {
        self.network.lock().unwrap().offers_http2 = offered;
    }

    /// When each connection was accepted.
    pub fn connections(&self) -> Vec<Instant> {
        self.network.lock().unwrap().connections.clone()
    }

    pub fn clear_connections(&self) {
        self.network.lock().unwrap().connections.clear();
    }

    /// Closes every open connection and refuses new ones.
    pub fn stop(&self) {
        self.listening.lock().unwrap().take();
        // A process that another thread has just forked holds the listener until its exec.
        wait_until("the port to close", PATIENCE, || {
            std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, self.port())).is_err()
        });
    }

    /// Listens again after [`stop`](Self::stop).
    pub fn resume(&self) {
        self.listening.lock().unwrap().get_or_insert_with(|| {
            let (tls, network, router) =
                (self.tls.clone(), self.network.clone(), self.router.clone());
            Listening::start(&self.port, move |stream| {
                serve(ServerConfig::clone(&tls), network.clone(), router.clone(), stream)
            })
        });
    }
}

async fn serve(
    mut tls: ServerConfig,
    network: Arc<Mutex<Network>>,
    router: Router,
    stream: TcpStream,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let latency = {
        let mut network = network.lock().unwrap();
        network.connections.push(Instant::now());
        if network.offers_http2 {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        network.latency
    };
    delay(latency * HANDSHAKE_ROUND_TRIPS).await;
    let stream = TlsAcceptor::from(Arc::new(tls)).accept(stream).await?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");

    let router = TowerToHyperService::new(router);
    let close = Arc::new(Notify::new());
    let closed = close.clone();
    let service = service_fn(move |request| {
        let (router, close) = (router.clone(), close.clone());
        let one_way = network.lock().unwrap().latency / 2;
        async move {
            delay(one_way).await;
            let Ok(response) = router.call(request).await;
            delay(one_way).await;
            if response.extensions().get::<DropConnection>().is_some() {
                // In HTTP/2 an error would reset one stream and leave the connection open.
                close.notify_one();
                std::future::pending::<()>().await;
            }
            io::Result::Ok(response)
        }
    });
    let stream = TokioIo::new(stream);
    let connection = async {
        if is_http2 {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
        } else {
            http1::Builder::new().serve_connection(stream, service).await
        }
    };
    tokio::select! {
        result = connection => result.map_err(io::Error::other),
        () = closed.notified() => Ok(()),
    }
}

/// Even a sleep of zero waits for the timer's next millisecond, which a benchmark would count.
async fn delay(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

/// An accept loop on its own runtime. Dropping it closes the listener and all connections.
pub(crate) struct Listening {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Listening {
    pub(crate) fn start<F>(port: &Port, handle: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("start a runtime");
        let listener = {
            let _context = runtime.enter();
            port.listen().expect("listen on the reserved port")
        };
        runtime.spawn(async move {
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(handle(stream));
                }
            }
        });
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || runtime.block_on(stopped).unwrap_or_default());
        Self { stop: Some(stop), thread: Some(thread) }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.stop.take();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
