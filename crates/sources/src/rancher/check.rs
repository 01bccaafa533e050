//! Asking Rancher whether leases still work, and how old a login is.
//!
//! The login reads the tokens' records. Trying a token itself would prove nothing, because
//! Rancher's cluster proxy answers a deleted token with 403, not 401.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use kubecred_api::rancher::RancherClient;
use kubecred_protocol::{BatchValidity, ErrorKind, Lease, Result, Timestamp, Validity};

use super::stored_login::StoredRancherLogin;
use crate::{CheckBatch, CheckLease, DateLogin, TaskContext};

/// A longer list, of over half a megabyte, is costly. The v3 API has no pages.
const MAX_CHEAP_LIST: usize = 500;

pub struct RancherChecker;

#[async_trait]
impl CheckLease for RancherChecker {
    async fn check(&self, context: &TaskContext, lease: &Lease) -> Result<Validity> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        match &stored.only_cluster {
            Some(cluster) => client.check_cluster_access(cluster).await.map(|()| Validity::Valid),
            None => check_record(&client, lease).await,
        }
    }
}

#[async_trait]
impl CheckBatch for RancherChecker {
    async fn check_batch(
        &self,
        context: &TaskContext,
        leases: &[Arc<Lease>],
    ) -> Result<BatchValidity> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        // Each lease of a scoped API key is that key.
        if let Some(cluster) = &stored.only_cluster {
            client.check_cluster_access(cluster).await?;
            let validities = vec![Validity::Valid; leases.len()];
            return Ok(BatchValidity { validities, was_costly: false });
        }
        let newest = leases.iter().max_by_key(|lease| lease.issued_at);
        let listed = client.list_tokens_beside(newest.map_or("", |lease| &lease.id)).await?;
        let is_listed = |lease: &Lease| listed.iter().any(|it| it.id == lease.id && it.is_live());
        // Absence proves nothing: the list may be incomplete, or older than the token.
        let checks = leases.iter().map(|lease| async {
            if is_listed(lease) { Ok(Validity::Valid) } else { check_record(&client, lease).await }
        });
        let validities = try_join_all(checks).await?;
        let results = leases.iter().zip(&validities);
        let omitted = results.filter(|(lease, it)| **it == Validity::Valid && !is_listed(lease));
        let was_costly = listed.len() > MAX_CHEAP_LIST || omitted.count() > 0;
        Ok(BatchValidity { validities, was_costly })
    }
}

#[async_trait]
impl DateLogin for RancherChecker {
    async fn issued_at(&self, context: &TaskContext) -> Result<Option<Timestamp>> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        // A scoped API key may not read its own record.
        let Some(bearer) = client.bearer.as_ref().filter(|_| stored.only_cluster.is_none()) else {
            return Ok(None);
        };
        let token = client.inspect_token(bearer).await?;
        Ok(token.filter(|token| token.record.created.is_some()).map(|token| token.issued_at))
    }
}

async fn check_record(client: &RancherClient, lease: &Lease) -> Result<Validity> {
    match client.read_token(&lease.id).await {
        Ok(Some(token)) if token.is_live() => Ok(Validity::Valid),
        Ok(_) => Ok(Validity::Revoked),
        // An earlier login created the lease, and this login may not read its record.
        Err(error) if error.kind == ErrorKind::Permanent && client.is_of_other_api(&lease.id) => {
            Ok(Validity::NeedsRenewal)
        }
        Err(error) => Err(error),
    }
}
