//! Rancher's login call, which exchanges a password or an ID token for a Rancher token.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Result, Secret, Timestamp};
use serde_json::{Value, json};

use super::bearer::Bearer;
use super::client::RancherClient;
use super::providers::{Provider, PublicApi};
use super::token_json::TokenJson;
use super::token_record::{TokenKind, TokenRecord};
use super::tokens::Token;
use crate::http::{Method, Response, StatusCode};

/// Rancher keeps no description from the login call, so a lost token cannot be identified as
/// kubecred's.
const LOST_TOKEN_WARNING: &str = "Rancher may have made a token that kubecred did not receive, and \
    cannot tell from your other kubeconfig tokens; look for it with `kubecred tokens list`";

impl RancherClient {
    pub async fn log_in_with_password(
        &self,
        provider: &Provider,
        username: &str,
        password: &Secret,
    ) -> Result<Token> {
        let body = json!({"username": username, "password": password});
        self.log_in(provider, body, password).await.map_err(|error| match error.kind {
            ErrorKind::PasswordRejected => error
                .context("wrong user name or password")
                .hint(format!("check both, and that `{}` is your provider", provider.id)),
            _ => error,
        })
    }

    /// `secret` is the value in `body` that must not appear in an error.
    pub async fn log_in(
        &self,
        provider: &Provider,
        mut body: Value,
        secret: &Secret,
    ) -> Result<Token> {
        body["type"] = json!(provider.type_name);
        body["responseType"] = json!("kubeconfig");
        let mut url = self.server.url("/v1-public/login", &[]);
        if provider.public_api == PublicApi::V3 {
            url =
                self.server.url("/v3-public", &[&format!("{}s", provider.type_name), &provider.id]);
            url.set_query(Some("action=login"));
        }
        let server = &self.server;
        let sent_at = Timestamp::now();
        let mut response = self.send(Method::POST, url, Some(&body)).await.map_err(warn_if_lost)?;
        response.redact(secret);
        if response.is_api_error(StatusCode::UNAUTHORIZED) {
            let message = format!("{server} rejected the login (authentication failed)");
            return Err(Error::new(ErrorKind::PasswordRejected, message));
        }
        if response.is_api_error(StatusCode::FORBIDDEN) {
            let message =
                format!("{server} denied the login: the user is deactivated or not allowed in");
            return Err(Error::permanent(message).hint("ask a Rancher administrator"));
        }
        let reply: Value = response.json().map_err(|error| {
            // A gateway answers like this when Rancher's own reply is lost or late.
            let is_lost =
                [StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT].contains(&response.status);
            if is_lost { warn_if_lost(error) } else { error }.context("cannot log in")
        })?;
        // A v3 token's fields are at the top level, and an ext token's are under `status`.
        let fields = if reply["token"].is_string() { &reply } else { &reply["status"] };
        let bearer = fields["token"].as_str().or(fields["bearerToken"].as_str());
        let bearer = Bearer::parse(bearer.unwrap_or_default()).map_err(|_| response.to_error())?;
        // Through Rancher 2.12 the reply is the token's whole record.
        Ok(match response.parse::<TokenJson>().filter(|json| !json.name().is_empty()) {
            Some(json) => Token::created_after(sent_at, bearer, json.into_record()),
            None => estimate_token(bearer, fields["expiresAt"].as_str(), &response, sent_at),
        })
    }

    /// Replaces the estimated user and lifetime of a login's token with those in its record, whose
    /// ttl does not depend on the server's clock. Without the v3 API the estimate stays.
    pub async fn complete_login_token(&self, token: Token) -> Token {
        if token.record.created.is_none()
            && let Ok(Some(record)) = self.read_token(token.bearer.id()).await
        {
            return Token::created_after(token.issued_at, token.bearer, record);
        }
        token
    }
}

/// The token of a login that began at `started_at`, estimated from its name and `expires_at`.
pub fn estimate_token(
    bearer: Bearer,
    expires_at: Option<&str>,
    response: &Response,
    started_at: Timestamp,
) -> Token {
    let expires_at = expires_at.and_then(|time| time.parse().ok());
    let ttl =
        expires_at.map(|time| response.local_time(time).since(started_at) + Duration::from_secs(1));
    // A login's token is named kubeconfig-<user id><five letters>.
    let name = bearer.id().strip_prefix("kubeconfig-").unwrap_or(bearer.id());
    let record = TokenRecord {
        user: name[..name.len().saturating_sub(5)].to_owned(),
        ttl,
        ..TokenRecord::placeholder(bearer.id(), TokenKind::Kubeconfig)
    };
    Token::created_after(started_at, bearer, record)
}

fn warn_if_lost(error: Error) -> Error {
    if error.kind != ErrorKind::Transient {
        return error;
    }
    Error { message: format!("{}. {LOST_TOKEN_WARNING}", error.message), ..error }
}
