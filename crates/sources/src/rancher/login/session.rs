//! Making a login from the token that a provider login returned.
//!
//! If that token expires before a dashboard session would, the login is renewed until such a
//! session would end. Otherwise the login ends with its token.

use std::time::Duration;

use kubecred_api::oauth::random_string;
use kubecred_api::rancher::{Origin, RancherClient, Token, retry_transient};
use kubecred_protocol::{Details, Login, Paths, Result, RollingLimits};

use crate::rancher::lease_limit::LeaseLimit;
use crate::rancher::login_token::{LoginTokenCreator, LoginTokenRequest};
use crate::rancher::stored_login::{RENEWAL_FORBIDDEN_NOTE, StoredRancherLogin};
use crate::{Policy, RUN_TOKEN_LIFETIME};

/// The key of the user name in a login's details.
pub const USERNAME_DETAIL: &str = "username";
/// Written on the token of a login made inside `kubecred run`, before the daemon has chosen a
/// chain id. A fixed id is enough, because the logout deletes the login's token by name.
const RUN_CHAIN_ID: &str = "run";

/// Creates a login's first token, with the lifetime that Rancher's login call would give it.
/// `client` authenticates with a dashboard session or an OIDC access token.
pub async fn create_first_token(client: &RancherClient) -> Result<Token> {
    let ttl = retry_transient(|| client.login_token_ttl()).await?;
    // The daemon has not chosen the login's chain id yet, so this token gets one of its own.
    let chain_id = &random_string()[..12];
    // The user is not known yet. It only narrows the search for a token whose reply was lost.
    let request = LoginTokenRequest { user: "", first_token_id: Origin::ITSELF, chain_id, ttl };
    let creator = LoginTokenCreator::default();
    retry_transient(|| creator.create(client, &request)).await
}

/// Like [`person_login`], but asks Rancher for the user name, which was typed only in a browser.
pub async fn login_after_browser_flow(
    client: &RancherClient,
    token: Token,
    mut details: Details,
) -> Result<Login> {
    // The name is only displayed, so the login does not fail for lack of it.
    if let Ok(Some(name)) = client.with_bearer(&token.bearer).own_username().await {
        details.insert(USERNAME_DETAIL.into(), name);
    }
    person_login(client, token, details).await
}

/// The login of a person, who may be inside `kubecred run`.
pub async fn person_login(client: &RancherClient, token: Token, details: Details) -> Result<Login> {
    session_login(client, token, details, Paths::is_under_run().then_some(RUN_CHAIN_ID)).await
}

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
