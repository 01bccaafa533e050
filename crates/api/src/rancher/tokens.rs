//! Creating, reading, listing and deleting tokens, through the v3 or the ext API.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use kubecred_protocol::{Error, ErrorKind, Result, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use url::Url;

use super::bearer::{Bearer, EXT_PREFIX, TokenApi};
use super::client::{MAX_PAGES, RancherClient};
use super::token_record::{TokenRecord, TokenResource};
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

impl RancherClient {
    /// Uses the bearer's token API, or the ext API if the server has no v3 tokens.
    pub async fn create_token(
        &self,
        ttl: Duration,
        cluster: Option<&str>,
        description: &str,
    ) -> Result<Token> {
        // A ttl of 0 would mean the server's maximum, or no expiry.
        let ttl = ttl.as_secs().max(1) * 1000;
        let post = |api: TokenApi| async move {
            let mut fields = json!({"ttl": ttl, "description": description});
            let body = if api == TokenApi::V3 {
                fields["type"] = json!("token");
                cluster.inspect(|id| fields["clusterId"] = json!(id));
                fields
            } else {
                cluster.inspect(|id| fields["clusterName"] = json!(id));
                json!({"apiVersion": "ext.cattle.io/v1", "kind": "Token", "spec": fields})
            };
            let (url, sent_at) = (self.server.url(api.path(), &[]), Timestamp::now());
            Ok::<_, Error>((sent_at, self.send(Method::POST, url, Some(&body)).await?))
        };
        let (mut sent_at, mut response) = post(self.bearer_api()).await?;
        if self.bearer_api() == TokenApi::V3 && response.status == StatusCode::NOT_FOUND {
            (sent_at, response) = post(TokenApi::Ext).await?;
        }
        let failed = |error: Error| error.context("cannot create a Rancher token");
        let (record, secret) = response.json::<TokenResource>().map_err(failed)?.into_parts();
        let bearer = secret.and_then(|secret| Bearer::parse(secret.expose()).ok());
        let bearer = bearer.ok_or_else(|| failed(response.to_error()))?;
        Ok(Token::created_after(sent_at, bearer, record))
    }

    /// `None` if Rancher says that there is no such token.
    pub async fn read_token(&self, id: &str) -> Result<Option<TokenRecord>> {
        Ok(self.get_token(id).await?.map(|(record, _)| record))
    }

    /// Reads a token's record, authenticating with that token. `None` if the server lacks its API.
    pub async fn inspect_token(&self, bearer: &Bearer) -> Result<Option<Token>> {
        let now = Timestamp::now();
        let found = self.with_bearer(bearer).get_token(bearer.id()).await?;
        Ok(found.map(|(record, response)| Token {
            bearer: bearer.clone(),
            issued_at: record.created.map_or(now, |time| response.local_time(time)),
            expires_at: record.expires().map(|time| response.local_time(time)),
            record,
        }))
    }

    /// Returns whether the token existed.
    pub async fn delete_token(&self, id: &str) -> Result<bool> {
        let response = self.send(Method::DELETE, self.token_url(id), None).await?;
        // A sign-in page in front of Rancher answers 200 to any request, but with HTML.
        let is_from_api = response.text().is_empty() || response.parse::<IgnoredAny>().is_some();
        if response.status.is_success() && is_from_api {
            Ok(true)
        } else if response.is_api_error(StatusCode::NOT_FOUND) {
            Ok(false)
        } else {
            Err(response.to_error().context(format!("cannot delete token {id}")))
        }
    }

    /// Returns how many of the tokens existed.
    pub async fn delete_tokens(&self, ids: Vec<String>) -> Result<usize> {
        stream::iter(ids)
            .map(|id| async move { self.delete_token(&id).await })
            .buffer_unordered(CONCURRENT_DELETES)
            .try_fold(0, |count, existed| async move { Ok(count + usize::from(existed)) })
            .await
    }

    /// Deletes the token that this client authenticates with. Returns whether it still existed.
    pub async fn delete_bearer_token(&self) -> Result<bool> {
        let id = self.bearer.as_ref().map(Bearer::id).unwrap_or_default();
        let deleted = match self.delete_token(id).await {
            // A token that authenticates exists, so a 404 means that the server has no v3 API.
            Ok(false) | Err(Error { kind: ErrorKind::Transient, .. }) => {
                self.log_out().await.map(|()| true)
            }
            result => result,
        };
        match deleted {
            Err(error) if error.kind == ErrorKind::LoginEnded => Ok(false),
            result => result,
        }
    }

