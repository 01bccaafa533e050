//! Listing a user's tokens.
//!
//! A user may have thousands, so a list is parsed as it arrives.

use std::collections::HashSet;

use kubecred_protocol::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bearer::TokenApi;
use super::client::RancherClient;
use super::token_json::TokenJson;
use super::token_record::TokenRecord;
use crate::http::{Page, Pages, Response, StatusCode};

#[derive(Default)]
pub struct LiveTokens {
    pub ids: HashSet<String>,
    /// The length of the server's list, which also has disabled and expired tokens.
    pub listed: usize,
}

/// A token's id, if the token works. The daemon lists often, so it keeps no more than this.
#[derive(Deserialize)]
#[serde(from = "TokenJson")]
struct LiveId(Option<String>);

impl From<TokenJson> for LiveId {
    fn from(json: TokenJson) -> Self {
        let record = json.into_record();
        Self(record.is_live().then_some(record.id))
    }
}

#[derive(Deserialize)]
#[serde(from = "TokenJson")]
struct Listed(TokenRecord);

impl From<TokenJson> for Listed {
    fn from(json: TokenJson) -> Self {
        Self(json.into_record())
    }
}

impl RancherClient {
    /// The working tokens in the API that token `id` belongs to.
    pub async fn live_tokens(&self, id: &str) -> Result<LiveTokens> {
        let tokens = self.list::<LiveId>(TokenApi::of(id)).await?.unwrap_or_default();
        let listed = tokens.len();
        Ok(LiveTokens { ids: tokens.into_iter().filter_map(|token| token.0).collect(), listed })
    }

    /// All of `user`'s tokens, from both APIs. The ext API can be down while the rest of Rancher
    /// works; the result is then the v3 tokens, and the ext API's error.
    pub async fn list_tokens(&self, user: &str) -> Result<(Vec<TokenRecord>, Option<Error>)> {
        let (v3, ext) = tokio::join!(self.list_v3_tokens(), self.list_ext_tokens(user));
        match (v3?, ext) {
            (Some(v3), Err(error)) if error.is_transient() => Ok((v3, Some(error))),
            (_, Err(error)) => Err(error),
            (None, Ok(None)) => Err(Error::transient(format!("{} lists no tokens", self.server))
                .hint("a proxy may be in the way, or your user may lack the right")),
            (v3, Ok(ext)) => Ok((v3.into_iter().chain(ext).flatten().collect(), None)),
        }
    }

    /// `user`'s tokens in the one API that [`Self::create_token`] uses.
    pub async fn list_tokens_of_own_api(&self, user: &str) -> Result<Vec<TokenRecord>> {
        if !self.has_ext_bearer()
            && let Some(records) = self.list_v3_tokens().await?
        {
            return Ok(records);
        }
        Ok(self.list_ext_tokens(user).await?.unwrap_or_default())
    }

    /// `None` if the server has no v3 tokens, or does not let the bearer list them.
    pub async fn list_v3_tokens(&self) -> Result<Option<Vec<TokenRecord>>> {
        self.list_records(TokenApi::V3).await
    }

    async fn list_ext_tokens(&self, user: &str) -> Result<Option<Vec<TokenRecord>>> {
        let listed = self.list_records(TokenApi::Ext).await;
        let mut listed = listed.map_err(|error| error.context("cannot list ext tokens"))?;
        // The ext API shows an administrator every user's tokens. A list with only one user is not
        // filtered, because `user` is a guess if the bearer's record could not be read.
        if let Some(records) = &mut listed
            && records.windows(2).any(|pair| pair[0].user != pair[1].user)
        {
            records.retain(|token| token.user == user);
        }
        Ok(listed)
    }

    async fn list_records(&self, api: TokenApi) -> Result<Option<Vec<TokenRecord>>> {
        let listed = self.list::<Listed>(api).await?;
        Ok(listed.map(|tokens| tokens.into_iter().map(|token| token.0).collect()))
    }

    /// `None` if the server lacks the API, or does not offer it to the bearer.
    async fn list<T>(&self, api: TokenApi) -> Result<Option<Vec<T>>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let mut tokens = Vec::new();
        let mut pages = Pages::new(self.server.url(api.path(), &[]));
        while let Some(url) = pages.next_url() {
            let (response, page) = match self.get_and_parse_list::<Page<T>>(url).await {
                Err(error) if error.kind == ErrorKind::Permanent && api != self.bearer_api() => {
                    return Ok(None);
                }
                result => result?,
            };
            if self.lacks_api(api, &response) {
                return Ok(None);
            }
            let page = page.ok_or_else(|| response.to_error())?;
            tokens.extend(pages.advance(page)?);
        }
        Ok(Some(tokens))
    }

    /// Whether a response from an API's own path says that there is no such API for this bearer.
    pub(super) fn lacks_api(&self, api: TokenApi, response: &Response) -> bool {
        let refusals = [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];
        match api {
            // A server from before the ext API answers with no error body.
            TokenApi::Ext if !self.has_ext_bearer() => refusals.contains(&response.status),
            _ => refusals.into_iter().any(|status| response.is_api_error(status)),
        }
    }
}
