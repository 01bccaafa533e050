//! The client credentials grant. It needs no login, as the caller sends the secret with each call.

use std::sync::Arc;

use async_trait::async_trait;
use kubecred_api::http::Trust;
use kubecred_api::oauth::error_code;
use kubecred_protocol::{Error, Issued, Result};

use super::lease::{lease_from_tokens, no_access_token_error};
use super::params::OidcParams;
use crate::{CredentialRequest, IssueLease, IssueMethod, TaskContext};

struct ClientCredentialsGrant(OidcParams);

pub fn request(params: OidcParams) -> Result<CredentialRequest> {
    let secret = params.client_secret.as_ref().ok_or_else(|| {
        Error::permanent("the client-credentials grant needs the client's secret")
            .hint("set KUBECRED_OIDC_CLIENT_SECRET or KUBECRED_OIDC_CLIENT_SECRET_FILE")
    })?;
    let trust = params.trust.as_ref().map(Trust::canonical);
    let key = params.identity_key().part("client").part(secret.expose()).optional_part(trust);
    let label = params.label();
    let method = IssueMethod::InDaemon(Arc::new(ClientCredentialsGrant(params)));
    let request = CredentialRequest::new(key.finish(), label, method);
    Ok(CredentialRequest { key_derived_from_password: true, ..request })
}

#[async_trait]
impl IssueLease for ClientCredentialsGrant {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let Self(params) = self;
        let issuer = params.discover(&context.http, Trust::System).await?;
        let client = issuer.client(&context.http, &params.client_id, params.client_secret.clone());
        let scopes = [params.scope(!params.flags.oidc_use_access_token), params.scope(false)];
        let [preferred, without_openid] =
            scopes.each_ref().map(|scope| params.request_parameters(&[("scope", scope)]));
        let mut reply = client.client_credentials(&preferred).await?;
        // Okta refuses `openid` with this grant.
        if error_code(&reply.response).as_deref() == Some("invalid_scope") {
            reply = client.client_credentials(&without_openid).await?;
        }
        let tokens = reply.tokens()?;
        // Few issuers return an ID token for this grant, so the access token is the fallback.
        let uses_access_token = params.flags.oidc_use_access_token || tokens.id_token.is_none();
        if !uses_access_token {
            issuer.verify_id_token(&client, &tokens, None, None).await?;
        }
        lease_from_tokens(&tokens, uses_access_token)
            .map(Issued::from)
            .ok_or_else(no_access_token_error)
    }
}
