//! Authenticated requests to an authorization server, and the grants that need no browser.

use kubecred_protocol::{Error, ErrorKind, Result, Secret, Timestamp};
use url::{Url, form_urlencoded};

use super::errors::{ends_login, refuses_client, response_error};
use super::token_response::TokenResponse;
use crate::http::{ConnectionConfig, HttpPool, Method, Response, Trust};

/// The form fields whose values are redacted if a server's error message repeats them.
const SECRET_FIELDS: [&str; 5] = ["code", "code_verifier", "device_code", "refresh_token", "token"];

/// A client that is registered at an authorization server.
pub struct OAuthClient {
    pub http: HttpPool,
    pub id: String,
    pub secret: Option<Secret>,
    /// Whether to try the secret as a form field first, and not with HTTP Basic authentication.
    pub secret_in_form: bool,
    pub token_url: Url,
    pub connection: ConnectionConfig,
    /// Tried if `connection` does not trust the server's CA.
    pub fallback_trust: Option<Trust>,
}

/// Which kind of token is being revoked (RFC 7009).
#[derive(Clone, Copy)]
pub enum TokenTypeHint {
    AccessToken,
    RefreshToken,
}

/// A response, and how its request was sent.
pub struct PostResponse {
    pub response: Response,
    pub requested_at: Timestamp,
    pub secret_in_form: bool,
}

impl PostResponse {
    pub fn tokens(&self) -> Result<TokenResponse> {
        let mut tokens = TokenResponse::parse(&self.response, self.requested_at)?;
        tokens.secret_in_form = self.secret_in_form;
        Ok(tokens)
    }
}

impl OAuthClient {
    /// Fails with [`ErrorKind::LoginEnded`] if the server will never accept the token again.
    pub async fn refresh(&self, token: &Secret) -> Result<TokenResponse> {
        let form = [("grant_type", "refresh_token"), ("refresh_token", token.expose())];
        let reply = self.post(&self.token_url, &form, self.secret_in_form).await?;
        if ends_login(&reply.response) {
            let message = reply.response.message().unwrap_or_default();
            let reason = format!("the issuer refused its refresh token ({message})");
            return Err(Error::new(ErrorKind::LoginEnded, reason));
        }
        reply.tokens().map_err(|error| {
            // Dex answers 500 both in an outage and when the session at its own provider has ended.
            let hint = "the issuer may be down; if this goes on, log in again";
            if reply.response.status.is_server_error() { error.hint(hint) } else { error }
        })
    }

    pub async fn client_credentials(&self, parameters: &[(&str, &str)]) -> Result<PostResponse> {
        let form = [&[("grant_type", "client_credentials")], parameters].concat();
        self.post(&self.token_url, &form, self.secret_in_form).await
    }

    pub async fn revoke(&self, endpoint: &Url, token: &Secret, hint: TokenTypeHint) -> Result<()> {
        let hint = match hint {
            TokenTypeHint::AccessToken => "access_token",
            TokenTypeHint::RefreshToken => "refresh_token",
        };
        let form = [("token", token.expose()), ("token_type_hint", hint)];
        let response = self.post(endpoint, &form, self.secret_in_form).await?.response;
        if response.status.is_success() { Ok(()) } else { Err(response_error(&response)) }
    }

    pub async fn request_tokens(&self, form: &[(&str, &str)]) -> Result<TokenResponse> {
        self.post(&self.token_url, form, self.secret_in_form).await?.tokens()
    }

    /// Sends the secret as `secret_in_form` says, and then the other way if the server refuses it.
    /// Discovery lists the ways that the server knows, but a client may be allowed only one.
    pub async fn post(
        &self,
        url: &Url,
        form: &[(&str, &str)],
        secret_in_form: bool,
    ) -> Result<PostResponse> {
        let first = self.post_once(url, form, secret_in_form).await?;
        if self.secret.is_none() || !refuses_client(&first.response) {
            return Ok(first);
        }
        let second = self.post_once(url, form, !secret_in_form).await?;
        // A refused request can use up an authorization code, as at Rancher 2.15. A refusal of the
        // second request then says nothing about the cause.
        let may_be_used_up = form.iter().any(|(name, _)| *name == "code")
            && second.response.status.is_client_error();
        Ok(if refuses_client(&second.response) || may_be_used_up { first } else { second })
    }

    async fn post_once(
        &self,
        url: &Url,
        form: &[(&str, &str)],
        secret_in_form: bool,
    ) -> Result<PostResponse> {
        let requested_at = Timestamp::now();
        let mut result = self.send(&self.connection, url, form, secret_in_form).await;
        if let Err(Error { kind: ErrorKind::UnknownCa, .. }) = result
            && let Some(trust) = self.fallback_trust.clone()
        {
            let fallback = ConnectionConfig { trust, ..self.connection.clone() };
            result = self.send(&fallback, url, form, secret_in_form).await;
        }
        let mut response = result?;
        let sent = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        for secret in sent.map(|(_, value)| Secret::from(*value)).chain(self.secret.clone()) {
            response.redact(&secret);
        }
        Ok(PostResponse { response, requested_at, secret_in_form })
    }

    async fn send(
        &self,
        connection: &ConnectionConfig,
        url: &Url,
        form: &[(&str, &str)],
        secret_in_form: bool,
    ) -> Result<Response> {
        let http = self.http.client(connection)?;
        let mut request = http.request(Method::POST, url.clone(), None);
        let mut form = form.to_vec();
        if !secret_in_form && let Some(secret) = &self.secret {
            // RFC 6749 requires the id and the secret to be form-encoded first.
            let encode =
                |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encode(&self.id), Some(encode(secret.expose())));
        } else {
            form.retain(|(name, _)| *name != "client_id");
            form.push(("client_id", &self.id));
            form.extend(self.secret.as_ref().map(|secret| ("client_secret", secret.expose())));
        }
        http.send(request.form(&form)).await
    }
}

/// Parses an address that a server supplied. Only https is safe to open or to send a secret to.
pub fn https_url(address: &str) -> Option<Url> {
    Url::parse(address).ok().filter(|url| url.scheme() == "https")
}
