//! Creating a login's own token.
//!
//! Each request puts a random id in its token's description, so that the token can be found if the
//! reply is lost. The chain id is not enough: a copy of the store has the same chain id, and may be
//! using another token of that chain.

use std::time::Duration;

use kubecred_api::rancher::{RancherClient, Token, TokenKind};
use kubecred_protocol::{Error, ErrorKind, Result};

pub struct LoginTokenRequest<'a> {
    pub first_token_id: &'a str,
    pub job: Option<&'a str>,
    pub chain_id: &'a str,
    pub ttl: Duration,
}

impl LoginTokenRequest<'_> {
    /// If Rancher may have created a token whose reply was lost, `on_lost` gets its description.
    pub async fn send(
        &self,
        client: &RancherClient,
        on_lost: impl FnOnce(String),
    ) -> Result<Token> {
        let mut id = [0; 8];
        aws_lc_rs::rand::fill(&mut id).map_err(|_| Error::permanent("cannot get random bytes"))?;
        let origin = format!("{}, request {}", self.first_token_id, hex::encode(id));
        let description = TokenKind::KubecredLogin.description(&origin, self.job, self.chain_id);
        let created = client.create_token(self.ttl, None, &description).await;
        if created.as_ref().is_err_and(|error| error.kind == ErrorKind::Transient) {
            on_lost(description);
        }
        created
    }
}
