//! Sending requests to one Rancher server. The other files of this module add the calls.

use kubecred_protocol::{Error, ErrorKind, Result, Secret};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::bearer::{Bearer, TokenApi};
use super::server::Server;
use crate::http::{
    ConnectionConfig, HttpClient, HttpPool, Method, Response, ResponseLimit, StatusCode,
};

#[derive(Clone)]
pub struct RancherClient {
    pub server: Server,
    pub connection: ConnectionConfig,
    /// The token that authenticates this client's requests.
    pub bearer: Option<Bearer>,
    /// An access token of Rancher's OIDC provider, which is sent if there is no `bearer`.
    access_token: Option<Secret>,
    http: HttpClient,
}

impl RancherClient {
    /// A client whose requests are anonymous.
    pub fn new(pool: &HttpPool, server: &Server, connection: ConnectionConfig) -> Result<Self> {
        let http = pool.client(&connection)?;
        Ok(Self { server: server.clone(), connection, bearer: None, access_token: None, http })
    }

    pub fn with_bearer(&self, bearer: &Bearer) -> Self {
        Self { bearer: Some(bearer.clone()), ..self.clone() }
    }

    pub fn with_access_token(&self, token: Secret) -> Self {
        Self { bearer: None, access_token: Some(token), ..self.clone() }
    }

    /// The token API that this client's bearer belongs to. Only the ext API takes an access token.
    pub(super) fn bearer_api(&self) -> TokenApi {
        let without_bearer = if self.access_token.is_some() { TokenApi::Ext } else { TokenApi::V3 };
        self.bearer.as_ref().map_or(without_bearer, |bearer| TokenApi::of(bearer.id()))
    }

    /// If Rancher answers a bearer with 401, that is an [`ErrorKind::LoginEnded`] error. Any other
    /// status is returned as a response.
    pub async fn send(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Response> {
        let limit = response_limit(&method, &url);
        let mut request = self.http.request(method, url.clone(), self.secret());
        if let Some(body) = body {
            request = request.json(body);
        }
        let sent = self.http.send_with_limit(request, limit).await;
        self.check_token_accepted(&url, sent.map_err(|error| self.with_ca_hint(error))?)
    }

    /// Gets a list that may be long, and parses it as it arrives. Errors are those of
    /// [`Self::send`].
    pub(super) async fn get_and_parse_list<T: DeserializeOwned + Send + 'static>(
        &self,
        url: Url,
    ) -> Result<(Response, Option<T>)> {
        let request = self.http.request(Method::GET, url.clone(), self.secret());
        let sent = self.http.send_and_parse_list(request).await;
        let (response, list) = sent.map_err(|error| self.with_ca_hint(error))?;
        Ok((self.check_token_accepted(&url, response)?, list))
    }

    fn secret(&self) -> Option<&Secret> {
        self.bearer.as_ref().map(Bearer::secret).or(self.access_token.as_ref())
    }

    fn with_ca_hint(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::UnknownCa => error.hint(format!(
                "run `kubecred login {}` on a terminal to see its CA, or add --cacerts FILE",
                self.server
            )),
            _ => error,
        }
    }

    fn check_token_accepted(&self, url: &Url, response: Response) -> Result<Response> {
        if self.secret().is_none() || !response.is_api_error(StatusCode::UNAUTHORIZED) {
            return Ok(response);
        }
        let is_other_token_api = TokenApi::ALL
            .iter()
            .any(|api| *api != self.bearer_api() && url.path().starts_with(api.path()));
        // Before Rancher 2.15, the v3 token API answers 401 even to a valid ext token.
        if is_other_token_api {
            let message = "this Rancher does not let a token of one API (v3 or ext) manage those of the other";
            return Err(Error::permanent(message)
                .hint("log in with a password, or a key of the other kind, to do this"));
        }
        let message = "Rancher refused its token, which was deleted, was disabled or has expired";
        Err(Error::new(ErrorKind::LoginEnded, message))
    }

    pub async fn get(&self, path: &str, segments: &[&str]) -> Result<Response> {
        self.send(Method::GET, self.server.url(path, segments), None).await
    }

    /// `None` if the resource does not exist, or this user may not see it.
    pub(super) async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let response = self.get(path, &[name]).await?;
        if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&response.status) {
            return Ok(None);
        }
        response.json().map(Some)
    }
}

/// Only the lists of clusters and settings can be large.
fn response_limit(method: &Method, url: &Url) -> ResponseLimit {
    let is_list = *method == Method::GET && ["/v3/clusters", "/v3/settings"].contains(&url.path());
    if is_list { ResponseLimit::List } else { ResponseLimit::Object }
}