    pub fn has_ext_bearer(&self) -> bool {
        self.bearer_api() == TokenApi::Ext
    }

    /// Whether token `id` and this client's bearer belong to different token APIs. Rancher may then
    /// refuse to show or delete the token.
    pub fn uses_other_token_api(&self, id: &str) -> bool {
        TokenApi::of(id) != self.bearer_api()
    }

    /// All of `user`'s tokens, from both APIs. The ext API can be down while the rest of Rancher
    /// works; the result is then the v3 tokens, and the ext API's error.
    pub async fn list_tokens(&self, user: &str) -> Result<(Vec<TokenRecord>, Option<Error>)> {
        let (v3, ext) = tokio::join!(self.list_v3_tokens(), self.list_ext_tokens());
        Ok(match (v3?, ext) {
            (Some(records), Err(error)) if error.is_transient() => (records, Some(error)),
            (v3, ext) => (filter_by_user([v3.unwrap_or_default(), ext?].concat(), user), None),
        })
    }

    /// `user`'s tokens in the one API that [`Self::create_token`] uses.
    pub async fn list_tokens_of_own_api(&self, user: &str) -> Result<Vec<TokenRecord>> {
        if !self.has_ext_bearer()
            && let Some(records) = self.list_v3_tokens().await?
        {
            return Ok(records);
        }
        Ok(filter_by_user(self.list_ext_tokens().await?, user))
    }

    /// `None` if the server has no v3 tokens, or does not let the bearer list them.
    pub async fn list_v3_tokens(&self) -> Result<Option<Vec<TokenRecord>>> {
        self.list_tokens_in(TokenApi::V3).await
    }

    async fn list_ext_tokens(&self) -> Result<Vec<TokenRecord>> {
        let listed = self.list_tokens_in(TokenApi::Ext).await;
        Ok(listed.map_err(|error| error.context("cannot list ext tokens"))?.unwrap_or_default())
    }

    async fn list_tokens_in(&self, api: TokenApi) -> Result<Option<Vec<TokenRecord>>> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(alias = "items")]
            data: Option<Vec<TokenResource>>,
            metadata: Option<PageMetadata>,
        }
        #[derive(Deserialize)]
        struct PageMetadata {
            r#continue: Option<String>,
        }
        let (mut records, mut url) = (Vec::new(), self.server.url(api.path(), &[]));
        for _ in 0..MAX_PAGES {
            let page: Page = match self.send(Method::GET, url.clone(), None).await {
                Err(error) if error.kind == ErrorKind::Permanent && api != self.bearer_api() => {
                    return Ok(None);
                }
                Ok(response) if response.status == 404 || response.status == 403 => {
                    return Ok(None);
                }
                response => response?.json()?,
            };
            records.extend(page.data.into_iter().flatten().map(|token| token.into_parts().0));
            let next = page.metadata.and_then(|it| it.r#continue).filter(|next| !next.is_empty());
            let Some(next) = next else { break };
            url.query_pairs_mut().clear().append_pair("continue", &next);
        }
        Ok(Some(records))
    }

    async fn get_token(&self, id: &str) -> Result<Option<(TokenRecord, Response)>> {
        let response = self.send(Method::GET, self.token_url(id), None).await?;
        if response.is_api_error(StatusCode::NOT_FOUND) {
            return Ok(None);
        }
        Ok(Some((response.json::<TokenResource>()?.into_parts().0, response)))
    }

    /// Deletes the bearer's token without using either token API.
    async fn log_out(&self) -> Result<()> {
        let response = self.send(Method::POST, self.server.url("/v1/logout", &[]), None).await?;
        if response.status.is_success() && response.text().is_empty() {
            return Ok(());
        }
        Err(Error { kind: ErrorKind::Transient, ..response.to_error() })
    }

    fn token_url(&self, id: &str) -> Url {
        self.server.url(TokenApi::of(id).path(), &[id.strip_prefix(EXT_PREFIX).unwrap_or(id)])
    }
}

/// The ext API shows an administrator every user's tokens. A list with only one user is not
/// filtered, because `user` is a guess if the bearer's record could not be read.
fn filter_by_user(mut records: Vec<TokenRecord>, user: &str) -> Vec<TokenRecord> {
    if records.windows(2).any(|pair| pair[0].user != pair[1].user) {
        records.retain(|token| !token.is_ext() || token.user == user);
    }
    records
}
