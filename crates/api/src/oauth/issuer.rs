//! An `OpenID` Connect issuer: discovering its endpoints, and verifying its ID tokens.

use kubecred_protocol::{Error, Result, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::client::{OAuthClient, https_url};
use super::jwt::{ExpectedClaims, Jwt, KeySet};
use super::token_response::TokenResponse;
use crate::http::{ConnectionConfig, HttpPool, Method, StatusCode};

/// The issuer's discovery metadata, and how to connect to it. Logins store it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    /// The issuer's URL, exactly as the `iss` claim of its tokens spells it.
    #[serde(rename = "name")]
    identifier: String,
    #[serde(rename = "route")]
    pub connection: ConnectionConfig,
    pub authorization_url: Option<Url>,
    pub device_url: Option<Url>,
    pub revocation_url: Option<Url>,
    pub is_entra_id: bool,
    token_url: Url,
    keys_url: Url,
    /// Which way of sending the client secret to try first.
    pub secret_in_form: bool,
}

impl Issuer {
    /// `issuer_url` must come from [`normalize_issuer_url`].
    pub async fn discover(
        http: &HttpPool,
        issuer_url: &str,
        connection: ConnectionConfig,
    ) -> Result<Self> {
        let url = Url::parse(&format!("{issuer_url}/.well-known/openid-configuration"));
        let url = url.map_err(|_| Error::permanent(format!("{issuer_url} is not a URL")))?;
        let metadata: Value = fetch(http, &connection, &url).await?;
        let identifier = metadata["issuer"].as_str().unwrap_or_default();
        if normalize_issuer_url(identifier).as_deref() != Some(issuer_url) {
            return Err(Error::permanent(format!(
                "{issuer_url} says that the issuer is `{identifier}`"
            )));
        }
        let endpoint = |field: &str| https_url(metadata[field].as_str()?);
        let required = |field| {
            endpoint(field)
                .ok_or_else(|| Error::permanent(format!("{issuer_url} has no https `{field}`")))
        };
        let methods = metadata["token_endpoint_auth_methods_supported"].as_array();
        Ok(Self {
            identifier: identifier.to_owned(),
            connection,
            authorization_url: endpoint("authorization_endpoint"),
            device_url: endpoint("device_authorization_endpoint"),
            revocation_url: endpoint("revocation_endpoint"),
            is_entra_id: metadata["cloud_instance_name"].is_string(),
            token_url: required("token_endpoint")?,
            keys_url: required("jwks_uri")?,
            secret_in_form: methods.is_some_and(|all| !all.contains(&"client_secret_basic".into())),
        })
    }

    pub fn client(&self, http: &HttpPool, id: &str, secret: Option<Secret>) -> OAuthClient {
        OAuthClient {
            http: http.clone(),
            id: id.to_owned(),
            secret,
            secret_in_form: self.secret_in_form,
            token_url: self.token_url.clone(),
            connection: self.connection.clone(),
            fallback_trust: None,
        }
    }

    pub async fn fetch_keys(&self, http: &HttpPool) -> Result<KeySet> {
        fetch(http, &self.connection, &self.keys_url).await
    }

    /// Returns the verified ID token. Keys are fetched unless one of `known_keys` signed it.
    pub async fn verify_id_token<'a>(
        &self,
        client: &OAuthClient,
        tokens: &'a TokenResponse,
        nonce: Option<&str>,
        known_keys: Option<KeySet>,
    ) -> Result<Jwt<'a>> {
        let token = tokens.id_token.as_ref().and_then(Jwt::parse).ok_or_else(|| {
            Error::permanent("the issuer gave no ID token that can be read")
                .hint("the client must be allowed the openid scope, and unencrypted ID tokens")
        })?;
        let keys = match known_keys.filter(|keys| token.is_signed_by(keys)) {
            Some(keys) => keys,
            None => self.fetch_keys(&client.http).await?,
        };
        let expected = ExpectedClaims { issuer: &self.identifier, client_id: &client.id, nonce };
        token.verify(&keys, &expected, tokens.clock)?;
        Ok(token)
    }
}

/// The form in which issuer URLs are compared. `None` if the text cannot be an issuer's URL.
pub fn normalize_issuer_url(text: &str) -> Option<String> {
    let url = https_url(text)?;
    let is_plain =
        url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    is_plain.then(|| url.as_str().trim_end_matches('/').to_owned())
}

async fn fetch<T: DeserializeOwned>(
    http: &HttpPool,
    connection: &ConnectionConfig,
    url: &Url,
) -> Result<T> {
    let client = http.client(connection)?;
    let response = client.send(client.request(Method::GET, url.clone(), None)).await?;
    // A 404 is transient, because a gateway also answers it while the issuer is down.
    if response.status == StatusCode::NOT_FOUND {
        return Err(Error::transient(format!("there is nothing at {url} (404)")));
    }
    response.json()
}
