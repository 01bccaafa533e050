//! Sending requests to an API server with one credential, and explaining its refusals.

use kubecred_protocol::{Credential, Error, Result, Secret};
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::Value;
use url::Url;

use super::{ClusterEndpoint, NamespacedName, TokenClaims};
use crate::http::{
    ConnectionConfig, HttpPool, Method, RequestBuilder, Response, ResponseLimit, StatusCode,
};

#[derive(Clone)]
pub struct KubeClient {
    http: HttpPool,
    pub endpoint: ClusterEndpoint,
    pub credential: Credential,
    /// How messages name the credential, such as "context `prod`".
    pub description: String,
}

impl KubeClient {
    pub fn new(http: &HttpPool, endpoint: ClusterEndpoint, credential: Credential) -> Self {
        Self { http: http.clone(), endpoint, credential, description: "the credential".into() }
    }

    pub fn described_as(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// A client for the same cluster that sends this token, and impersonates nobody.
    pub fn with_token(&self, token: &Secret) -> Self {
        let endpoint = self.endpoint.without_impersonation();
        Self::new(&self.http, endpoint, Credential::bearer(token.clone()))
    }

    /// The service account that the client's token belongs to, if any.
    pub fn service_account(&self) -> Option<NamespacedName> {
        TokenClaims::parse(self.credential.token.as_ref()?).account
    }

    /// Returns a response of any status.
    pub async fn get(&self, path: &str) -> Result<Response> {
        self.send(Method::GET, self.endpoint.url(path, &[]), |request| request).await
    }

    /// Whether the server accepts the credential. `GET /api` is the cheapest request that is closed
    /// to anonymous users.
    pub async fn check_credential(&self) -> Result<bool> {
        let response = self.get("api").await?;
        match response.status {
            _ if is_unauthenticated(&response) => Ok(false),
            StatusCode::OK | StatusCode::FORBIDDEN => Ok(true),
            _ => Err(response.to_error()),
        }
    }

    /// Whether the API server itself rejects the credential. A rejection by a proxy does not count,
    /// because Rancher's proxy rejects even valid service account tokens.
    pub async fn is_rejected_by_api_server(&self) -> Result<bool> {
        let response = self.get("api").await?;
        Ok(response.status == StatusCode::UNAUTHORIZED && has_status_body(&response))
    }

    /// The ids of the service account signing keys that the cluster accepts, or `None` if this
    /// credential cannot read the key set.
    pub async fn accepted_key_ids(&self) -> Result<Option<Vec<String>>> {
        // This path does not serve `application/json`.
        let accept = [(ACCEPT, HeaderValue::from_static("application/jwk-set+json"))];
        let with_accept = |request: RequestBuilder| request.headers(accept.into_iter().collect());
        let url = self.endpoint.url("openid/v1/jwks", &[]);
        let response = self.send(Method::GET, url, with_accept).await?;
        if matches!(response.status.as_u16(), 401 | 403 | 404) {
            return Ok(None);
        }
        let key_set: Value = response.json()?;
        let keys = key_set["keys"].as_array().ok_or_else(|| response.to_error())?;
        Ok(Some(keys.iter().filter_map(|key| Some(key["kid"].as_str()?.to_owned())).collect()))
    }

    /// Sends a request with the credential, after `customize` has added its body or headers.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        customize: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let Credential { token, client_certificate_data, client_key_data } = &self.credential;
        let client_certificate = client_certificate_data.clone().zip(client_key_data.clone());
        let config = ConnectionConfig { client_certificate, ..self.endpoint.connection.clone() };
        let http = self.http.client(&config)?;
        let is_list = url.query_pairs().any(|(name, _)| name == "limit");
        let limit = if is_list { ResponseLimit::List } else { ResponseLimit::Object };
        let mut request = http.request(method, url, token.as_ref());
        for (name, value) in &self.endpoint.headers {
            request = request.header(name, value);
        }
        http.send_with_limit(customize(request), limit).await
    }

    /// The error for a failed request that needs this RBAC `permission`.
    pub fn explain_failure(&self, response: &Response, permission: &str) -> Error {
        let error = response.to_error();
        let description = &self.description;
        let account = self.service_account();
        let is_from_proxy = is_rejected_by_rancher(response) || !has_status_body(response);
        match response.status {
            _ if error.is_transient() => error,
            _ if is_unauthenticated(response) && is_from_proxy && account.is_some() => {
                let cause = format!("a proxy, such as Rancher's, does not accept {description}");
                Error::permanent(cause).hint("use a --context that reaches the API server directly")
            }
            _ if is_unauthenticated(response) => Error::permanent(format!(
                "the cluster does not accept {description}"
            ))
            .hint("it has expired, was revoked or lost its signing key; give it a new credential"),
            // With impersonation, the permission is checked for the impersonated user.
            StatusCode::FORBIDDEN => match account {
                Some(account) if self.endpoint.headers.is_empty() => {
                    error.hint(format!("grant the account {account} {permission}"))
                }
                _ => error.hint(format!("grant {description} {permission}")),
            },
            StatusCode::NOT_FOUND => error.hint("check the name, the namespace and the cluster"),
            _ => error,
        }
    }
}

/// Whether the credential was not accepted. Rancher's proxy answers 403 for that, with a header.
pub fn is_unauthenticated(response: &Response) -> bool {
    response.status == StatusCode::UNAUTHORIZED
        || response.status == StatusCode::FORBIDDEN && is_rejected_by_rancher(response)
}

fn is_rejected_by_rancher(response: &Response) -> bool {
    response.header("x-api-cattle-auth") == Some("false")
}

/// Whether the body is a `Status` object, as the API server's errors are.
fn has_status_body(response: &Response) -> bool {
    response.error_body().is_some_and(|body| body["kind"] == "Status")
}
