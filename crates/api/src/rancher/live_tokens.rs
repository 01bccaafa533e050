//! Listing which of a user's tokens still work.
//!
//! The daemon repeats this for as long as leases are in use, and a user may have thousands of
//! tokens. So the list is parsed as it arrives, and only three fields of each token are kept.

use std::collections::HashSet;

use kubecred_protocol::{ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bearer::{EXT_PREFIX, TokenApi};
use super::client::RancherClient;

#[derive(Default)]
pub struct LiveTokens {
    pub ids: HashSet<String>,
    /// The length of the server's list, which also has disabled and expired tokens.
    pub listed: usize,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "items")]
    data: Option<Vec<T>>,
}

/// A v3 token has these fields at its top level. An ext token has one in each of its three parts.
#[derive(Deserialize)]
struct Fields {
    name: Option<String>,
    enabled: Option<bool>,
    expired: Option<bool>,
}

#[derive(Deserialize)]
struct ExtToken {
    metadata: Fields,
    spec: Fields,
    status: Fields,
}

impl From<ExtToken> for Fields {
    fn from(ExtToken { metadata, spec, status }: ExtToken) -> Self {
        let name = metadata.name.map(|name| format!("{EXT_PREFIX}{name}"));
        Self { name, enabled: spec.enabled, expired: status.expired }
    }
}

impl RancherClient {
    /// Reads the first page of the API (v3 or ext) that token `id` belongs to. The result may be
    /// incomplete, and is empty if the server refuses the list.
    pub async fn live_tokens(&self, id: &str) -> Result<LiveTokens> {
        let api = TokenApi::of(id);
        let listed = match api {
            TokenApi::V3 => self.read_list::<Fields>(api).await,
            TokenApi::Ext => self.read_list::<ExtToken>(api).await,
        };
        match listed {
            Err(error) if error.kind == ErrorKind::Permanent => Ok(LiveTokens::default()),
            listed => listed,
        }
    }

    async fn read_list<T>(&self, api: TokenApi) -> Result<LiveTokens>
    where
        T: DeserializeOwned + Into<Fields> + Send + 'static,
    {
        let (response, page) = self.get_and_parse_list::<Page<T>>(api.path()).await?;
        if response.status == 403 || response.status == 404 {
            return Ok(LiveTokens::default());
        }
        page.map(live_in).ok_or_else(|| response.to_error())
    }
}

fn live_in(page: Page<impl Into<Fields>>) -> LiveTokens {
    let tokens = page.data.unwrap_or_default();
    let is_live = |it: &Fields| it.enabled != Some(false) && it.expired != Some(true);
    let listed = tokens.len();
    let ids = tokens.into_iter().map(Into::into).filter(is_live).filter_map(|it| it.name).collect();
    LiveTokens { ids, listed }
}
