//! Checking whether a lease still works. An ID token cannot be revoked, but it stops working when
//! the issuer withdraws the key that signed it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use kubecred_api::oauth::jwt::Jwt;
use kubecred_protocol::{ExecInfo, Invocation, Key, Lease, Result, Validity, variables};
use url::Url;

use super::stored_login::StoredOidcLogin;
use crate::kube_context::{CallerCluster, check_with_cluster};
use crate::{CheckLease, CredentialRequest, TaskContext};

/// The lease key and the cluster of each check whose latest result was a rejection.
#[derive(Clone, Default)]
pub struct RecentRejections(Arc<Mutex<HashSet<(Key, Url)>>>);

impl RecentRejections {
    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<(Key, Url)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct OidcChecker {
    lease_key: Key,
    /// `None` if the caller did not name its cluster.
    cluster: Option<CallerCluster>,
    rejections: RecentRejections,
}

/// Adds a checker if there is a cluster to ask, or a login whose issuer's keys can be fetched.
pub fn add_checker(
    request: CredentialRequest,
    invocation: &Invocation,
    rejections: &RecentRejections,
) -> Result<CredentialRequest> {
    let exec_info = ExecInfo::parse(invocation.variable(variables::EXEC_INFO))?;
    let cluster = exec_info.cluster().map(|cluster| CallerCluster::new(cluster, invocation));
    if cluster.is_none() && request.spec.login.is_none() {
        return Ok(request);
    }
    let lease_key = request.spec.key;
    let rejections = rejections.clone();
    Ok(request.with_checker(Arc::new(OidcChecker { lease_key, cluster, rejections })))
}

#[async_trait]
impl CheckLease for OidcChecker {
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        let Some(cluster) = self.cluster.as_ref().map(CallerCluster::endpoint).transpose()? else {
            return check_signing_key(context, lease).await;
        };
        let validity = check_with_cluster(&context.http, &cluster, &lease.credential).await?;
        let mut rejections = self.rejections.lock();
        let entry = (self.lease_key, cluster.server);
        if validity != Validity::Revoked {
            rejections.remove(&entry);
            return Ok(validity);
        }
        // Several clusters can share a lease. A cluster that also rejects the replacement does not
        // trust this issuer or client, so its rejections are ignored until it accepts a token.
        let is_first_rejection = rejections.insert(entry);
        Ok(if is_first_rejection { Validity::Revoked } else { Validity::Valid })
    }
}

/// Checks that the issuer still publishes the key that signed the lease's ID token.
async fn check_signing_key(context: &TaskContext, lease: &Lease) -> Result<Validity> {
    // A login with an expiry has no refresh token, so its lease cannot be replaced anyway.
    if context.login()?.expires_at.is_some() {
        return Ok(Validity::Valid);
    }
    let stored = StoredOidcLogin::load(context)?;
    if stored.uses_access_token {
        return Ok(Validity::Valid);
    }
    let Some(id_token) = lease.credential.token.as_ref().and_then(Jwt::parse) else {
        return Ok(Validity::Valid);
    };
    let is_key_published = id_token.is_signed_by(&stored.issuer.fetch_keys(&context.http).await?);
    // Not `Revoked`: the cluster may have cached the old key, and so still accept the token.
    Ok(if is_key_published { Validity::Valid } else { Validity::NeedsRenewal })
}
