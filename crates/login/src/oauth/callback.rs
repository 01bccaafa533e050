//! The loopback port that a browser is redirected to. It is open only while a login is pending.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_all;
use futures_util::stream::FuturesUnordered;
use kubecred_protocol::{Error, Result, Secret};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use url::{Host, Url};

use super::authorization_code::parse_redirect;

/// The limit is high because a browser also sends the cookies of every other service on localhost.
const MAX_HEADER_SIZE: u64 = 256 << 10;
/// Browsers open spare connections and leave them idle.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// The addresses that a browser may resolve `localhost` to.
const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// For port 0, the system picks a port that is free on one address, but maybe not on the other.
const ANY_PORT_ATTEMPTS: usize = 5;

pub struct CallbackListener {
    listeners: Vec<TcpListener>,
    port: u16,
}

impl CallbackListener {
    /// Listens on the first of these addresses that is on loopback and free.
    ///
    /// If `redirect_host` is a name, the browser chooses between IPv4 and IPv6. The port must then
    /// be free on both, or another program could receive the authorization code.
    pub async fn bind(addresses: &[SocketAddr], redirect_host: &str) -> Result<Self> {
        let is_ip_address = matches!(Host::parse(redirect_host), Ok(Host::Ipv4(_) | Host::Ipv6(_)));
        let other_ips: &[IpAddr] = if is_ip_address { &[] } else { &LOCALHOST };
        let mut failures = Vec::new();
        for address in addresses.iter().filter(|address| address.ip().is_loopback()) {
            let attempts = if address.port() == 0 { ANY_PORT_ATTEMPTS } else { 1 };
            for _ in 0..attempts {
                match Self::bind_port(*address, other_ips).await {
                    Ok(listener) => return Ok(listener),
                    Err((address, error)) => failures.push(format!("{address}: {error}")),
                }
            }
        }
        Err(Error::permanent(format!("cannot listen for the browser on {}", failures.join("; "))))
    }

