//! Creating a login's replacement token, and deleting tokens whose response never arrived.
//!
//! Each request puts a random id in its token's description, so that this process can find and
//! delete the token if the response is lost. The chain id is not enough: a copy of the store has
//! the same chain id, and may be using another token of that chain.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kubecred_api::rancher::{RancherClient, Token, TokenKind};
use kubecred_protocol::{Error, ErrorKind, Result};

/// Short, because the new token cannot be saved until the clean-up has ended.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct LoginTokenRequest<'a> {
    pub user: &'a str,
    pub first_token_id: &'a str,
    pub chain_id: &'a str,
    pub ttl: Duration,
}

#[derive(Default)]
pub struct LoginTokenCreator {
    /// The descriptions in requests that failed, but that Rancher may have carried out.
    unanswered: Mutex<Vec<String>>,
}

impl LoginTokenCreator {
    pub async fn create(
        &self,
        client: &RancherClient,
        request: &LoginTokenRequest<'_>,
    ) -> Result<Token> {
        let mut id = [0; 8];
        aws_lc_rs::rand::fill(&mut id).map_err(|_| Error::permanent("cannot get random bytes"))?;
        let origin = format!("{}, request {}", request.first_token_id, hex::encode(id));
        let description = TokenKind::KubecredLogin.description(&origin, request.chain_id);
        let created = client.create_token(request.ttl, None, &description).await;

        let lock = || self.unanswered.lock().unwrap_or_else(PoisonError::into_inner);
        match &created {
            Ok(_) => {}
            Err(error) if error.kind == ErrorKind::Transient => lock().push(description),
            Err(_) => return created,
        }
        let mut lost = lock().clone();
        lost.retain(|description| description.ends_with(request.chain_id));
        if !lost.is_empty() {
            let deletion = delete_described(client, request.user, &lost);
            let is_done =
                matches!(tokio::time::timeout(CLEAN_UP_TIMEOUT, deletion).await, Ok(Ok(())));
            // Rancher may yet carry out a request that has just failed, so after a failure the
            // descriptions are kept for the next clean-up.
            if is_done && created.is_ok() {
                lock().retain(|description| !lost.contains(description));
            }
        }
        created
    }
}

async fn delete_described(
    client: &RancherClient,
    user: &str,
    descriptions: &[String],
) -> Result<()> {
    for token in client.list_tokens_of_own_api(user).await? {
        if descriptions.contains(&token.description) {
            client.delete_token(&token.id).await?;
            tracing::info!("{}: deleted a login token whose reply was lost", client.server);
        }
    }
    Ok(())
}
