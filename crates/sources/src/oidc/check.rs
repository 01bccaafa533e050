//! Whether a lease still works. An ID token cannot be revoked, but it dies with its signing key.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use kubecred_protocol::{Call, ExecInfo, Key, Lease, Problem, Verdict, variables};

use super::Particulars;
use super::held::Held;
use crate::jwt::Jwt;
use crate::{ClusterApi, Work};

/// Each lease key and cluster whose last check was a refusal.
static REFUSING: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());

pub fn names_cluster(call: &Call) -> bool {
    ExecInfo::parse(call.variable(variables::EXEC_INFO)).is_ok_and(|it| it.cluster().is_some())
}

pub async fn check(work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
    let order = work.order()?;
    let call = order.particulars::<Particulars>().call();
    let info = ExecInfo::parse(call.variable(variables::EXEC_INFO))?;
    let Some(cluster) = info.cluster() else { return by_keys(work, lease).await };
    let verdict = ClusterApi::new(cluster, call)?.check(&lease.credential).await?;
    let pair = Key::of("oidc check").and(order.key.0).and(&cluster.server).finish();
    let mut refusing = REFUSING.lock().unwrap_or_else(PoisonError::into_inner);
    if verdict != Verdict::Revoked {
        refusing.remove(&pair);
        return Ok(verdict);
    }
    // Clusters share a lease. One that refuses the replacement too does not trust this issuer or
    // client, and gets no more say until it accepts a token.
    Ok(if refusing.insert(pair) { Verdict::Revoked } else { Verdict::Good })
}

async fn by_keys(work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
    // A login with an end has no refresh token, and so nothing better to offer.
    if work.login.as_ref().is_none_or(|login| login.expires_at.is_some()) {
        return Ok(Verdict::Good);
    }
    let held = Held::of(work)?;
    let token = lease.credential.token.as_ref().filter(|_| !held.uses_access_token);
    match token.and_then(Jwt::parse) {
        // The cluster may still have the old key, so the token serves until it is replaced.
        Some(token) if !token.is_signed_by(&held.issuer.keys().await?) => Ok(Verdict::Outdated),
        _ => Ok(Verdict::Good),
    }
}
