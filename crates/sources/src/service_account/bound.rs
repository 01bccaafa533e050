//! Leases of bound tokens, which come from the `TokenRequest` API.

use std::time::Duration;

use async_trait::async_trait;
use kubecred_api::kubernetes::{
    BoundToken, KubeClient, MIN_TOKEN_TTL, NamespacedName, TokenClaims, TokenRequestError,
    TokenSpec,
};
use kubecred_protocol::{Credential, Error, ErrorKind, Issued, Lease, Login, Result, Validity};

use super::cluster_user::ClusterUser;
use super::login::ServiceAccountLogins;
use super::signing_keys::SIGNING_KEY;
use crate::{
    CheckLease, IssueLease, RUN_TOKEN_LIFETIME, RenewLogin, TaskContext, UnattendedLogin, token_id,
};

/// A `Details` key that marks a token which this server rejected even when new. Such a token is for
/// another audience or was made through a proxy, so a later rejection proves nothing.
const REJECTED_WHEN_NEW: &str = "used_elsewhere";

pub struct BoundTokenIssuer {
    pub user: ClusterUser,
    /// A legacy Secret whose token authenticates the first `TokenRequest`. `user` only reads it.
    pub starting_secret: Option<NamespacedName>,
    pub spec: TokenSpec,
    pub logins: ServiceAccountLogins,
}

#[async_trait]
impl IssueLease for BoundTokenIssuer {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let ttl = if context.is_job_daemon {
            self.spec.ttl.min(RUN_TOKEN_LIFETIME)
        } else {
            self.spec.ttl
        };
        let BoundToken { token, claims, issued_at, expires_at, ttl: granted_ttl } =
            self.request_token(context, ttl).await?;
        let mut details = self.logins.signing_keys.record(self.user.cluster.address(), &claims);
        let id = token_id(token.expose());
        let credential = Credential::bearer(token);
        if self.user.client_with(context, &credential).check_credential().await != Ok(true) {
            details.insert(REJECTED_WHEN_NEW.into(), "true".into());
        }
        // Move the login to a new signing key now. If that fails, its next renewal tries again.
        let renewed_login = match &context.login {
            Some(login) if login.details.get(SIGNING_KEY) != details.get(SIGNING_KEY) => {
                self.logins.renew(context).await.ok()
            }
            _ => None,
        };
        let limit = if ttl < MIN_TOKEN_TTL {
            Some("minimum")
        } else {
            (granted_ttl < ttl).then_some("maximum")
        };
        let granted_ttl = humantime::format_duration(granted_ttl);
        let note = limit.map(|limit| format!("it lasts {granted_ttl}, the cluster's {limit}"));
        let lease = Lease { credential, id, issued_at, expires_at, details, note };
        Ok(Issued { lease: Ok(lease), renewed_login })
    }
}

#[async_trait]
impl CheckLease for BoundTokenIssuer {
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        self.logins.signing_keys.restore(self.user.cluster.address(), &lease.details);
        let lease_client = self.user.client_with(context, &lease.credential);
        let is_for_this_server = !lease.details.contains_key(REJECTED_WHEN_NEW);
        if is_for_this_server && !lease_client.check_credential().await? {
            return Ok(Validity::Revoked);
        }
        let current = lease.credential.token.as_ref().map(TokenClaims::parse).unwrap_or_default();
        match self.request_token(context, MIN_TOKEN_TTL).await {
            Ok(new) if new.claims.bound_uids != current.bound_uids => Ok(Validity::Revoked),
            Ok(new) if new.claims.key_id != current.key_id => Ok(Validity::NeedsRenewal),
            Ok(_) => Ok(Validity::Valid),
            Err(TokenRequestError::ObjectGone(_)) => Ok(Validity::Revoked),
            // Without the parent credential no test token can be requested. If the cluster accepts
            // only this lease's key, no rotation is under way; otherwise force a renewal.
            Err(TokenRequestError::Other(error)) if error.kind == ErrorKind::ParentNeeded => {
                let is_valid =
                    is_for_this_server && is_only_accepted_key(lease, &lease_client).await?;
                Ok(if is_valid { Validity::Valid } else { Validity::NeedsRenewal })
            }
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl UnattendedLogin for BoundTokenIssuer {
    async fn log_in(&self, context: &TaskContext) -> Result<Login> {
        self.logins.create(context, &self.starting_client(context).await?, &self.spec.account).await
    }
}

impl BoundTokenIssuer {
    async fn request_token(
        &self,
        context: &TaskContext,
        ttl: Duration,
    ) -> Result<BoundToken, TokenRequestError> {
        let spec = TokenSpec { ttl, ..self.spec.clone() };
        match context.login {
            Some(_) => self.logins.request_token(context, &spec).await,
            None => self.starting_client(context).await?.request_token(&spec).await,
        }
    }

    /// The client to use when there is no login: the starting Secret's token, or else the user.
    async fn starting_client(&self, context: &TaskContext) -> Result<KubeClient> {
        let client = self.user.client(context).await?;
        let Some(name) = &self.starting_secret else { return Ok(client) };
        let client = client.with_token(&client.legacy_token(name).await?);
        let account = &self.spec.account;
        if let Some(owner) = client.service_account().filter(|owner| owner != account) {
            let cause = format!("Secret {name} belongs to {owner}, not to {account}");
            return Err(
                Error::permanent(cause).hint("an account can only start from a Secret of its own")
            );
        }
        Ok(client.described_as(format!("the token in Secret {name}")))
    }
}

async fn is_only_accepted_key(lease: &Lease, client: &KubeClient) -> Result<bool> {
    let accepted = client.accepted_key_ids().await?;
    Ok(matches!(accepted.as_deref(), Some([only]) if Some(only) == lease.details.get(SIGNING_KEY)))
}
