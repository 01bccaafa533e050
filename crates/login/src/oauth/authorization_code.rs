//! The authorization code grant, with PKCE (RFC 7636).

use kubecred_api::oauth::{OAuthClient, TokenResponse, oauth_error, random_string};
use kubecred_protocol::{Result, Secret};
use url::Url;

use super::pkce::Pkce;

pub struct AuthorizationRequest<'a> {
    pub endpoint: &'a Url,
    pub redirect_uri: &'a str,
    pub uses_pkce: bool,
    /// The scope, and any other parameter that the flow does not set itself.
    pub parameters: &'a [(&'a str, &'a str)],
}

/// An authorization request that the user has yet to approve.
pub struct PendingAuthorization {
    /// The page to open in a browser.
    pub url: Url,
    /// The random value that identifies the redirect of this request.
    pub state: String,
    redirect_uri: String,
    pkce: Option<Pkce>,
}

pub fn start_authorization(
    client: &OAuthClient,
    request: &AuthorizationRequest<'_>,
) -> PendingAuthorization {
    let (mut url, state) = (request.endpoint.clone(), random_string());
    let pkce = request.uses_pkce.then(Pkce::generate);
    url.query_pairs_mut().extend_pairs(request.parameters).extend_pairs([
        ("response_type", "code"),
        ("client_id", &client.id),
        ("redirect_uri", request.redirect_uri),
        ("state", &state),
    ]);
    url.query_pairs_mut().extend_pairs(pkce.iter().flat_map(Pkce::challenge_parameters));
    PendingAuthorization { url, state, redirect_uri: request.redirect_uri.into(), pkce }
}

pub async fn exchange_code(
    client: &OAuthClient,
    pending: &PendingAuthorization,
    code: &Secret,
) -> Result<TokenResponse> {
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("code", code.expose()),
        ("redirect_uri", &pending.redirect_uri),
    ];
    form.extend(pending.pkce.as_ref().map(Pkce::verifier_parameter));
    client.request_tokens(&form).await
}

/// The authorization code or the error in a redirect. `None` if the redirect has another `state`.
pub fn parse_redirect(redirect: &Url, state: &str) -> Option<Result<Secret>> {
    let field = |name| redirect.query_pairs().find(|(it, _)| it == name).map(|(_, value)| value);
    field("state").filter(|received| received == state)?;
    match field("error") {
        Some(code) => Some(Err(oauth_error(&code, field("error_description").as_deref()))),
        None => field("code").map(|code| Ok(code.as_ref().into())),
    }
}
