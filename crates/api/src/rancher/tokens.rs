//! Creating, reading and deleting tokens, through the v3 or the ext API.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kubecred_protocol::{Error, ErrorKind, Result, Timestamp};
use serde_json::{Value, json};
use url::Url;

use super::bearer::{Bearer, EXT_PREFIX, TokenApi};
use super::client::RancherClient;
use super::token_json::{NewSecret, TokenJson};
use super::token_record::TokenRecord;
use crate::http::{Method, Response, StatusCode};

/// Enough to delete thousands of tokens quickly, without overloading the server.
const CONCURRENT_DELETES: usize = 8;

/// A token with its secret, and with its times on the local clock.
pub struct Token {
    pub bearer: Bearer,
    pub record: TokenRecord,
    pub issued_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl Token {
    /// A token that the server created after the local time `start`. Counting its lifetime from
    /// then is safe whatever the server's clock says. One second is subtracted, because Rancher
    /// rounds the creation time down.
    pub(super) fn created_after(start: Timestamp, bearer: Bearer, record: TokenRecord) -> Self {
        let expires_at = record.ttl.map(|ttl| start + ttl - Duration::from_secs(1));
        Self { bearer, record, issued_at: start, expires_at }
    }
}

/// How far the deletion of several tokens got.
pub struct Deleted {
    /// The ids that Rancher says are gone.
    pub gone: HashSet<String>,
    /// How many of those existed.
    pub count: usize,
    pub result: Result<()>,
}

impl RancherClient {
    /// Uses the bearer's token API, or the ext API if the server has no v3 tokens.
    pub async fn create_token(
        &self,
        ttl: Duration,
        cluster: Option<&str>,
        description: &str,
    ) -> Result<Token> {
        self.create_in(self.bearer_api(), ttl, cluster, description).await
    }

    /// Creates a v3 token if the server lets this bearer, which for an ext bearer it does from
    /// Rancher 2.15. Rancher enforces the scope of v3 tokens only.
    pub async fn create_v3_token_if_possible(
        &self,
        ttl: Duration,
        cluster: Option<&str>,
        description: &str,
    ) -> Result<Token> {
        match self.create_in(TokenApi::V3, ttl, cluster, description).await {
            Err(error) if error.kind == ErrorKind::Permanent && self.has_ext_bearer() => {
                self.create_in(TokenApi::Ext, ttl, cluster, description).await
            }
            result => result,
        }
    }

    async fn create_in(
        &self,
        api: TokenApi,
        ttl: Duration,
        cluster: Option<&str>,
        description: &str,
    ) -> Result<Token> {
        let post = |api: TokenApi| async move {
            let body = creation_body(api, ttl, cluster, description);
            self.send(Method::POST, self.server.url(api.path(), &[]), Some(&body)).await
        };
        let sent_at = Timestamp::now();
        let mut response = post(api).await?;
        if api == TokenApi::V3 && response.status == StatusCode::NOT_FOUND {
            response = post(TokenApi::Ext).await?;
        }
        let failed = || response.to_error().context("cannot create a Rancher token");
        let record = response.json::<TokenJson>().map_err(|_| failed())?.into_record();
        let bearer = response.parse::<NewSecret>().and_then(|it| it.into_bearer(&record.id));
        Ok(Token::created_after(sent_at, bearer.ok_or_else(failed)?, record))
    }

    /// `None` if Rancher says that there is no such token.
    pub async fn read_token(&self, id: &str) -> Result<Option<TokenRecord>> {
        let response = self.send(Method::GET, self.token_url(id), None).await?;
        if response.is_true_miss(name_of(id)) {
            return Ok(None);
        }
        record_in(&response, id).map(Some)
    }

    /// Reads a token's record, authenticating with that token. `None` if the server lacks its API.
    pub async fn inspect_token(&self, bearer: &Bearer) -> Result<Option<Token>> {
        let client = self.with_bearer(bearer);
        let now = Timestamp::now();
        let response = client.send(Method::GET, self.token_url(bearer.id()), None).await?;
        if response.status == StatusCode::NOT_FOUND {
            // A token that authenticates exists, so this is an outage or a missing API.
            let api = client.bearer_api();
            if client.lacks_api(api, &client.get(api.path(), &[]).await?) {
                return Ok(None);
            }
        }
        let record = record_in(&response, bearer.id())?;
        Ok(Some(Token {
            bearer: bearer.clone(),
            issued_at: record.created.map_or(now, |time| response.local_time(time)),
            expires_at: record.expires().map(|time| response.local_time(time)),
            record,
        }))
    }

