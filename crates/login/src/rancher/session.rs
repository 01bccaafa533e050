//! Making a person's login from a provider's token, a dashboard session or an access token.

use std::cell::RefCell;
use std::time::Duration;

use kubecred_api::http::retry_transient;
use kubecred_api::oauth::random_string;
use kubecred_api::rancher::settings::{KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, MAX_TTL, Setting};
use kubecred_api::rancher::{Origin, ProviderProtocol, RancherClient, Token};
use kubecred_protocol::{Details, Login, NewRevocation, Paths, Result, RevocationReason};
use kubecred_sources::RevocationQueue;
use kubecred_sources::rancher::login::{FLOW_DETAIL, PROVIDER_DETAIL, session_login};
use kubecred_sources::rancher::{LoginTokenRequest, StoredRancherLogin};

use super::api::principals::own_username;
use crate::LoginContext;

/// The key of the user name in a login's details.
pub const USERNAME_DETAIL: &str = "username";

/// Short, because the person is waiting for the error of a login that has failed.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// Rancher's default for `kubeconfig-default-token-ttl-minutes`.
const DEFAULT_LOGIN_TTL: Duration = Duration::from_hours(30 * 24);

/// The user name that was typed for a password login. A name that Rancher reported after a browser
/// login is only for display.
pub fn typed_username(details: &Details) -> Option<&String> {
    let protocol = ProviderProtocol::of(details.get(PROVIDER_DETAIL)?);
    if protocol != ProviderProtocol::Password || details.contains_key(FLOW_DETAIL) {
        return None;
    }
    details.get(USERNAME_DETAIL)
}

/// Creates a login's first token, with the lifetime that Rancher's login call would give it.
/// `client` authenticates with a dashboard session or an OIDC access token.
pub async fn create_first_token(
    client: &RancherClient,
    revocations: &dyn RevocationQueue,
) -> Result<Token> {
    let ttl = retry_transient(|| login_token_ttl(client)).await?;
    // The daemon has not chosen the login's chain id yet, so this token gets one of its own.
    let chain_id = &random_string()[..12];
    let request = LoginTokenRequest { first_token_id: Origin::ITSELF, job: None, chain_id, ttl };
    let lost = RefCell::new(Vec::new());
    let on_lost = |description| lost.borrow_mut().push(description);
    let result = retry_transient(|| request.send(client, on_lost)).await;
    let lost = lost.take();
    if lost.is_empty() {
        return result;
    }
    if let Ok(token) = &result {
        let reason = RevocationReason::RepliesLost(lost);
        let login = login_for_queue(client, token);
        revocations.add(NewRevocation { login, reason, tokens: Vec::new() });
    } else {
        // The queue would have no token to search with. Nobody has the secrets of the lost tokens,
        // so a failure here is harmless.
        let _ = tokio::time::timeout(CLEAN_UP_TIMEOUT, delete_described(client, lost)).await;
    }
    result
}

/// A login that only authenticates the requests of an entry in the revocation queue.
pub fn login_for_queue(client: &RancherClient, token: &Token) -> Login {
    StoredRancherLogin::new(client, token, true).to_login(client, token, Details::new(), None)
}

async fn delete_described(client: &RancherClient, descriptions: Vec<String>) -> Result<()> {
    let mut tokens = client.list_tokens_of_own_api("").await?;
    tokens.retain(|token| descriptions.contains(&token.description));
    client.delete_tokens(tokens.into_iter().map(|token| token.id).collect()).await.result
}

/// The lifetime that the login call gives its token: the kubeconfig default, capped by the
/// maximum. If the server limits neither, this is Rancher's default, so that the token expires.
async fn login_token_ttl(client: &RancherClient) -> Result<Duration> {
    let settings = client.settings().await?;
    let limit = |name| settings.iter().find(|it| it.id == name).map(Setting::limit);
    let maximum = limit(KUBECONFIG_MAX_TTL).or(limit(MAX_TTL)).flatten();
    let limits = [limit(KUBECONFIG_TTL).unwrap_or(Some(DEFAULT_LOGIN_TTL)), maximum];
    Ok(limits.into_iter().flatten().min().unwrap_or(DEFAULT_LOGIN_TTL))
}

/// Like [`person_login`], but asks Rancher for the user name, which was typed only in a browser.
pub async fn login_after_browser_flow(
    client: &RancherClient,
    token: Token,
    mut details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    // The name is only displayed, so the login does not fail for lack of it.
    if let Ok(Some(name)) = own_username(&client.with_bearer(&token.bearer)).await {
        details.insert(USERNAME_DETAIL.into(), name);
    }
    person_login(client, token, details, context).await
}

/// The login of a person, who may be inside `kubecred run`.
pub async fn person_login(
    client: &RancherClient,
    token: Token,
    details: Details,
    context: &LoginContext<'_>,
) -> Result<Login> {
    session_login(client, token, details, Paths::is_under_run(), context.revocations).await
}
