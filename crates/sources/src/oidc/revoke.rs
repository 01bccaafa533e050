//! Revoking a login's tokens at the issuer (RFC 7009).

use async_trait::async_trait;
use kubecred_api::oauth::TokenTypeHint;
use kubecred_protocol::{Login, Result, Revocation, RevocationAttempt, RevocationReason};

use super::stored_login::StoredOidcLogin;
use crate::{RevokeLogin, TaskContext, to_json};

/// Keeps the store small and a logout quick for a user who logs in daily and never logs out.
const MAX_SUPERSEDED_TOKENS: usize = 50;

/// Keeps the previous login's refresh tokens in the new login, whose logout revokes them.
pub fn inherit_tokens(login: &mut Login, previous: &Login) {
    // Nothing is inherited from another user's login, which is logged out at once.
    if login.identity == previous.identity
        && let Some(mut stored) = StoredOidcLogin::of(login)
        && let Some(old) = StoredOidcLogin::of(previous)
    {
        let tokens = old.refresh_token.into_iter().chain(old.superseded_tokens);
        stored.superseded_tokens = tokens.take(MAX_SUPERSEDED_TOKENS).collect();
        login.source_data = to_json(&stored);
    }
}

pub struct OidcRevoker;

#[async_trait]
impl RevokeLogin for OidcRevoker {
    async fn revoke(
        &self,
        context: &TaskContext,
        attempt: &mut RevocationAttempt,
    ) -> Result<Revocation> {
        // A new login often shares an OAuth grant with the login that it replaces, and revoking one
        // token of a grant revokes them all. So only a logout revokes anything.
        if attempt.reason != RevocationReason::LoggedOut {
            return Ok(Revocation::Revoked(0));
        }
        let stored = StoredOidcLogin::load(context)?;
        let Some(url) = &stored.issuer.revocation_url else { return Ok(Revocation::Unsupported) };
        let client = stored.client(context);
        let mut count = 0;
        if let Some(token) = &stored.refresh_token {
            client.revoke(url, token, TokenTypeHint::RefreshToken).await?;
            count += 1;
        }
        for token in &stored.superseded_tokens {
            match client.revoke(url, token, TokenTypeHint::RefreshToken).await {
                Ok(()) => count += 1,
                Err(error) if error.is_transient() => return Err(error),
                // Some issuers refuse to revoke a token that has already ended.
                Err(_) => {}
            }
        }
        // Revoking access tokens is optional for an issuer, so a failure here is not an error.
        if stored.uses_access_token
            && let Some(token) = &stored.latest_lease.credential.token
        {
            count +=
                usize::from(client.revoke(url, token, TokenTypeHint::AccessToken).await.is_ok());
        }
        Ok(if count == 0 { Revocation::Unsupported } else { Revocation::Revoked(count) })
    }
}
