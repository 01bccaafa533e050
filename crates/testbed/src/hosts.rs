//! The host names that a test's proxy knows. It asks no resolver, so it reaches only loopback.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

/// Clones share the names.
#[derive(Clone, Default)]
pub(crate) struct Hosts(Arc<Mutex<HashMap<String, SocketAddr>>>);

impl Hosts {
    pub(crate) fn add(&self, name: &str, address: SocketAddr) {
        assert_eq!(name.rsplit('.').next(), Some("test"), "{name} is not under .test");
        assert!(address.ip().is_loopback(), "{address} is not a loopback address");
        self.0.lock().unwrap().insert(name.to_lowercase(), address);
    }

    pub(crate) fn resolve(&self, host: &str, port: u16) -> Option<SocketAddr> {
        match host {
            "127.0.0.1" | "localhost" => Some((Ipv4Addr::LOCALHOST, port).into()),
            _ => self.0.lock().unwrap().get(&host.to_lowercase()).copied(),
        }
    }
}