    /// Listens on `address`, and on the same port of each of `other_ips` that this machine has.
    async fn bind_port(
        address: SocketAddr,
        other_ips: &[IpAddr],
    ) -> Result<Self, (SocketAddr, io::Error)> {
        let first = TcpListener::bind(address).await.map_err(|error| (address, error))?;
        let port = first.local_addr().map_err(|error| (address, error))?.port();
        let mut listeners = vec![first];
        for ip in other_ips.iter().filter(|ip| **ip != address.ip()) {
            let other = SocketAddr::new(*ip, port);
            match TcpListener::bind(other).await {
                Ok(listener) => listeners.push(listener),
                Err(error) if is_taken(&error) => return Err((other, error)),
                // The machine lacks this address, so no other program listens there either.
                Err(_) => {}
            }
        }
        Ok(Self { listeners, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Waits for the redirect that has this `state`. Any other request is answered with a 404.
    pub async fn wait_for_code(self, state: &str) -> Result<Secret> {
        let mut connections = FuturesUnordered::new();
        loop {
            let accepts = self.listeners.iter().map(|listener| Box::pin(listener.accept()));
            tokio::select! {
                (accepted, ..) = select_all(accepts) => match accepted {
                    Ok((stream, _)) => connections.push(timeout(IDLE_TIMEOUT, handle_connection(stream, state))),
                    // The process may be out of file descriptors until idle connections time out.
                    Err(_) => sleep(Duration::from_millis(50)).await,
                },
                Some(handled) = connections.next() => if let Ok(Some(outcome)) = handled {
                    return outcome;
                },
            }
        }
    }
}

/// Windows denies permission for a port that another program has bound exclusively.
fn is_taken(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied)
}

/// Answers one HTTP request. `None` if it is not the expected redirect.
async fn handle_connection(mut stream: TcpStream, state: &str) -> Option<Result<Secret>> {
    let mut lines = BufReader::new(&mut stream).take(MAX_HEADER_SIZE).split(b'\n');
    let request = lines.next_segment().await.ok()??;
    // Closing with headers unread would reset the connection before the page is shown.
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    let target = str::from_utf8(&request).ok()?.strip_prefix("GET /");
    let target = target.and_then(|rest| rest.split(' ').next());
    let address = target.and_then(|it| Url::parse(&format!("http://localhost/{it}")).ok());
    let outcome = address.and_then(|address| parse_redirect(&address, state));
    // The page repeats nothing of the request, so there is nothing in it to escape.
    let (status, text) = match &outcome {
        Some(Ok(_)) => ("200 OK", "You can close this tab and go back to the terminal."),
        Some(Err(_)) => ("403 Forbidden", "The login was refused. The terminal says why."),
        None => ("404 Not Found", "This is not the login that kubecred is waiting for."),
    };
    let page = format!(
        "<!doctype html><title>kubecred</title>\
         <p style=\"font: 1.2em system-ui; margin: 20vh 1em; text-align: center\">{text}</p>\n"
    );
    let reply = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/html; charset=utf-8\r\ncontent-length: {}\r\n\
         cache-control: no-store\r\nconnection: close\r\n\r\n{page}",
        page.len()
    );
    // The authorization code is valid even if the tab has been closed.
    let _ = stream.write_all(reply.as_bytes()).await;
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn send(port: u16, request: &[u8]) -> String {
        send_to(SocketAddr::new(LOCALHOST[0], port), request).await
    }

    async fn send_to(address: SocketAddr, request: &[u8]) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request).await.unwrap();
        let mut page = String::new();
        stream.read_to_string(&mut page).await.unwrap();
        page
    }

    async fn listen() -> (u16, CallbackListener) {
        let callback =
            CallbackListener::bind(&["127.0.0.1:0".parse().unwrap()], "localhost").await.unwrap();
        (callback.port(), callback)
    }

    #[tokio::test]
    async fn only_the_redirect_with_our_state_ends_the_wait() {
        let (port, callback) = listen().await;
        let browser = async {
            let _idle = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            for stray in ["/favicon.ico", "/?code=a&state=b", "/?error=no", "/?state=ours"] {
                let page = send(port, format!("GET {stray} HTTP/1.1\r\n\r\n").as_bytes()).await;
                assert!(page.starts_with("HTTP/1.1 404"), "{stray}: {page}");
            }
            send(port, b"\x16\x03\xff\r\n\r\n").await;
            send(port, b"GET /back?state=ours&code=a%2Fb HTTP/1.1\r\nhost: x\r\n\r\n").await
        };
        let (code, page) = tokio::join!(callback.wait_for_code("ours"), browser);
        assert_eq!(code.unwrap().expose(), "a/b");
        assert!(page.starts_with("HTTP/1.1 200"), "{page}");
    }

    #[tokio::test]
    async fn a_refusal_is_text_on_the_terminal_and_absent_from_the_page() {
        let (port, callback) = listen().await;
        let request = b"GET /?state=s&error=no&error_description=%3Cb%3E%1B[2J HTTP/1.1\r\n\r\n";
        let (code, page) = tokio::join!(callback.wait_for_code("s"), send(port, request));
        assert!(code.unwrap_err().to_string().ends_with("refused: no (<b>\\u{1b}[2J)"));
        assert!(page.starts_with("HTTP/1.1 403") && !page.contains("<b>"), "{page}");
    }

    #[tokio::test]
    async fn a_busy_address_is_skipped() {
        let (port, _busy) = listen().await;
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_ne!(
            CallbackListener::bind(&[at(port), at(0)], "localhost").await.unwrap().port(),
            port
        );
        assert!(CallbackListener::bind(&[at(port)], "localhost").await.is_err());
    }

    #[tokio::test]
    async fn a_redirect_to_localhost_is_received_on_both_its_addresses_or_not_at_all() {
        // On a machine without IPv6, `localhost` has one address, which the tests above cover.
        let Ok(other_program) = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).await else { return };
        let taken = other_program.local_addr().unwrap();
        let same_port = [SocketAddr::new(LOCALHOST[0], taken.port())];
        let error = CallbackListener::bind(&same_port, "localhost").await.err().unwrap();
        assert!(error.message.contains(&taken.to_string()), "{error}");
        assert!(CallbackListener::bind(&same_port, "127.0.0.1").await.is_ok());

        for ip in LOCALHOST {
            let (port, callback) = listen().await;
            let browser =
                send_to(SocketAddr::new(ip, port), b"GET /?state=s&code=c HTTP/1.1\r\n\r\n");
            let (code, _) = tokio::join!(callback.wait_for_code("s"), browser);
            assert_eq!(code.unwrap().expose(), "c");
        }
    }
}
