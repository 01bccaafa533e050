//! Leases of tokens that kubecred reads instead of making: a legacy Secret's, and a file's.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use kubecred_api::kubernetes::{NamespacedName, TokenClaims};
use kubecred_protocol::{Credential, Error, Issued, Lease, Result, Secret, Timestamp, Validity};

use super::cluster_user::ClusterUser;
use super::labels::ReadFrom;
use super::signing_keys::SIGNING_KEY;
use crate::{CheckLease, IssueLease, TaskContext, token_id};

/// A projected token is overdue for replacement from this long before its `warnafter` claim.
const OVERDUE_MARGIN: Duration = Duration::from_secs(5);
/// An overdue token still works, so it is served in short leases until the kubelet replaces it.
const OVERDUE_TTL: Duration = Duration::from_mins(1);

pub struct SecretTokenIssuer {
    pub user: ClusterUser,
    pub name: NamespacedName,
    pub ttl: Duration,
}

#[async_trait]
impl IssueLease for SecretTokenIssuer {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let client = self.user.client(context).await?;
        let token = client.legacy_token(&self.name).await?;
        if client.with_token(&token).is_rejected_by_api_server().await? {
            let cause = format!("the cluster refuses the token in Secret {}", self.name);
            return Err(Error::permanent(cause)
                .hint("if its signing key was removed, run `kubecred keys refresh-legacy`"));
        }
        Ok(new_lease(token, ReadFrom::Secret, Timestamp::now() + self.ttl).into())
    }
}

#[async_trait]
impl CheckLease for SecretTokenIssuer {
    /// A Secret's token is valid only while the Secret still holds it.
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        if self.user.client_with(context, &lease.credential).is_rejected_by_api_server().await? {
            return Ok(Validity::Revoked);
        }
        let secret = self.user.client(context).await?.legacy_secret(&self.name).await?;
        let holds_token = secret
            .is_some_and(|secret| !secret.is_invalidated && secret.token == lease.credential.token);
        Ok(if holds_token { Validity::Valid } else { Validity::Revoked })
    }
}

/// The lease's key covers the token, so a changed file gets a new lease and needs no check.
pub struct FileTokenIssuer {
    pub path: PathBuf,
    pub token: Secret,
    pub ttl: Duration,
}

#[async_trait]
impl IssueLease for FileTokenIssuer {
    async fn issue(&self, _context: &TaskContext) -> Result<Issued> {
        let claims = TokenClaims::parse(&self.token);
        let now = Timestamp::now();
        if claims.expires_at.is_some_and(|expiry| expiry <= now) {
            let cause = format!("the token in {} has expired", self.path.display());
            return Err(Error::permanent(cause)
                .hint("check whatever writes that file, and this machine's clock"));
        }
        let is_overdue = claims.warn_after.is_some_and(|due| due <= now + OVERDUE_MARGIN);
        let replace_at = if is_overdue { Some(now + OVERDUE_TTL) } else { claims.warn_after };
        let limits = [claims.expires_at, replace_at].into_iter().flatten();
        let expires_at = limits.fold(now + self.ttl, Timestamp::min);
        let note = is_overdue.then(|| "the kubelet should have replaced this token by now".into());
        Ok(Lease { note, ..new_lease(self.token.clone(), ReadFrom::File, expires_at) }.into())
    }
}

fn new_lease(token: Secret, read_from: ReadFrom, expires_at: Timestamp) -> Lease {
    let signing_key = TokenClaims::parse(&token).key_id.map(|id| (SIGNING_KEY.into(), id));
    Lease {
        id: token_id(token.expose()),
        details: signing_key.into_iter().chain([read_from.to_detail()]).collect(),
        credential: Credential::bearer(token),
        issued_at: Timestamp::now(),
        expires_at,
        note: None,
    }
}
