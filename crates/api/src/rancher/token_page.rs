//! Reading many tokens' records with one request.

use kubecred_protocol::{ErrorKind, Result};
use serde::Deserialize;

use super::bearer::TokenApi;
use super::client::RancherClient;
use super::token_record::{TokenRecord, TokenResource};

#[derive(Deserialize)]
struct TokenPage {
    #[serde(alias = "items")]
    data: Option<Vec<TokenResource>>,
}

impl RancherClient {
    /// The tokens that one request lists in the API of token `id`. The list may be incomplete, and
    /// is empty if the server refuses it.
    pub async fn list_tokens_beside(&self, id: &str) -> Result<Vec<TokenRecord>> {
        let response = self.get(TokenApi::of(id).path(), &[]).await;
        match response.and_then(|response| response.json::<TokenPage>()) {
            Ok(page) => Ok(page.data.into_iter().flatten().map(|it| it.into_parts().0).collect()),
            Err(error) if error.kind == ErrorKind::Permanent => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}