    /// Succeeds only if Rancher says that the token is gone. Returns whether it existed.
    pub async fn delete_token(&self, id: &str) -> Result<bool> {
        let response = self.send(Method::DELETE, self.token_url(id), None).await?;
        if response.confirms_deletion(name_of(id)) {
            Ok(true)
        } else if response.is_true_miss(name_of(id)) {
            Ok(false)
        } else {
            Err(token_error(&response).context(format!("cannot delete token {id}")))
        }
    }

    /// Stops at the first error.
    pub async fn delete_tokens(&self, ids: Vec<String>) -> Deleted {
        let mut deleted = Deleted { gone: HashSet::new(), count: 0, result: Ok(()) };
        let mut replies = stream::iter(ids)
            .map(|id| async move { (self.delete_token(&id).await, id) })
            .buffer_unordered(CONCURRENT_DELETES);
        while let Some((reply, id)) = replies.next().await {
            match reply {
                Ok(existed) => {
                    deleted.count += usize::from(existed);
                    deleted.gone.insert(id);
                }
                Err(error) => return Deleted { result: Err(error), ..deleted },
            }
        }
        deleted
    }

    /// Like [`Self::delete_token`], for the token that this client authenticates with.
    pub async fn delete_bearer_token(&self) -> Result<bool> {
        match self.delete_token(self.bearer_id()).await {
            // The server may lack the v3 API. For an ext bearer, logging out deletes nothing.
            Err(error) if error.kind == ErrorKind::Transient && !self.has_ext_bearer() => {
                self.log_out("/v1/logout").await.map(|()| true)
            }
            // Rancher does not let a dashboard session delete itself.
            Err(error) if error.kind == ErrorKind::Permanent && !self.has_ext_bearer() => {
                self.log_out("/v3/tokens?action=logout").await.map(|()| true).or(Err(error))
            }
            result => result,
        }
    }

    /// Empty if the client has no bearer.
    pub fn bearer_id(&self) -> &str {
        self.bearer.as_ref().map_or("", Bearer::id)
    }

    pub fn has_ext_bearer(&self) -> bool {
        self.bearer_api() == TokenApi::Ext
    }

    /// Whether token `id` and this client's bearer belong to different token APIs. Rancher may then
    /// refuse to show or delete the token.
    pub fn uses_other_token_api(&self, id: &str) -> bool {
        TokenApi::of(id) != self.bearer_api()
    }

    /// Deletes a v3 bearer's token at one of Rancher's logout paths.
    async fn log_out(&self, path: &str) -> Result<()> {
        let response = self.send(Method::POST, self.server.url(path, &[]), None).await?;
        if response.status.is_success() && response.text().is_empty() {
            return Ok(());
        }
        Err(Error { kind: ErrorKind::Transient, ..response.to_error() })
    }

    fn token_url(&self, id: &str) -> Url {
        self.server.url(TokenApi::of(id).path(), &[name_of(id)])
    }
}

fn name_of(id: &str) -> &str {
    id.strip_prefix(EXT_PREFIX).unwrap_or(id)
}

fn creation_body(api: TokenApi, ttl: Duration, cluster: Option<&str>, description: &str) -> Value {
    // A ttl of 0 would mean the server's maximum, or no expiry.
    let mut fields = json!({"ttl": ttl.as_secs().max(1) * 1000, "description": description});
    if let Some(id) = cluster {
        let name = if api == TokenApi::V3 { "clusterId" } else { "clusterName" };
        fields[name] = json!(id);
    }
    if api == TokenApi::Ext {
        return json!({"apiVersion": "ext.cattle.io/v1", "kind": "Token", "spec": fields});
    }
    fields["type"] = json!("token");
    fields
}

fn record_in(response: &Response, id: &str) -> Result<TokenRecord> {
    let record = response.json::<TokenJson>().ok().map(TokenJson::into_record);
    record.filter(|record| record.id == id).ok_or_else(|| token_error(response))
}

/// The error for a request about one token. A 404 that is not a true miss is an outage.
fn token_error(response: &Response) -> Error {
    let error = response.to_error();
    if response.status == StatusCode::NOT_FOUND && error.kind == ErrorKind::Permanent {
        return Error::transient(error.message).hint("the server may be down; try again shortly");
    }
    error
}
