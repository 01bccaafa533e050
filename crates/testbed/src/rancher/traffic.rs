//! The network between a client and the double, and the record of what crossed it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{LoggedRequest, Rancher};

impl Rancher {
    /// Each request takes this round trip longer, and a new connection takes two more.
    pub fn set_latency(&self, round_trip: Duration) {
        self.server.set_latency(round_trip);
    }

    /// Whether new connections are offered HTTP/2 by ALPN. Off at first.
    pub fn set_http2(&self, offered: bool) {
        self.server.set_http2(offered);
    }

    /// When each connection to Rancher itself was accepted.
    pub fn connections(&self) -> Vec<Instant> {
        self.server.connections()
    }

    /// The requests to Rancher itself, in order of arrival.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.state().requests.clone()
    }

    /// The requests whose method and path begin like this: `"GET /v3/tokens/"`, `"POST"`.
    pub fn requests_to(&self, start: &str) -> Vec<LoggedRequest> {
        let mut requests = self.requests();
        requests
            .retain(|request| format!("{} {}", request.method, request.path).starts_with(start));
        requests
    }

    /// The name of the token in the latest `GET` through the cluster proxy.
    pub fn last_cluster_token(&self) -> String {
        self.requests_to("GET /k8s/").pop().and_then(|it| it.token).expect("a cluster request")
    }

    /// The number of requests by method and path without the query, such as `GET /v3/tokens`.
    pub fn request_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for request in &self.state().requests {
            let path = request.path.split('?').next().unwrap_or_default();
            *counts.entry(format!("{} {path}", request.method)).or_default() += 1;
        }
        counts
    }

    /// Forgets the requests and the connections so far.
    pub fn clear_requests(&self) {
        self.state().requests.clear();
        self.server.clear_connections();
    }
}
