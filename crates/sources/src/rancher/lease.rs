//! Making and checking leases.

use std::time::Duration;

use futures_util::future::join_all;
use kubecred_protocol::{Credential, Details, Kind, Lease, Moment, Problem, Verdict};

use super::api::Api;
use super::arguments::Wanted;
use super::clusters::Endpoint;
use super::held::{BRIEF, Held};
use super::token_record::TokenKind;
use crate::Work;

/// How long a caller with no token waits for a new one to reach an authorized endpoint.
const COPY_WAIT: Duration = Duration::from_secs(20);
/// The same, while the token before it can still be served.
const COPY_WAIT_IN_BACKGROUND: Duration = Duration::from_secs(90);
const COPY_POLL: Duration = Duration::from_millis(400);
/// An endpoint that takes longer is taken to be out of this machine's reach, and so not in use.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a scoped key is taken to go on working after it has been seen to work.
const VOUCHED: Duration = Duration::from_mins(1);

const UNSCOPED_NOTE: &str = "it is not limited to a cluster, so it can create other tokens; \
    `kubecred kubeconfig convert` gives each cluster its own";
pub const SCOPED_KEY_NOTE: &str = "this API key is limited to one cluster, so it is served as it is and cannot be renewed; its expiry is unknown";

pub async fn issue(work: &Work) -> Result<Lease, Problem> {
    let (held, api) = Held::open(work)?;
    let wanted: &Wanted = work.order()?.particulars();
    if let Some(own) = &held.only_cluster {
        return scoped_key(&api, own, wanted).await;
    }
    let (limit, endpoints) = tokio::join!(api.lease_limit(), async {
        let Some(id) = &wanted.cluster else { return Vec::new() };
        // Without them the token is handed out at once, which suits Rancher's proxy.
        api.recent_endpoints(id).await.unwrap_or_default()
    });
    let left = work.not_after.map(|end| end.since(Moment::now()));
    let limits = [limit?, left, work.brief.then_some(BRIEF)];
    let ttl = limits.into_iter().flatten().fold(wanted.ttl, Duration::min);
    let description = TokenKind::KubecredLease.description(&held.first, &work.chain);
    let token = api.create_token(ttl, wanted.cluster.as_deref(), &description).await?;
    let credential = Credential::bearer(token.bearer.secret().clone());
    let expires_at = token.expires_at.unwrap_or(token.issued_at + ttl);
    let note = match (&wanted.cluster, &token.record.cluster) {
        (None, _) => Some(UNSCOPED_NOTE),
        (Some(_), None) => {
            Some("it is not limited to its cluster: this Rancher cannot limit ext tokens")
        }
        (Some(_), Some(_)) => {
            let now = Moment::now();
            let spare = work.predecessor_until.map_or(Duration::ZERO, |until| until.since(now));
            let wait =
                spare.clamp(COPY_WAIT, COPY_WAIT_IN_BACKGROUND).min(expires_at.since(now) / 2);
            join_all(endpoints.iter().map(|it| await_copy(&api, it, &credential, now + wait)))
                .await;
            None
        }
    };
    Ok(Lease {
        credential,
        id: token.record.id,
        issued_at: token.issued_at,
        expires_at,
        details: token.record.cluster.map(|id| ("cluster".into(), id)).into_iter().collect(),
        note: note.map(str::to_owned),
    })
}

/// Rancher copies a new token to an authorized endpoint some time after creating it, and does not
/// say when it has.
async fn await_copy(api: &Api, endpoint: &Endpoint, credential: &Credential, deadline: Moment) {
    let Some(cluster) = endpoint.api(&api.route.network) else { return };
    let probe = || tokio::time::timeout(ENDPOINT_TIMEOUT, cluster.check(credential));
    while matches!(probe().await, Ok(Ok(Verdict::Revoked))) {
        if Moment::now() >= deadline {
            return tracing::warn!("{} does not accept the new token yet", endpoint.server);
        }
        tokio::time::sleep(COPY_POLL).await;
    }
}

/// A scoped key cannot even read its own expiry, so it is vouched for a little at a time.
async fn scoped_key(api: &Api, own: &str, wanted: &Wanted) -> Result<Lease, Problem> {
    if let Some(other) = wanted.cluster.as_ref().filter(|id| *id != own) {
        return Err(Problem::lasting(format!("the API key is for cluster {own}, not {other}"))
            .hint(
                "log in with a key that has no scope, or keep this one under another --account",
            ));
    }
    let issued_at = Moment::now();
    api.reach_cluster(own).await?;
    let key = api.bearer.as_ref().expect("a login's API has a bearer");
    Ok(Lease {
        credential: Credential::bearer(key.secret().clone()),
        id: key.id().into(),
        issued_at,
        expires_at: issued_at + wanted.ttl.min(VOUCHED),
        details: Details::from([("cluster".into(), own.into())]),
        note: Some(SCOPED_KEY_NOTE.into()),
    })
}

/// Asks with the login, because Rancher's proxy answers a dead token with 403, not 401.
pub async fn check(work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
    let (held, api) = Held::open(work)?;
    if let Some(own) = &held.only_cluster {
        return api.reach_cluster(own).await.map(|()| Verdict::Good);
    }
    match api.read_token(&lease.id).await {
        Ok(Some((token, _))) if token.is_live() => Ok(Verdict::Good),
        Ok(_) => Ok(Verdict::Revoked),
        // An earlier login made it, and this one cannot watch over it.
        Err(problem) if problem.kind == Kind::Lasting && api.is_of_other_api(&lease.id) => {
            Ok(Verdict::Outdated)
        }
        Err(problem) => Err(problem),
    }
}
