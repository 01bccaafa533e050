//! Forwards a cluster request to a real API server.

use axum::body::Body;
use axum::response::Response;

use super::User;
use super::http::{Call, Reply};
use crate::Lab;

pub(super) const GROUPS: [&str; 2] = ["system:authenticated", "system:cattle:authenticated"];

/// A real API server, reached by impersonating the caller.
#[derive(Clone)]
pub(super) struct Backend {
    url: String,
    admin_token: String,
    client: reqwest::Client,
}

impl Backend {
    pub fn new(lab: &Lab) -> Self {
        // A pooled connection would die with the runtime of a stopped listener.
        let client = reqwest::Client::builder()
            .tls_certs_only([lab.pki().root()])
            .no_proxy()
            .pool_max_idle_per_host(0)
            .build()
            .expect("build an HTTP client");
        Self { url: lab.url(), admin_token: lab.admin_token().to_owned(), client }
    }

    pub async fn forward(&self, call: &Call, target: &str, user: &User) -> Reply {
        let mut request = self
            .client
            .request(call.head.method.clone(), format!("{}{target}", self.url))
            .bearer_auth(&self.admin_token)
            .header("impersonate-user", &user.id)
            .body(call.body.clone());
        for group in GROUPS {
            request = request.header("impersonate-group", group);
        }
        for name in ["accept", "content-type", "user-agent"] {
            if let Some(value) = call.header(name) {
                request = request.header(name, value);
            }
        }
        let upstream = match request.send().await {
            Ok(upstream) => upstream,
            Err(error) => return Reply::text(500, error.to_string()),
        };
        let (status, headers) = (upstream.status(), upstream.headers().clone());
        let mut response = Response::new(Body::from_stream(upstream.bytes_stream()));
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response.headers_mut().remove("transfer-encoding");
        Reply(response)
    }
}
