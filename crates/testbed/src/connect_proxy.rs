//! An HTTP CONNECT proxy that records its requests, for tests of the proxy variables.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::hosts::Hosts;
use crate::port::Port;
use crate::server::Listening;

/// Tunnels to ports of `127.0.0.1` and `localhost` and to added hosts, and refuses any other host.
pub struct ConnectProxy {
    _listening: Listening,
    port: Port,
    hosts: Hosts,
    requests: Arc<Mutex<Vec<String>>>,
}

impl ConnectProxy {
    pub fn start() -> Self {
        let port = Port::reserve();
        let requests = Arc::new(Mutex::default());
        let hosts = Hosts::default();
        let (known, log) = (hosts.clone(), requests.clone());
        let listening =
            Listening::start(&port, move |stream| tunnel(stream, known.clone(), log.clone()));
        Self { _listening: listening, port, hosts, requests }
    }

    /// Tunnels every port of `name`, which ends in `.test`, to the loopback `address`.
    pub fn add_host(&self, name: &str, address: SocketAddr) {
        self.hosts.add(name, address);
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port.number())
    }

    /// Each request so far, such as `CONNECT 127.0.0.1:4431`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

async fn tunnel(stream: TcpStream, hosts: Hosts, log: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let mut client = lines.into_inner();

    let request = first.rsplit_once(' ').map_or("", |(request, _version)| request);
    log.lock().unwrap().push(request.to_owned());
    let target = request.strip_prefix("CONNECT ").and_then(|target| target.rsplit_once(':'));
    let Some(address) = target.and_then(|(host, port)| hosts.resolve(host, port.parse().ok()?))
    else {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
    };
    let Ok(mut server) = TcpStream::connect(address).await else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\n\r\n").await;
    };
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
