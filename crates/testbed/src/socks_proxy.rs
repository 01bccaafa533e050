//! A SOCKS5 proxy (RFC 1928) that records the hosts that it is asked for.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::hosts::Hosts;
use crate::port::Port;
use crate::server::Listening;

const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;

const IPV4: u8 = 1;
const DOMAIN_NAME: u8 = 3;
const IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const CONNECTION_REFUSED: u8 = 5;

/// Tunnels to ports of `127.0.0.1` and `localhost` and to added hosts, and refuses any other host.
pub struct SocksProxy {
    _listening: Listening,
    port: Port,
    hosts: Hosts,
    requests: Arc<Mutex<Vec<String>>>,
}

impl SocksProxy {
    pub fn start() -> Self {
        let port = Port::reserve();
        let (hosts, requests) = (Hosts::default(), Arc::new(Mutex::default()));
        let (known, log) = (hosts.clone(), requests.clone());
        let listening =
            Listening::start(&port, move |stream| tunnel(stream, known.clone(), log.clone()));
        Self { _listening: listening, port, hosts, requests }
    }

    /// Tunnels every port of `name`, which ends in `.test`, to the loopback `address`.
    pub fn add_host(&self, name: &str, address: SocketAddr) {
        self.hosts.add(name, address);
    }

    /// `socks5://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("socks5://127.0.0.1:{}", self.port.number())
    }

    /// Each target so far as the client gave it, such as `rancher.test:4431` or `127.0.0.1:4431`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

async fn tunnel(
    mut client: TcpStream,
    hosts: Hosts,
    log: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    if client.read_u8().await? != VERSION {
        return Err(io::Error::other("not SOCKS5"));
    }
    let _methods = read_with_length(&mut client).await?;
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let [_version, command, _reserved, address_type] = client.read_u32().await?.to_be_bytes();
    let host = match address_type {
        IPV4 => Ipv4Addr::from(client.read_u32().await?).to_string(),
        IPV6 => format!("[{}]", Ipv6Addr::from(client.read_u128().await?)),
        DOMAIN_NAME => String::from_utf8_lossy(&read_with_length(&mut client).await?).into_owned(),
        _ => return Err(io::Error::other("unknown address type")),
    };
    let port = client.read_u16().await?;
    log.lock().unwrap().push(format!("{host}:{port}"));

    let Some(address) = hosts.resolve(&host, port).filter(|_| command == CONNECT) else {
        return reply(&mut client, NOT_ALLOWED).await;
    };
    let Ok(mut server) = TcpStream::connect(address).await else {
        return reply(&mut client, CONNECTION_REFUSED).await;
    };
    reply(&mut client, SUCCEEDED).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn read_with_length(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn reply(client: &mut TcpStream, code: u8) -> io::Result<()> {
    client.write_all(&[VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}
