//! Listing which of a user's tokens still work.
//!
//! The daemon repeats this for as long as leases are in use, and a user may have thousands of
//! tokens. So only three fields of each are parsed.

use std::collections::HashSet;

use kubecred_protocol::{ErrorKind, Result};
use serde::Deserialize;

use super::bearer::{EXT_PREFIX, TokenApi};
use super::client::RancherClient;
use crate::http::Method;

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
        let response = self.send(Method::GET, self.server.url(api.path(), &[]), None).await;
        let listed = response.and_then(|response| match api {
            _ if response.status == 403 || response.status == 404 => Ok(LiveTokens::default()),
            TokenApi::V3 => response.json::<Page<Fields>>().map(live_in),
            TokenApi::Ext => response.json::<Page<ExtToken>>().map(live_in),
        });
        match listed {
            Err(error) if error.kind == ErrorKind::Permanent => Ok(LiveTokens::default()),
            listed => listed,
        }
    }
}

fn live_in(page: Page<impl Into<Fields>>) -> LiveTokens {
    let tokens = page.data.unwrap_or_default();
    let is_live = |it: &Fields| it.enabled != Some(false) && it.expired != Some(true);
    let listed = tokens.len();
    let ids = tokens.into_iter().map(Into::into).filter(is_live).filter_map(|it| it.name).collect();
    LiveTokens { ids, listed }
}
