//! Making a login from the token that a provider login returned.
//!
//! If that token expires before a dashboard session would, the login is renewed until such a
//! session would end. Otherwise the login ends with its token.

use std::time::Duration;

use kubecred_api::http::retry_transient;
use kubecred_api::rancher::{RancherClient, Token};
use kubecred_protocol::{Details, Login, Result, RollingLimits};

use crate::rancher::lease_limit::LeaseLimit;
use crate::rancher::login_token::{LoginTokenCreator, LoginTokenRequest};
use crate::rancher::stored_login::{RENEWAL_FORBIDDEN_NOTE, StoredRancherLogin};
use crate::{Policy, RUN_TOKEN_LIFETIME};

/// `job_chain_id` is set for a job's login, whose token must not outlast [`RUN_TOKEN_LIFETIME`].
pub async fn session_login(
    client: &RancherClient,
    token: Token,
    details: Details,
    job_chain_id: Option<&str>,
) -> Result<Login> {
    let client = client.with_bearer(&token.bearer);
    let login = apply_session_limits(&client, token, details, job_chain_id).await;
    if login.is_err() {
        // The token will not be stored, and would otherwise stay valid for up to a month.
        let _ = retry_transient(|| client.delete_bearer_token()).await;
    }
    login
}

async fn apply_session_limits(
    client: &RancherClient,
    token: Token,
    details: Details,
    job_chain_id: Option<&str>,
) -> Result<Login> {
    let (mut token, limits) =
        tokio::join!(client.complete_login_token(token), client.session_limits());
    let (limits, may_renew) = (limits?, Policy::load()?.rolling);
    let mut stored = StoredRancherLogin::new(client, &token, true);
    stored.lease_limit = Some(LeaseLimit::read_now(limits.lease_settings));
    let until = limits.lifetime.map(|lifetime| token.issued_at + lifetime);
    let mut renewal = RollingLimits { until, idle_limit: limits.idle, interval: None };
    let expires_before_session =
        token.record.ttl.is_some_and(|ttl| limits.lifetime.is_none_or(|lifetime| ttl < lifetime));
    if let Some(chain_id) = job_chain_id {
        let ttl = [limits.idle, limits.lifetime]
            .into_iter()
            .flatten()
            .fold(RUN_TOKEN_LIFETIME, Duration::min);
        renewal.idle_limit = Some(ttl);
        if token.record.ttl.is_none_or(|ttl| ttl > RUN_TOKEN_LIFETIME) {
            token = replace_token(client, &mut stored, &token.record.user, ttl, chain_id).await?;
        }
    }
    let needs_renewal = expires_before_session || job_chain_id.is_some();
    let note = (needs_renewal && !may_renew).then_some(RENEWAL_FORBIDDEN_NOTE);
    let renewal = (needs_renewal && may_renew).then_some(renewal);
    Ok(Login { renewal, ..stored.to_login(client, &token, details, note) })
}

/// Replaces the login's first token with one that lasts `ttl`.
async fn replace_token(
    client: &RancherClient,
    stored: &mut StoredRancherLogin,
    user: &str,
    ttl: Duration,
    chain_id: &str,
) -> Result<Token> {
    let request = LoginTokenRequest { user, first_token_id: &stored.first_token_id, chain_id, ttl };
    let token = LoginTokenCreator::default().create(client, &request).await?;
    stored.bearer = Some(token.bearer.clone());
    if retry_transient(|| client.delete_bearer_token()).await.is_err() {
        stored.undeleted_token_id = Some(stored.first_token_id.clone());
    }
    Ok(token)
}
