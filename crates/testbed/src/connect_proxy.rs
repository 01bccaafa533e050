//! An HTTP CONNECT proxy that records its requests, for tests of the proxy variables.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::port::Port;
use crate::server::Listening;

/// Tunnels to ports of `127.0.0.1` and `localhost`, and refuses any other host.
pub struct ConnectProxy {
    _listening: Listening,
    port: Port,
    requests: Arc<Mutex<Vec<String>>>,
}

impl ConnectProxy {
    pub fn start() -> Self {
        let port = Port::reserve();
        let requests = Arc::new(Mutex::default());
        let log = requests.clone();
        let listening = Listening::start(&port, move |stream| tunnel(stream, log.clone()));
        Self { _listening: listening, port, requests }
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

async fn tunnel(stream: TcpStream, log: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let mut client = lines.into_inner();

    let request = first.rsplit_once(' ').map_or("", |(request, _version)| request);
    log.lock().unwrap().push(request.to_owned());
    let port = match request.rsplit_once(':') {
        Some(("CONNECT 127.0.0.1" | "CONNECT localhost", port)) => port.parse::<u16>().ok(),
        _ => None,
    };
    let Some(port) = port else {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
    };
    let Ok(mut server) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\n\r\n").await;
    };
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
