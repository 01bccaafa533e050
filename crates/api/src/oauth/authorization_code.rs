//! The authorization code grant, with PKCE (RFC 7636).

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_protocol::{Result, Secret};
use url::Url;

use super::client::OAuthClient;
use super::errors::oauth_error;
use super::token_response::TokenResponse;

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
    code_verifier: Option<Secret>,
}

impl OAuthClient {
    pub fn start_authorization(&self, request: &AuthorizationRequest<'_>) -> PendingAuthorization {
        let (mut url, state) = (request.endpoint.clone(), random_string());
        let code_verifier = request.uses_pkce.then(|| Secret::from(random_string()));
        url.query_pairs_mut().extend_pairs(request.parameters).extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", request.redirect_uri),
            ("state", &state),
        ]);
        if let Some(verifier) = &code_verifier {
            let hash = digest(&SHA256, verifier.expose().as_bytes());
            url.query_pairs_mut()
                .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(hash))
                .append_pair("code_challenge_method", "S256");
        }
        PendingAuthorization {
            url,
            state,
            redirect_uri: request.redirect_uri.into(),
            code_verifier,
        }
    }

    pub async fn exchange_code(
        &self,
        pending: &PendingAuthorization,
        code: &Secret,
    ) -> Result<TokenResponse> {
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code.expose()),
            ("redirect_uri", &pending.redirect_uri),
        ];
        form.extend(pending.code_verifier.as_ref().map(|it| ("code_verifier", it.expose())));
        self.request_tokens(&form).await
    }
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

/// 256 random bits, as text that is safe in a URL.
pub fn random_string() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
