//! Making a login from the token that a provider login returned.
//!
//! If that token expires before a dashboard session would, the login is renewed until such a
//! session would end. Otherwise the login ends with its token.

use std::time::Duration;

use kubecred_api::rancher::settings::SessionLimits;
use kubecred_api::rancher::{RancherClient, Token};
use kubecred_protocol::{Details, Login, NewRevocation, Result, RollingLimits};

use crate::rancher::lease_limit::LeaseLimit;
use crate::rancher::login_token::{LoginTokenRequest, lost_reply};
use crate::rancher::stored_login::StoredRancherLogin;
use crate::{Feature, Policy, RUN_TOKEN_LIFETIME, RevocationQueue};

/// `job_chain_id` is set for a job's login, whose token must not outlast [`RUN_TOKEN_LIFETIME`].
pub async fn session_login(
    client: &RancherClient,
    token: Token,
    details: Details,
    job_chain_id: Option<&str>,
    revocations: &dyn RevocationQueue,
) -> Result<Login> {
    let client = client.with_bearer(&token.bearer);
    let (token, limits) = tokio::join!(client.complete_login_token(token), client.session_limits());
    let stored = StoredRancherLogin::new(&client, &token, true);
    let first = stored.to_login(&client, &token, Details::new(), None);
    let on_lost = |description| revocations.add(lost_reply(&first, description));
    let login = match limits {
        Ok(limits) => apply_limits(&client, token, &limits, job_chain_id, details, on_lost).await,
        Err(error) => Err(error),
    };
    // A first token that is not stored would stay valid for up to a month.
    if !login.as_ref().is_ok_and(|login| login.id == first.id) {
        revocations.add(NewRevocation::discard(first));
    }
    login
}

async fn apply_limits(
    client: &RancherClient,
    mut token: Token,
    limits: &SessionLimits,
    job_chain_id: Option<&str>,
    details: Details,
    on_lost: impl FnOnce(String),
) -> Result<Login> {
    let refusal = Policy::load()?.check(Feature::RollingLogin, "renewing this login").err();
    let mut stored = StoredRancherLogin::new(client, &token, true);
    stored.lease_limit = Some(LeaseLimit::read_now(limits.lease_settings));
    let until = limits.lifetime.map(|lifetime| token.issued_at + lifetime);
    let mut renewal = RollingLimits { until, idle_limit: limits.idle, interval: None };
    let expires_before_session =
        token.record.ttl.is_some_and(|ttl| limits.lifetime.is_none_or(|lifetime| ttl < lifetime));
    if let Some(chain_id) = job_chain_id {
        let session_limits = [limits.idle, limits.lifetime].into_iter().flatten();
        let ttl = session_limits.fold(RUN_TOKEN_LIFETIME, Duration::min);
        renewal.idle_limit = Some(ttl);
        if token.record.ttl.is_none_or(|ttl| ttl > RUN_TOKEN_LIFETIME) {
            let request = LoginTokenRequest { first_token_id: &token.record.id, chain_id, ttl };
            token = request.send(client, on_lost).await?;
            stored.bearer = Some(token.bearer.clone());
        }
    }
    let needs_renewal = expires_before_session || job_chain_id.is_some();
    let (renewal, note) = match &refusal {
        _ if !needs_renewal => (None, None),
        Some(refusal) => (None, Some(refusal.message.as_str())),
        None => (Some(renewal), None),
    };
    Ok(Login { renewal, ..stored.to_login(client, &token, details, note) })
}
