//! A loopback port that stays ours while nothing listens on it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// Holds a bound socket that never listens. Connections are refused and the kernel gives the port
/// to nobody else, yet a server that names the port and sets `SO_REUSEADDR` can listen on it.
pub struct Port {
    number: u16,
    _reservation: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = bind(0).expect("bind a loopback port");
        let number = socket.local_addr().expect("read the bound address").port();
        // Only Linux lets a listener share the port with the reservation.
        Self { number, _reservation: cfg!(target_os = "linux").then_some(socket) }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// Needs a runtime context.
    pub(crate) fn listen(&self) -> io::Result<TcpListener> {
        bind(self.number)?.listen(1024)
    }
}

fn bind(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
    Ok(socket)
}
