//! Making bound service account tokens with the `TokenRequest` API.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use kubecred_protocol::{Error, Result, Secret, Timestamp};

use super::{KubeClient, NamespacedName, TokenClaims};
use crate::http::{Method, Response, StatusCode};

/// The API server refuses to make a shorter token.
pub const MIN_TOKEN_TTL: Duration = Duration::from_mins(10);

/// The token to ask for.
#[derive(Clone)]
pub struct TokenSpec {
    pub account: NamespacedName,
    pub audiences: Vec<String>,
    pub bound_object: Option<BoundObjectReference>,
    pub ttl: Duration,
}

impl TokenSpec {
    /// A token whose audience is the API server, and which is bound to no other object.
    pub fn for_api_server(account: NamespacedName, ttl: Duration) -> Self {
        Self { account, audiences: Vec::new(), bound_object: None, ttl }
    }
}

pub struct BoundToken {
    pub token: Secret,
    pub claims: TokenClaims,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    /// The lifetime that the server granted, which may differ from the requested one.
    pub ttl: Duration,
}

/// Why no token was made. Each variant holds the error to show.
pub enum TokenRequestError {
    /// The API server rejected the client's credential.
    Unauthenticated(Error),
    /// The account or the bound object no longer exists.
    ObjectGone(Error),
    Other(Error),
}

impl From<Error> for TokenRequestError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<TokenRequestError> for Error {
    fn from(failure: TokenRequestError) -> Self {
        use TokenRequestError::{ObjectGone, Other, Unauthenticated};
        let (Unauthenticated(error) | ObjectGone(error) | Other(error)) = failure;
        error
    }
}

impl KubeClient {
    pub async fn request_token(&self, spec: &TokenSpec) -> Result<BoundToken, TokenRequestError> {
        let NamespacedName { namespace, name } = &spec.account;
        let url = self.endpoint.namespaced_url(namespace, &["serviceaccounts", name, "token"]);
        let body = TokenRequest {
            spec: TokenRequestSpec {
                audiences: spec.audiences.clone(),
                bound_object_ref: spec.bound_object.clone(),
                expiration_seconds: spec.ttl.max(MIN_TOKEN_TTL).as_secs().try_into().ok(),
            },
            ..TokenRequest::default()
        };
        let response = self.send(Method::POST, url, |request| request.json(&body)).await?;
        let granted: TokenRequest =
            response.json().map_err(|_| self.token_request_error(spec, &response))?;
        let status = granted.status.filter(|status| !status.token.is_empty());
        let status = status.ok_or_else(|| response.to_error())?;
        let expires_at = response.local_time(status.expiration_timestamp.0);
        let seconds = granted.spec.expiration_seconds.and_then(|seconds| seconds.try_into().ok());
        let token = Secret::from(status.token);
        let issued_at = response.received_at;
        let ttl = seconds.map_or(expires_at.since(issued_at), Duration::from_secs);
        Ok(BoundToken { claims: TokenClaims::parse(&token), token, issued_at, expires_at, ttl })
    }

    fn token_request_error(&self, spec: &TokenSpec, response: &Response) -> TokenRequestError {
        let NamespacedName { namespace, name } = &spec.account;
        let permission = format!("`create` on serviceaccounts/token for {name} in {namespace}");
        let error = self.explain_failure(response, &permission);
        let error = error.context(format!("cannot make a token for {}", spec.account));
        // A conflict means that another object now has the bound object's name.
        let has_uid = spec.bound_object.as_ref().is_some_and(|object| object.uid.is_some());
        let was_replaced = has_uid && response.is_api_error(StatusCode::CONFLICT);
        if response.is_api_error(StatusCode::UNAUTHORIZED) {
            TokenRequestError::Unauthenticated(error)
        } else if was_replaced || response.is_api_error(StatusCode::NOT_FOUND) {
            TokenRequestError::ObjectGone(error)
        } else {
            TokenRequestError::Other(error)
        }
    }
}
