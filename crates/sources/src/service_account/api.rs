//! `TokenRequest` and the published keys.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use kubecred_protocol::{Credential, Moment, Problem, Secret};
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::access::without_impersonation;
use super::{Claims, Name};
use crate::ClusterApi;
use crate::http::{Method, Response, StatusCode};

/// The API server refuses to make a shorter token.
pub const SHORTEST_LIFE: Duration = Duration::from_mins(10);

/// A cluster, as one user.
#[derive(Clone)]
pub struct Api {
    pub cluster: ClusterApi,
    pub credential: Credential,
    /// How messages name the user.
    pub origin: String,
}

/// What a token is asked for.
#[derive(Clone)]
pub struct Request {
    pub account: Name,
    pub audiences: Vec<String>,
    pub object: Option<BoundObjectReference>,
    pub life: Duration,
}

pub struct Minted {
    pub token: Secret,
    pub claims: Claims,
    pub issued_at: Moment,
    pub expires_at: Moment,
    /// The life that the server granted.
    pub life: Duration,
}

impl Request {
    /// The shortest token for the API server itself.
    pub fn plain(account: Name) -> Self {
        Self { account, audiences: Vec::new(), object: None, life: SHORTEST_LIFE }
    }
}

impl Api {
    /// The same cluster, as the bearer of an account's token.
    pub fn as_bearer(&self, token: &Secret, origin: String) -> Self {
        let credential = Credential::bearer(token.clone());
        Self { cluster: without_impersonation(&self.cluster), credential, origin }
    }

    pub async fn mint(&self, request: &Request) -> Result<Minted, Problem> {
        self.read_minted(request, &self.ask(request).await?)
    }

    pub(super) async fn ask(&self, request: &Request) -> Result<Response, Problem> {
        let Name { namespace, name } = &request.account;
        let url = self.url(&[namespace, "serviceaccounts", name, "token"]);
        let spec = TokenRequestSpec {
            audiences: request.audiences.clone(),
            bound_object_ref: request.object.clone(),
            expiration_seconds: request.life.max(SHORTEST_LIFE).as_secs().try_into().ok(),
        };
        let body = json!(TokenRequest { spec, ..TokenRequest::default() });
        self.send(Method::POST, url, Some(&body)).await
    }

    pub(super) fn read_minted(
        &self,
        request: &Request,
        response: &Response,
    ) -> Result<Minted, Problem> {
        let Name { namespace, name } = &request.account;
        let granted: TokenRequest = response.json().map_err(|_| {
            let right = format!("`create` on serviceaccounts/token for {name} in {namespace}");
            self.explain(response, &right)
                .context(format!("cannot make a token for {}", request.account))
        })?;
        let status = granted.status.filter(|status| !status.token.is_empty());
        let status = status.ok_or_else(|| response.unexpected())?;
        let expires_at = response.local_time(status.expiration_timestamp.0);
        let seconds = granted.spec.expiration_seconds.and_then(|it| it.try_into().ok());
        let (token, issued_at) = (Secret::from(status.token), response.received_at);
        let life = seconds.map_or(expires_at.since(issued_at), Duration::from_secs);
        Ok(Minted { claims: Claims::of(&token), token, issued_at, expires_at, life })
    }

    /// The ids of the keys that the cluster accepts, or `None` if it does not show them to us.
    pub async fn accepted_keys(&self) -> Result<Option<Vec<String>>, Problem> {
        let url = self.cluster.url("openid/v1/jwks", &[]);
        let (http, request) = self.cluster.prepare(&self.credential, Method::GET, url)?;
        // This one path does not serve `application/json`.
        let accept = [(ACCEPT, HeaderValue::from_static("application/jwk-set+json"))];
        let response = http.send(request.headers(accept.into_iter().collect())).await?;
        if matches!(response.status.as_u16(), 401 | 403 | 404) {
            return Ok(None);
        }
        let set: Value = response.json()?;
        let keys = set["keys"].as_array().ok_or_else(|| response.unexpected())?;
        Ok(Some(keys.iter().filter_map(|key| Some(key["kid"].as_str()?.to_owned())).collect()))
    }

    /// Fails if the namespace is known not to exist. Many users may not ask.
    pub async fn require_namespace(&self, namespace: &str) -> Result<(), Problem> {
        let response = self.send(Method::GET, self.url(&[namespace]), None).await?;
        if response.is_definitely(StatusCode::NOT_FOUND) {
            return Err(Problem::lasting(format!("there is no namespace {namespace}"))
                .hint("check the namespace and the cluster"));
        }
        Ok(())
    }

    /// The URL of something in a namespace, which comes first in `names`.
    pub(super) fn url(&self, names: &[&str]) -> Url {
        self.cluster.url("api/v1/namespaces", names)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response, Problem> {
        self.cluster.send(&self.credential, method, url, body).await
    }

    /// Explains the failure of a request that needs this RBAC `right`.
    pub(super) fn explain(&self, response: &Response, right: &str) -> Problem {
        let (problem, origin) = (response.unexpected(), &self.origin);
        let account = self.credential.token.as_ref().and_then(|token| Claims::of(token).account);
        let is_from_proxy = response.header("x-api-cattle-auth") == Some("false")
            || response.parse::<Value>().is_none_or(|it| it["kind"] != "Status");
        match response.status {
            _ if problem.is_passing() => problem,
            _ if ClusterApi::refuses(response) && is_from_proxy && account.is_some() => {
                Problem::lasting(format!("a proxy, such as Rancher's, does not accept {origin}"))
                    .hint("use a --context that reaches the API server directly")
            }
            _ if ClusterApi::refuses(response) => Problem::lasting(format!(
                "the cluster does not accept {origin}"
            ))
            .hint("it has expired, was revoked or lost its signing key; give it a new credential"),
            // With impersonation, the right is not the token's own to hold.
            StatusCode::FORBIDDEN => match account.filter(|_| self.cluster.headers.is_empty()) {
                Some(account) => problem.hint(format!("grant the account {account} {right}")),
                None => problem.hint(format!("grant {origin} {right}")),
            },
            StatusCode::NOT_FOUND => problem.hint("check the name, the namespace and the cluster"),
            _ => problem,
        }
    }
}
