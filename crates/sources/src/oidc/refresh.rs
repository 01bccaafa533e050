//! Issuing a user's leases with the login's refresh token.
//!
//! Most issuers rotate refresh tokens: after a refresh, only the new one works. So once the issuer
//! has answered, the renewed login is returned even if no lease can be made from the response.

use std::time::Duration;

use async_trait::async_trait;
use kubecred_api::oauth::TokenResponse;
use kubecred_api::oauth::jwt::KeySet;
use kubecred_protocol::{Error, ErrorKind, Issued, Lease, Login, Result, Secret, Timestamp};

use super::lease::lease_from_tokens;
use super::params::discover_issuer;
use super::stored_login::StoredOidcLogin;
use crate::{IssueLease, TaskContext, to_json};

pub struct RefreshTokenGrant {
    pub issuer_url: String,
    pub min_ttl: Duration,
}

#[async_trait]
impl IssueLease for RefreshTokenGrant {
    fn consumes_login_token(&self) -> bool {
        true
    }

    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let stored = StoredOidcLogin::load(context)?;
        let mut update = LoginUpdate { context, login: context.login()?.clone(), stored };
        let stored = &update.stored;
        // Only a login that cannot be refreshed has an expiry.
        let (Some(refresh_token), None) = (stored.refresh_token.clone(), update.login.expires_at)
        else {
            return Ok(update.reissue_stored_lease());
        };
        if stored.refresh_lacks_token {
            return Err(update.missing_token_error());
        }
        if stored.is_first_lease_pending && self.is_fresh(&stored.latest_lease) {
            return Ok(update.reissue_stored_lease());
        }
        // Verifying the last response again is better than spending another refresh token.
        if let Some(tokens) = &stored.unverified_tokens
            && let Some(lease) = lease_from_tokens(tokens, stored.uses_access_token)
            && self.is_fresh(&lease)
        {
            update.verify(tokens, None).await?;
            return Ok(update.issue_lease(lease));
        }
        match update.refresh(&self.issuer_url, &refresh_token).await {
            Ok((tokens, keys)) => Ok(update.apply_response(tokens, keys).await),
            Err(error) if error.is_transient() && update.has_valid_first_lease() => {
                Ok(update.reissue_stored_lease())
            }
            Err(error) => Err(error),
        }
    }
}

impl RefreshTokenGrant {
    /// Whether a lease has half its lifetime left, and `--min-ttl` with a margin.
    fn is_fresh(&self, lease: &Lease) -> bool {
        let lifetime = lease.expires_at.since(lease.issued_at);
        Timestamp::now() + (lifetime / 2).max(self.min_ttl + lifetime / 16) < lease.expires_at
    }
}

/// A working copy of the login, which becomes [`Issued::renewed_login`].
struct LoginUpdate<'a> {
    context: &'a TaskContext,
    login: Login,
    stored: StoredOidcLogin,
}

impl LoginUpdate<'_> {
    fn has_valid_first_lease(&self) -> bool {
        self.stored.is_first_lease_pending && Timestamp::now() < self.stored.latest_lease.expires_at
    }

    /// The error for a refresh that lacks the served kind of token. It becomes `LoginEnded` once
    /// the last lease can no longer be served.
    fn missing_token_error(&self) -> Error {
        let (token, hint) = if self.stored.uses_access_token {
            ("access token", "leave out --oidc-use-access-token")
        } else {
            ("ID token", "add --oidc-use-access-token, if the cluster accepts access tokens")
        };
        let is_served = self.context.old_lease_until.is_some_and(|end| Timestamp::now() < end);
        let kind = if is_served { ErrorKind::Permanent } else { ErrorKind::LoginEnded };
        Error::new(kind, format!("the issuer gives no {token} on a refresh")).hint(hint)
    }

    /// Returns the new tokens, and the issuer's keys to verify them with.
    async fn refresh(
        &mut self,
        issuer_url: &str,
        token: &Secret,
    ) -> Result<(TokenResponse, KeySet)> {
        // Discovery and the keys come first, so that their failure does not spend the token.
        let connection = self.stored.issuer.connection.clone();
        let http = &self.context.http;
        let mut issuer = discover_issuer(http, issuer_url, connection).await?;
        issuer.secret_in_form = self.stored.issuer.secret_in_form;
        self.stored.issuer = issuer;
        let keys = self.stored.issuer.fetch_keys(http).await?;
        // If the response is lost, the next attempt sends the same token. That works if the issuer
        // never saw it or tolerates reuse, and otherwise the login is lost in any case.
        let tokens = self.stored.client(self.context).refresh(token).await?;
        self.stored.issuer.secret_in_form = tokens.secret_in_form;
        Ok((tokens, keys))
    }

    /// Keeps the new refresh token, and makes a lease if the response passes verification.
    async fn apply_response(mut self, tokens: TokenResponse, keys: KeySet) -> Issued {
        self.stored.refresh_token = tokens.refresh_token.clone().or(self.stored.refresh_token);
        self.stored.refresh_expires_at = tokens.refresh_expires_at();
        let Some(lease) = lease_from_tokens(&tokens, self.stored.uses_access_token) else {
            let error = self.missing_token_error();
            self.stored.refresh_lacks_token = true;
            self.login.note = Some(format!("{}, so it cannot be renewed", error.message));
            if self.has_valid_first_lease() {
                return self.reissue_stored_lease();
            }
            return self.into_issued(Err(error));
        };
        match self.verify(&tokens, Some(keys)).await {
            Ok(()) => self.issue_lease(lease),
            Err(error) => {
                self.stored.unverified_tokens = Some(tokens);
                self.into_issued(Err(error))
            }
        }
    }

    /// Verifies the ID token, and that it names the user who logged in.
    async fn verify(&self, tokens: &TokenResponse, known_keys: Option<KeySet>) -> Result<()> {
        if self.stored.uses_access_token && tokens.id_token.is_none() {
            return Ok(());
        }
        let client = self.stored.client(self.context);
        let id_token =
            self.stored.issuer.verify_id_token(&client, tokens, None, known_keys).await?;
        if id_token.string_claim("sub") == Some(&self.login.identity) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::LoginEnded, "the refreshed ID token is for a different user"))
    }

    fn reissue_stored_lease(self) -> Issued {
        let lease = self.stored.latest_lease.clone();
        self.issue_lease(lease)
    }

    fn issue_lease(mut self, lease: Lease) -> Issued {
        (self.stored.latest_lease, self.stored.unverified_tokens) = (lease.clone(), None);
        self.into_issued(Ok(lease))
    }

    fn into_issued(mut self, lease: Result<Lease>) -> Issued {
        self.stored.is_first_lease_pending = false;
        let login = Login { source_data: to_json(&self.stored), ..self.login };
        Issued { lease, renewed_login: Some(login) }
    }
}
