//! Deleting what kubecred created on the server.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use kubecred_protocol::{Kind, Problem, Retirement};

use super::api::Api;
use super::held::Held;
use crate::Work;

/// Quick over thousands of tokens, yet no burden on the server.
const DELETES_AT_ONCE: usize = 8;
/// Together they outlast an ingress's hiccup, and hardly delay a job whose server is down.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(1)];

pub async fn retire(work: &Work, why: &Retirement) -> Result<usize, Problem> {
    if work.brief { insist(|| retire_once(work, why)).await } else { retire_once(work, why).await }
}

/// Repeats a deletion after a passing failure, for a job that may not live to try it later.
pub async fn insist<T, F>(attempt: impl Fn() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    for pause in PAUSES {
        match attempt().await {
            Err(Problem { kind: Kind::Passing, .. }) => tokio::time::sleep(pause).await,
            result => return result,
        }
    }
    attempt().await
}

async fn retire_once(work: &Work, why: &Retirement) -> Result<usize, Problem> {
    let (held, api) = Held::open(work)?;
    if held.only_cluster.is_some() {
        return Ok(0);
    }
    let (login, mut ids) = (work.login()?, BTreeSet::from_iter(held.leftover));
    let revoked = async {
        if let Retirement::LoggedOut(leases) = why {
            // The list also has superseded leases, and those whose reply was lost.
            let all = api.list_tokens(&login.identity).await?.into_iter();
            ids.extend(all.filter(|token| token.is_of_chain(&work.chain)).map(|token| token.id));
            ids.extend(leases.iter().cloned());
        }
        ids.remove(&login.id);
        let (foreign, own) = ids.into_iter().partition(|id| api.is_of_other_api(id));
        let mut revoked = api.delete_tokens(own).await?;
        // A lease of an earlier login that this one may not touch is left to expire.
        let out_of_reach = |it: Problem| if it.kind == Kind::Lasting { Ok(0) } else { Err(it) };
        revoked += api.delete_tokens(foreign).await.or_else(out_of_reach)?;
        // A user's own key goes only when they chose to have it rotated.
        if held.ours || *why == Retirement::Rolled {
            revoked += usize::from(api.delete_own_token().await?);
        }
        Ok(revoked)
    };
    match (revoked.await, why) {
        (Err(Problem { kind: Kind::LoginEnded, .. }), Retirement::LoggedOut(_)) => {
            Err(Problem::new(Kind::LoginEnded, "Rancher had already ended the login"))
        }
        (Err(Problem { kind: Kind::LoginEnded, .. }), _) => Ok(0),
        (result, _) => result,
    }
}

impl Api {
    /// Returns how many of them there were.
    pub async fn delete_tokens(&self, ids: Vec<String>) -> Result<usize, Problem> {
        stream::iter(ids)
            .map(|id| async move { self.delete_token(&id).await })
            .buffer_unordered(DELETES_AT_ONCE)
            .try_fold(0, |count, existed| async move { Ok(count + usize::from(existed)) })
            .await
    }
}
