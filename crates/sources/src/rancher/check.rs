//! Asking Rancher whether leases still work.

use async_trait::async_trait;
use kubecred_protocol::{ErrorKind, Lease, Result, Validity};

use super::lease::RancherIssuer;
use super::stored_login::StoredRancherLogin;
use crate::{CheckLease, TaskContext};

#[async_trait]
impl CheckLease for RancherIssuer {
    /// Reads the token's record with the login. Trying the token itself would prove nothing,
    /// because Rancher's cluster proxy answers a deleted token with 403, not 401.
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        if let Some(key_cluster) = &stored.only_cluster {
            return client.check_cluster_access(key_cluster).await.map(|()| Validity::Valid);
        }
        match client.read_token(&lease.id).await {
            Ok(Some(token)) if token.is_live() => Ok(Validity::Valid),
            Ok(_) => Ok(Validity::Revoked),
            // An earlier login created the lease, and this login may not read its record.
            Err(error)
                if error.kind == ErrorKind::Permanent && client.is_of_other_api(&lease.id) =>
            {
                Ok(Validity::NeedsRenewal)
            }
            Err(error) => Err(error),
        }
    }
}
