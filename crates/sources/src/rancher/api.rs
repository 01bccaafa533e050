//! Requests to one Rancher server.

use kubecred_protocol::{Kind, Problem};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::tokens::{EXT, V3};
use super::{Bearer, Server};
use crate::http::{Http, Method, Response, Route, StatusCode};

#[derive(Clone)]
pub struct Api {
    pub server: Server,
    pub route: Route,
    pub bearer: Option<Bearer>,
    http: Http,
}

impl Api {
    pub fn new(server: &Server, route: Route) -> Result<Self, Problem> {
        Ok(Self { server: server.clone(), http: route.open()?, route, bearer: None })
    }

    pub fn with(&self, bearer: &Bearer) -> Self {
        Self { bearer: Some(bearer.clone()), ..self.clone() }
    }

    /// Rancher's own 401 to a bearer is a [`Kind::LoginEnded`] problem. Any other status is a
    /// response.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Response, Problem> {
        // Until 2.15, v3's token API refuses a valid ext key.
        let is_foreign = match &self.bearer {
            Some(bearer) if bearer.is_ext() => url.path().starts_with(V3),
            _ => url.path().starts_with(EXT),
        };
        let request = self.http.request(method, url, self.bearer.as_ref().map(Bearer::secret));
        let request = body.into_iter().fold(request, crate::http::RequestBuilder::json);
        let response = self.http.send(request).await.map_err(|problem| match problem.kind {
            Kind::UnknownAuthority => problem.hint(format!(
                "run `kubecred login {}` on a terminal to see its CA, or add --cacerts FILE",
                self.server
            )),
            _ => problem,
        })?;
        if self.bearer.is_some() && response.is_definitely(StatusCode::UNAUTHORIZED) {
            if is_foreign {
                return Err(Problem::lasting("this Rancher does not let a token of one API (v3 or ext) manage those of the other")
                    .hint("log in with a password, or a key of the other kind, to do this"));
            }
            let reason =
                "Rancher refused its token, which was deleted, was disabled or has expired";
            return Err(Problem::new(Kind::LoginEnded, reason));
        }
        Ok(response)
    }

    pub async fn get(&self, path: &str, names: &[&str]) -> Result<Response, Problem> {
        self.send(Method::GET, self.server.url(path, names), None).await
    }

    /// `None` if Rancher has no such thing, or will not show it to this user.
    pub async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        name: &str,
    ) -> Result<Option<T>, Problem> {
        let response = self.get(path, &[name]).await?;
        if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&response.status) {
            return Ok(None);
        }
        response.json().map(Some)
    }
}
