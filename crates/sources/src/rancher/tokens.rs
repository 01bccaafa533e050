//! Creating, reading, listing and deleting tokens, through v3 or the ext API.

use std::time::Duration;

use kubecred_protocol::{Kind, Moment, Problem};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::Bearer;
use super::api::Api;
use super::token_record::{TokenRecord, WireToken};
use crate::http::{Method, Response, StatusCode};

pub const V3: &str = "/v3/tokens";
pub const EXT: &str = "/apis/ext.cattle.io/v1/tokens";
/// Stops a server that pages for ever.
pub const PAGE_LIMIT: usize = 1000;

/// A token whose secret we have, with its times on the local clock.
pub struct Token {
    pub bearer: Bearer,
    pub record: TokenRecord,
    pub issued_at: Moment,
    pub expires_at: Option<Moment>,
}

impl Token {
    /// For a token that the server made after `asked_at`. Counting from then needs no agreement
    /// between clocks. Rancher rounds its start down, which can cost a second.
    pub fn fresh(bearer: Bearer, record: TokenRecord, asked_at: Moment) -> Self {
        let expires_at = record.ttl.map(|ttl| asked_at + ttl - Duration::from_secs(1));
        Self { bearer, record, issued_at: asked_at, expires_at }
    }
}

impl Api {
    pub async fn create_token(
        &self,
        ttl: Duration,
        cluster: Option<&str>,
        description: &str,
    ) -> Result<Token, Problem> {
        // A ttl of 0 would mean the server's maximum, or for ever.
        let ttl = ttl.as_secs().max(1) * 1000;
        let mut asked_at = Moment::now();
        let mut response = None;
        if !self.holds_ext() {
            let mut body = json!({"type": "token", "ttl": ttl, "description": description});
            cluster.inspect(|id| body["clusterId"] = json!(id));
            let reply = self.send(Method::POST, self.server.url(V3, &[]), Some(&body)).await?;
            response = Some(reply).filter(|reply| reply.status != StatusCode::NOT_FOUND);
        }
        let response = if let Some(response) = response {
            response
        } else {
            let mut spec = json!({"ttl": ttl, "description": description});
            cluster.inspect(|id| spec["clusterName"] = json!(id));
            let body = json!({"apiVersion": "ext.cattle.io/v1", "kind": "Token", "spec": spec});
            asked_at = Moment::now();
            self.send(Method::POST, self.server.url(EXT, &[]), Some(&body)).await?
        };
        let attempt = |problem: Problem| problem.context("cannot create a Rancher token");
        let (record, secret) = response.json::<WireToken>().map_err(attempt)?.read();
        let bearer = secret.and_then(|secret| Bearer::parse(secret.expose()).ok());
        Ok(Token::fresh(bearer.ok_or_else(|| attempt(response.unexpected()))?, record, asked_at))
    }

    /// `None` if Rancher says that there is no such token.
    pub async fn read_token(&self, id: &str) -> Result<Option<(TokenRecord, Response)>, Problem> {
        let response = self.send(Method::GET, self.token_url(id), None).await?;
        if response.is_definitely(StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        Ok(Some((response.json::<WireToken>()?.read().0, response)))
    }

    /// Whether there was such a token.
    pub async fn delete_token(&self, id: &str) -> Result<bool, Problem> {
        let response = self.send(Method::DELETE, self.token_url(id), None).await?;
        // A sign-in page in front of Rancher says 200 to anything.
        let is_api = response.text().is_empty() || response.parse::<serde_json::Value>().is_some();
        match response.status {
            status if status.is_success() && is_api => Ok(true),
            _ if response.is_definitely(StatusCode::NOT_FOUND) => Ok(false),
            _ => Err(response.unexpected().context(format!("cannot delete token {id}"))),
        }
    }

    /// Deletes the calling token. Returns whether it was still there.
    pub async fn delete_own_token(&self) -> Result<bool, Problem> {
        let id = self.bearer.as_ref().map(Bearer::id).unwrap_or_default();
        let deleted = async {
            match self.delete_token(id).await {
                Ok(true) => return Ok(true),
                Err(problem)
                    if problem.kind != Kind::LoginEnded && problem.kind != Kind::Passing =>
                {
                    return Err(problem);
                }
                Err(problem) if problem.kind == Kind::LoginEnded => return Ok(false),
                // A token that authenticates exists, so a 404 means that v3 tokens are gone.
                _ => {}
            }
            let response =
                self.send(Method::POST, self.server.url("/v1/logout", &[]), None).await?;
            let done = response.status.is_success() && response.text().is_empty();
            if done {
                Ok(true)
            } else {
                Err(Problem { kind: Kind::Passing, ..response.unexpected() })
            }
        };
        match deleted.await {
            Err(problem) if problem.kind == Kind::LoginEnded => Ok(false),
            result => result,
        }
    }

    /// All of `user`'s tokens, of both APIs.
    pub async fn list_tokens(&self, user: &str) -> Result<Vec<TokenRecord>, Problem> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(alias = "items")]
            data: Option<Vec<WireToken>>,
            #[serde(default)]
            metadata: serde_json::Value,
        }
        let mut records = Vec::new();
        for path in [V3, EXT] {
            let mut url = self.server.url(path, &[]);
            for _ in 0..PAGE_LIMIT {
                let page: Page = match self.send(Method::GET, url.clone(), None).await {
                    Err(it) if it.kind == Kind::Lasting && self.holds_ext() != (path == EXT) => {
                        break;
                    }
                    Ok(reply) if reply.status == 404 || reply.status == 403 => break,
                    reply => reply?.json()?,
                };
                records.extend(page.data.into_iter().flatten().map(|token| token.read().0));
                match page.metadata["continue"].as_str().filter(|next| !next.is_empty()) {
                    Some(next) => drop(url.query_pairs_mut().clear().append_pair("continue", next)),
                    None => break,
                }
            }
        }
        // The ext API shows an administrator everyone's. Anyone else's list needs no sifting,
        // which matters when the login's own record, and so its user, could not be read.
        if records.windows(2).any(|pair| pair[0].user != pair[1].user) {
            records.retain(|record| !record.id.starts_with("ext/") || record.user == user);
        }
        Ok(records)
    }

    /// Whether the token is not of the same API as the caller's, which may then be refused.
    pub fn is_of_other_api(&self, id: &str) -> bool {
        self.holds_ext() != id.starts_with("ext/")
    }

    pub fn holds_ext(&self) -> bool {
        self.bearer.as_ref().is_some_and(Bearer::is_ext)
    }

    fn token_url(&self, id: &str) -> Url {
        match id.strip_prefix("ext/") {
            Some(name) => self.server.url(EXT, &[name]),
            None => self.server.url(V3, &[id]),
        }
    }
}
