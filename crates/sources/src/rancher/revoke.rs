//! Revoking a login: deleting the tokens that kubecred created on the server.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kubecred_api::rancher::{RancherClient, retry_transient};
use kubecred_protocol::{Error, ErrorKind, Result, Revocation, RevocationReason};

use super::stored_login::StoredRancherLogin;
use crate::{RevokeLogin, TaskContext};

pub struct RancherRevoker;

#[async_trait]
impl RevokeLogin for RancherRevoker {
    async fn revoke(&self, context: &TaskContext, reason: &RevocationReason) -> Result<Revocation> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        // A scoped API key cannot create tokens, so there are none to delete.
        if stored.only_cluster.is_some() {
            return Ok(Revocation::Revoked(0));
        }
        let attempt = || delete_tokens(&stored, &client, context, reason);
        // A job's daemon exits with the job, so it cannot try again later.
        let deleted = if context.in_job { retry_transient(attempt).await } else { attempt().await };
        match (deleted, reason) {
            (Err(Error { kind: ErrorKind::LoginEnded, .. }), RevocationReason::LoggedOut(_)) => {
                Err(Error::new(ErrorKind::LoginEnded, "Rancher had already ended the login"))
            }
            (Err(Error { kind: ErrorKind::LoginEnded, .. }), _) => Ok(Revocation::Revoked(0)),
            (deleted, _) => deleted.map(Revocation::Revoked),
        }
    }
}

/// Returns the number deleted. The login's token goes last, since it authenticates the requests.
async fn delete_tokens(
    stored: &StoredRancherLogin,
    client: &RancherClient,
    context: &TaskContext,
    reason: &RevocationReason,
) -> Result<usize> {
    let login = context.login()?;
    let mut ids = BTreeSet::from_iter(stored.undeleted_token_id.clone());
    if let RevocationReason::LoggedOut(lease_ids) = reason {
        // The server's list also has replaced leases, and leases whose response never arrived.
        let listed = client.list_tokens(&login.identity).await?.into_iter();
        ids.extend(
            listed.filter(|token| token.is_of_chain(&context.chain_id)).map(|token| token.id),
        );
        ids.extend(lease_ids.iter().cloned());
    }
    ids.remove(&login.id);
    let (of_other_api, of_same_api) = ids.into_iter().partition(|id| client.is_of_other_api(id));
    let mut deleted = client.delete_tokens(of_same_api).await?;
    deleted += match client.delete_tokens(of_other_api).await {
        // An earlier login created these leases, and this login may not delete them. They expire.
        Err(error) if error.kind == ErrorKind::Permanent => 0,
        count => count?,
    };
    // An API key that the user supplied is deleted only when `--rotate` has replaced it.
    if stored.created_by_kubecred || *reason == RevocationReason::Renewed {
        deleted += usize::from(client.delete_bearer_token().await?);
    }
    Ok(deleted)
}
