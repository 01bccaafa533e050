//! Revoking a login: deleting the tokens that kubecred created on the server.

use std::collections::BTreeSet;

use async_trait::async_trait;
use kubecred_api::http::{ConnectionConfig, HttpPool};
use kubecred_api::rancher::{RancherClient, retry_transient};
use kubecred_protocol::{Error, ErrorKind, Login, Result, Revocation, RevocationReason};

use super::stored_login::StoredRancherLogin;
use crate::{RevokeLogin, TaskContext};

pub struct RancherRevoker;

#[async_trait]
impl RevokeLogin for RancherRevoker {
    async fn revoke(&self, context: &TaskContext, reason: &RevocationReason) -> Result<Revocation> {
        let (stored, client) = StoredRancherLogin::load(context)?;
        // kubecred creates no tokens with a scoped API key.
        if stored.only_cluster.is_some() {
            return Ok(Revocation::Revoked(0));
        }
        let attempt = || delete_tokens(&stored, &client, context, reason);
        // A job's daemon exits with the job, so it cannot try again later.
        let result =
            if context.is_job_daemon { retry_transient(attempt).await } else { attempt().await };
        match (result, reason) {
            (Err(Error { kind: ErrorKind::LoginEnded, .. }), RevocationReason::LoggedOut(_)) => {
                Err(Error::new(ErrorKind::LoginEnded, "Rancher had already ended the login"))
            }
            (Err(Error { kind: ErrorKind::LoginEnded, .. }), _) => Ok(Revocation::Revoked(0)),
            (result, _) => result,
        }
    }
}

/// Deletes the leases if this is a logout. Deletes the login's own token last, because that token
/// authenticates the requests.
///
/// The leases are those that the store knows, and those that Rancher lists for the login's chain.
/// Rancher has two token APIs, v3 and ext, and an earlier login may have made leases in the one
/// that this login does not use. Those are deleted separately, because Rancher may refuse.
async fn delete_tokens(
    stored: &StoredRancherLogin,
    client: &RancherClient,
    context: &TaskContext,
    reason: &RevocationReason,
) -> Result<Revocation> {
    let login = context.login()?;
    let lease_ids = match reason {
        RevocationReason::LoggedOut(ids) => Some(ids),
        RevocationReason::Renewed | RevocationReason::Superseded => None,
    };
    let known = lease_ids.into_iter().flatten().chain(&stored.undeleted_token_id);
    let known: BTreeSet<_> = known.filter(|id| **id != login.id).cloned().collect();
    let (mut of_other_api, of_same_api): (Vec<_>, Vec<_>) =
        known.iter().cloned().partition(|id| client.uses_other_token_api(id));

    // List the server's tokens too, to find those whose ids are not stored: leases that were
    // replaced, and tokens whose creation response never arrived.
    let (deleted_known, listing) = tokio::join!(client.delete_tokens(of_same_api), async {
        if lease_ids.is_none() {
            Ok((Vec::new(), None))
        } else if context.is_job_daemon && of_other_api.is_empty() {
            // Rancher has two token APIs, v3 and ext. Only an earlier login can have made tokens
            // in the API that this login does not use, and a job has no earlier login.
            client.list_tokens_of_own_api(&login.identity).await.map(|records| (records, None))
        } else {
            client.list_tokens(&login.identity).await
        }
    });
    let (records, ext_error) = listing?;
    let listed = records.into_iter().filter(|token| token.belongs_to_chain(&context.chain_id));
    let listed = listed.map(|token| token.id).filter(|id| *id != login.id && !known.contains(id));
    let (more_of_other_api, of_same_api): (Vec<_>, Vec<_>) =
        listed.partition(|id| client.uses_other_token_api(id));
    of_other_api.extend(more_of_other_api);

    let (mut count, remainder) = match ext_error {
        // The ext API is down and holds this login's leases, so keep the login's token to retry.
        Some(error) if client.has_ext_bearer() => {
            delete_if_allowed(client, of_other_api).await?;
            return Err(error.context("only ext tokens are left"));
        }
        Some(error) => (0, Some(ext_tokens_left(&of_other_api, &error))),
        None => delete_if_allowed(client, of_other_api).await?,
    };
    count += deleted_known? + client.delete_tokens(of_same_api).await?;
    // An API key that the user supplied is deleted only when `--rotate` has replaced it.
    if stored.created_by_kubecred || *reason == RevocationReason::Renewed {
        count += usize::from(client.delete_bearer_token().await?);
    }
    Ok(match remainder {
        Some(remainder) => Revocation::Partial { count, remainder },
        None => Revocation::Revoked(count),
    })
}

/// Deletes leases that an earlier login created in the other API. Returns their number, or if
/// Rancher refuses, 0 and a sentence that tells the user.
async fn delete_if_allowed(
    client: &RancherClient,
    ids: Vec<String>,
) -> Result<(usize, Option<String>)> {
    match client.delete_tokens(ids.clone()).await {
        Err(error) if error.kind == ErrorKind::Permanent => {
            let remainder = format!(
                "Rancher does not let this login delete an earlier login's tokens, so these are \
                 left to expire: {}.",
                ids.join(", ")
            );
            Ok((0, Some(remainder)))
        }
        count => Ok((count?, None)),
    }
}

/// The message for a logout that left an earlier login's ext tokens. There is no retry: that would
/// mean keeping the login's long-lived token, a greater risk than those short-lived tokens.
fn ext_tokens_left(ids: &[String], error: &Error) -> String {
    let known = if ids.is_empty() { "none".into() } else { ids.join(", ") };
    format!(
        "The ext API is down ({}), so any ext tokens are left to expire. Known ones: {known}.",
        error.message
    )
}

/// Deletes the token of a new login that will not be stored, unless the user supplied that token.
pub async fn discard_login(http: &HttpPool, login: &Login) -> Result<()> {
    let stored = serde_json::from_str::<StoredRancherLogin>(login.source_data.expose());
    let Ok(StoredRancherLogin {
        server,
        bearer: Some(bearer),
        created_by_kubecred: true,
        network,
        undeleted_token_id,
        ..
    }) = stored
    else {
        return Ok(());
    };
    let connection = ConnectionConfig::new(login.trust.clone().into(), network);
    let client = RancherClient::new(http, &server, connection)?.with_bearer(&bearer);
    let deleted_earlier = client.delete_tokens(Vec::from_iter(undeleted_token_id)).await;
    retry_transient(|| client.delete_bearer_token()).await?;
    deleted_earlier.map(drop)
}
