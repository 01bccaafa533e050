//! Revoking a login's tokens at the issuer (RFC 7009).

use async_trait::async_trait;
use kubecred_api::oauth::TokenTypeHint;
use kubecred_protocol::{Result, Revocation, RevocationReason};

use super::stored_login::StoredOidcLogin;
use crate::{RevokeLogin, TaskContext};

pub struct OidcRevoker;

#[async_trait]
impl RevokeLogin for OidcRevoker {
    async fn revoke(&self, context: &TaskContext, reason: &RevocationReason) -> Result<Revocation> {
        // A new login often shares an OAuth grant with the login that it replaces, and revoking one
        // token of a grant revokes them all. So only a logout revokes anything.
        if !matches!(reason, RevocationReason::LoggedOut(_)) {
            return Ok(Revocation::Revoked(0));
        }
        let stored = StoredOidcLogin::load(context)?;
        let Some(url) = &stored.issuer.revocation_url else { return Ok(Revocation::Unsupported) };
        let (client, mut count) = (stored.client(&context.http), 0);
        if let Some(token) = &stored.refresh_token {
            client.revoke(url, token, TokenTypeHint::RefreshToken).await?;
            count += 1;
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
