//! Making a login from the token that a provider login returned.
//!
//! If that token expires before a dashboard session would, the login is renewed until such a
//! session would end. Otherwise the login ends with its token. The daemon stores the login, and
//! then `renew.rs` replaces the token.

use std::time::Duration;

use kubecred_api::rancher::settings::SessionLimits;
use kubecred_api::rancher::{RancherClient, Token};
use kubecred_protocol::{Details, Login, NewRevocation, Replacement, Result, RollingLimits};

use crate::rancher::lease_limit::LeaseLimit;
use crate::rancher::stored_login::StoredRancherLogin;
use crate::{Feature, Policy, RUN_TOKEN_LIFETIME, RevocationQueue};

/// A job's token must not outlast [`RUN_TOKEN_LIFETIME`].
pub async fn session_login(
    client: &RancherClient,
    token: Token,
    details: Details,
    is_job: bool,
    revocations: &dyn RevocationQueue,
) -> Result<Login> {
    let client = client.with_bearer(&token.bearer);
    let (token, limits) = tokio::join!(client.complete_login_token(token), client.session_limits());
    let login = limits.and_then(|limits| apply_limits(&client, &token, &limits, is_job, details));
    // A first token that is not stored would stay valid for up to a month.
    if login.is_err() {
        let stored = StoredRancherLogin::new(&client, &token, true);
        let first = stored.to_login(&client, &token, Details::new(), None);
        revocations.add(NewRevocation::discard(first));
    }
    login
}

fn apply_limits(
    client: &RancherClient,
    token: &Token,
    limits: &SessionLimits,
    is_job: bool,
    details: Details,
) -> Result<Login> {
    let refusal = Policy::load()?.check(Feature::RollingLogin, "renewing this login").err();
    let mut stored = StoredRancherLogin::new(client, token, true);
    stored.lease_limit = Some(LeaseLimit::read_now(limits.lease_settings));
    let until = limits.lifetime.map(|lifetime| token.issued_at + lifetime);
    let mut renewal = RollingLimits { until, idle_limit: limits.idle, interval: None };
    let expires_before_session =
        token.record.ttl.is_some_and(|ttl| limits.lifetime.is_none_or(|lifetime| ttl < lifetime));
    let mut replacement = (!token.record.kind.is_ours()).then_some(Replacement::Preferred);
    if is_job {
        let session_limits = [limits.idle, limits.lifetime].into_iter().flatten();
        let ttl = session_limits.fold(RUN_TOKEN_LIFETIME, Duration::min);
        renewal.idle_limit = Some(ttl);
        replacement = Some(Replacement::Required(ttl));
    }
    let needs_renewal = expires_before_session || is_job;
    let (renewal, note) = match &refusal {
        _ if !needs_renewal => (None, None),
        Some(refusal) => (None, Some(refusal.message.as_str())),
        None => (Some(renewal), None),
    };
    Ok(Login { renewal, replacement, ..stored.to_login(client, token, details, note) })
}
