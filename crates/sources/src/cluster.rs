//! Talking to a Kubernetes API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_protocol::{Call, ClusterInfo, Credential, Problem, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::http::{Http, Method, Network, RequestBuilder, Response, Route, StatusCode, Trust};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterApi {
    pub server: Url,
    pub route: Route,
    /// Sent with every request: a kubeconfig's impersonation.
    pub headers: Vec<(String, String)>,
}

impl ClusterApi {
    /// The cluster as a client describes it, reached through the caller's network.
    pub fn new(cluster: &ClusterInfo, call: &Call) -> Result<Self, Problem> {
        let address = cluster.server.trim();
        let address =
            if address.contains("://") { address.into() } else { format!("https://{address}") };
        let server = Url::parse(&address).ok().filter(|url| url.scheme() == "https");
        let mut server = server.ok_or_else(|| {
            Problem::lasting("the cluster's server is not an https URL")
                .hint("correct `server` in the kubeconfig")
        })?;
        let _ = (server.set_username(""), server.set_password(None));
        let trust = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
            _ if cluster.insecure_skip_tls_verify == Some(true) => Trust::Unverified,
            (Some(data), _) => {
                let pem =
                    BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).unwrap_or_default();
                Trust::from_pem(&String::from_utf8_lossy(&pem), "certificate-authority-data")?
            }
            (None, Some(path)) => Trust::from_file(&call.path(path))?,
            (None, None) => Trust::System,
        };
        let mut network = Network::of(call);
        if let Some(proxy) = &cluster.proxy_url {
            network = Network { proxy: Some(proxy.clone()), no_proxy: None, ..network };
        }
        let route =
            Route { server_name: cluster.tls_server_name.clone(), ..Route::new(trust, network) };
        Ok(Self { server, route, headers: Vec::new() })
    }

    /// The URL of `path`, followed by `names`, each of which stays one segment.
    pub fn url(&self, path: &str, names: &[&str]) -> Url {
        let mut url = self.server.clone();
        let segments = path.split('/').filter(|it| !it.is_empty()).chain(names.iter().copied());
        url.path_segments_mut().expect("https URLs have paths").pop_if_empty().extend(segments);
        url
    }

    /// Sends a request. The body of a `PATCH` is a JSON merge patch.
    pub async fn send(
        &self,
        credential: &Credential,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response, Problem> {
        let (http, mut request) = self.prepare(credential, method.clone(), url)?;
        if method == Method::PATCH {
            request = request.header("content-type", "application/merge-patch+json");
        }
        http.send(body.into_iter().fold(request, RequestBuilder::json)).await
    }

    /// A request that carries the credential and the impersonation, and the client to send it.
    pub(crate) fn prepare(
        &self,
        credential: &Credential,
        method: Method,
        url: Url,
    ) -> Result<(Http, RequestBuilder), Problem> {
        let certificate = credential.client_certificate_data.clone();
        let identity = certificate.zip(credential.client_key_data.clone());
        let http = Route { identity, ..self.route.clone() }.open()?;
        let request = http.request(method, url, credential.token.as_ref());
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        Ok((http, request))
    }

    /// `GET /api` is the cheapest request that anonymous access cannot pass.
    pub async fn check(&self, credential: &Credential) -> Result<Verdict, Problem> {
        let response = self.send(credential, Method::GET, self.url("api", &[]), None).await?;
        match response.status {
            _ if Self::refuses(&response) => Ok(Verdict::Revoked),
            StatusCode::OK | StatusCode::FORBIDDEN => Ok(Verdict::Good),
            _ => Err(response.unexpected()),
        }
    }

    /// Whether the credential was not accepted. Rancher's proxy says 403 for that, with a header.
    pub fn refuses(response: &Response) -> bool {
        response.status == StatusCode::UNAUTHORIZED
            || response.status == StatusCode::FORBIDDEN
                && response.header("x-api-cattle-auth") == Some("false")
    }
}
