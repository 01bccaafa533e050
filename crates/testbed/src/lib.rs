//! What kubecred is tested against: a Rancher double, a real Kubernetes API server, a
//! pseudo-terminal and a sandboxed user.
//!
//! Everything here blocks, so tests are plain `#[test]` functions. Servers listen on loopback,
//! and stop when dropped. A fault in the set-up panics, and every wait has a deadline.

#[cfg(unix)]
pub mod chromium;
pub mod connect_proxy;
#[cfg(unix)]
pub mod desktop;
#[cfg(unix)]
pub mod dunst;
pub mod etcd;
mod hosts;
#[cfg(unix)]
pub mod k9s;
#[cfg(unix)]
pub mod keycloak;
#[cfg(unix)]
pub mod kubectl_proxy;
pub mod lab;
#[cfg(unix)]
pub mod libraries;
#[cfg(unix)]
mod node;
#[cfg(unix)]
pub mod oidc;
pub mod person;
pub mod pki;
mod port;
#[cfg(unix)]
pub mod process;
pub mod rancher;
pub mod server;
pub mod socks_proxy;
#[cfg(unix)]
pub mod sshd;
#[cfg(unix)]
pub mod terminal;
pub mod tools;
#[cfg(unix)]
pub mod wall_clock;

use std::time::{Duration, Instant};

pub use connect_proxy::ConnectProxy;
pub use lab::Lab;
#[cfg(unix)]
pub use person::Person;
pub use pki::Pki;
pub use port::Port;
#[cfg(unix)]
pub use process::{Outcome, Running};
pub use rancher::{Generation, Rancher};
pub use server::TlsServer;
pub use socks_proxy::SocksProxy;
#[cfg(unix)]
pub use terminal::Terminal;
pub use tools::Tool;
#[cfg(unix)]
pub use wall_clock::WallClock;

/// The default deadline of a wait: long enough for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls `condition` until it holds, and panics naming `what` once `deadline` has passed.
#[track_caller]
pub fn wait_until(what: &str, deadline: Duration, condition: impl FnMut() -> bool) {
    assert!(holds_within(deadline, condition), "waited {deadline:?} in vain for: {what}");
}

fn holds_within(deadline: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > deadline {
            return false;
        }
        // Short waits stay short, and long ones leave the processor to others.
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
    true
}

/// Random text from the alphabet of Kubernetes' generated names.
fn random_text(length: usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..length).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect()
}
