//! Asking Rancher whether leases still work, and how old a login is.
//!
//! The login reads the tokens' records. Trying a token itself would prove nothing, because
//! Rancher's cluster proxy answers a deleted token with 403, not 401.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::join_all;
use kubecred_api::rancher::{LiveTokens, RancherClient};
use kubecred_protocol::{BatchValidity, Error, ErrorKind, Lease, Result, Timestamp, Validity};

use super::stored_login::StoredRancherLogin;
use crate::{CheckBatch, CheckLease, TaskContext, VerifyLogin};

/// A list of more tokens than this is over half a megabyte, and the v3 API has no pagination.
const MAX_CHEAP_LIST: usize = 500;
/// Rancher reads every user's tokens for a list, so a short list can cost it much too. Only the
/// time that it takes shows that.
const MAX_CHEAP_LIST_TIME: Duration = Duration::from_millis(500);
const MAX_READS_AT_ONCE: usize = 16;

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
        let started = Instant::now();
        let live = list_tokens(&client, leases).await?;
        let mut was_costly = is_costly(live.listed, started.elapsed());
        // Absence proves nothing: the list may be incomplete, or older than the token.
        let unlisted: Vec<_> =
            (0..leases.len()).filter(|index| !live.ids.contains(&leases[*index].id)).collect();
        let mut validities = vec![Validity::Valid; leases.len()];
        for indexes in unlisted.chunks(MAX_READS_AT_ONCE) {
            let reads = indexes.iter().map(|index| check_record(&client, &leases[*index]));
            for (index, result) in indexes.iter().zip(join_all(reads).await) {
                match result {
                    Ok(validity) => validities[*index] = validity,
                    Err(error) if concerns_login(&error) => return Err(error),
                    // One record that cannot be read must not hide another lease's revocation.
                    Err(error) => tracing::debug!("a token was not checked: {error}"),
                }
                // A valid lease that the list omits costs its own request in every batch.
                was_costly |= validities[*index] == Validity::Valid;
            }
        }
        Ok(BatchValidity { validities, was_costly })
    }
}

#[async_trait]
impl VerifyLogin for RancherChecker {
    async fn verify(&self, context: &TaskContext) -> Result<Option<Timestamp>> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        // A scoped API key may not read its own record.
        if let Some(cluster) = &stored.only_cluster {
            return client.check_cluster_access(cluster).await.map(|()| None);
        }
        let Some(bearer) = &client.bearer else { return Ok(None) };
        let token = client.inspect_token(bearer).await?;
        Ok(token.filter(|token| token.record.created.is_some()).map(|token| token.issued_at))
    }
}

pub(super) fn is_costly(list_length: usize, list_time: Duration) -> bool {
    list_length > MAX_CHEAP_LIST || list_time > MAX_CHEAP_LIST_TIME
}

/// Lists the user's tokens. Returns an empty list if listing fails but reading one token works, as
/// when the list is too large.
async fn list_tokens(client: &RancherClient, leases: &[Arc<Lease>]) -> Result<LiveTokens> {
    let Some(newest) = leases.iter().max_by_key(|lease| lease.issued_at) else {
        return Ok(LiveTokens::default());
    };
    match client.live_tokens(&newest.id).await {
        Err(error) if !concerns_login(&error) => {
            check_record(client, newest).await.map(|_| LiveTokens::default())
        }
        result => result,
    }
}

/// Whether the error applies to every request of the login.
fn concerns_login(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::LoginEnded | ErrorKind::Throttled(_))
}

async fn check_record(client: &RancherClient, lease: &Lease) -> Result<Validity> {
    match client.read_token(&lease.id).await {
        Ok(Some(token)) if token.is_live() => Ok(Validity::Valid),
        Ok(_) => Ok(Validity::Revoked),
        // This login may not read the record of an earlier login's lease. An ext login that
        // Rancher no longer accepts gets this error too, and the renewal finds that out.
        Err(error)
            if error.kind == ErrorKind::Permanent && client.uses_other_token_api(&lease.id) =>
        {
            Ok(Validity::NeedsRenewal)
        }
        Err(error) => Err(error),
    }
}
