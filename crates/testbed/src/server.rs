//! Serves an axum [`Router`] over TLS on loopback, from a thread of its own.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::thread::JoinHandle;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

use crate::port::Port;
use crate::{PATIENCE, Pki, wait_until};

/// An HTTPS server that can go down and come back on the same port.
pub struct TlsServer {
    port: Port,
    acceptor: TlsAcceptor,
    router: Router,
    listening: Mutex<Option<Listening>>,
}

/// As an extension of a response: close the connection instead of sending it.
#[derive(Clone, Copy)]
pub struct DropConnection;

impl TlsServer {
    /// Starts serving what `router` builds from the server's own URL.
    pub fn start(pki: &Pki, router: impl FnOnce(&str) -> Router) -> Self {
        let port = Port::reserve();
        let router = router(&format!("https://127.0.0.1:{}", port.number()));
        let acceptor = TlsAcceptor::from(pki.server_config());
        let server = Self { port, acceptor, router, listening: Mutex::default() };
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
            let (acceptor, router) = (self.acceptor.clone(), self.router.clone());
            Listening::start(&self.port, move |stream| {
                serve(acceptor.clone(), router.clone(), stream)
            })
        });
    }
}

async fn serve(acceptor: TlsAcceptor, router: Router, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = acceptor.accept(stream).await?;
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request| {
        let response = router.call(request);
        async move {
            let Ok(response) = response.await;
            match response.extensions().get::<DropConnection>() {
                Some(_) => Err(io::Error::other("reply dropped on purpose")),
                None => Ok(response),
            }
        }
    });
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    connection.await.map_err(io::Error::other)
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
