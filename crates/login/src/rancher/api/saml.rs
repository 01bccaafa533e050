//! The browser hand-off for SAML providers. The dashboard leaves the token on the server,
//! encrypted to a key that is generated here, so the browser may be on another machine.

use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey,
};
use aws_lc_rs::signature::KeyPair;
use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_api::http::{Method, Response, StatusCode};
use kubecred_api::rancher::{
    Bearer, Provider, PublicApi, RancherClient, Server, Token, estimate_token,
};
use kubecred_protocol::{Error, ErrorKind, Result, Timestamp};
use num_bigint::BigUint;
use serde::Deserialize;
use url::Url;
use zeroize::Zeroizing;

const POLL_INTERVAL: Duration = Duration::from_millis(700);

/// The request id and RSA key of one SAML login.
pub struct SamlHandoff {
    pub request_id: String,
    public_key: String,
    private_key: OaepPrivateDecryptingKey,
}

/// What the dashboard leaves on the server.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EncryptedToken {
    token: Option<String>,
    expires_at: Option<String>,
}

impl SamlHandoff {
    /// `None` if no key can be generated.
    pub fn generate() -> Option<Self> {
        let pair = aws_lc_rs::rsa::KeyPair::generate(KeySize::Rsa2048).ok()?;
        let public = pair.public_key();
        let modulus = BigUint::from_bytes_be(public.modulus().big_endian_without_leading_zero());
        let exponent = BigUint::from_bytes_be(public.exponent().big_endian_without_leading_zero());
        let private = PrivateDecryptingKey::from_pkcs8(pair.as_der().ok()?.as_ref()).ok()?;
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).ok()?;
        Some(Self {
            request_id: hex::encode(random),
            // Go's JSON form of an RSA public key.
            public_key: BASE64_STANDARD.encode(format!(r#"{{"N":{modulus},"E":{exponent}}}"#)),
            private_key: OaepPrivateDecryptingKey::new(private).ok()?,
        })
    }

    /// The dashboard page on which the user logs in.
    pub fn login_page(&self, server: &Server) -> Url {
        let mut page = server.url("/dashboard/auth/login", &[]);
        page.query_pairs_mut().extend_pairs([
            ("cli", "true"),
            ("requestId", &self.request_id),
            ("publicKey", &self.public_key),
            // Newer dashboards hide the login button for any other response type.
            ("responseType", "kubeconfig"),
        ]);
        page
    }

    fn decrypt(&self, encoded: &str) -> Option<Bearer> {
        let ciphertext = BASE64_STANDARD.decode(encoded).ok()?;
        let mut buffer = Zeroizing::new(vec![0; self.private_key.min_output_size()]);
        let plaintext =
            self.private_key.decrypt(&OAEP_SHA256_MGF1SHA256, &ciphertext, &mut buffer, None);
        Bearer::parse(str::from_utf8(plaintext.ok()?).ok()?).ok()
    }
}

/// Polls until the user has logged in on the hand-off's page. `None` after `timeout`.
pub async fn wait_for_saml_token(
    client: &RancherClient,
    provider: &Provider,
    handoff: &SamlHandoff,
    timeout: Duration,
) -> Result<Option<Token>> {
    let path = match provider.public_api {
        PublicApi::V1 => "/v1-public/authtokens",
        PublicApi::V3 => "/v3-public/authTokens",
    };
    let url = client.server.url(path, &[&handoff.request_id]);
    let deadline = Timestamp::now() + timeout;
    let mut last_empty_poll = Timestamp::now();
    let (encrypted, response) = loop {
        let sent_at = Timestamp::now();
        let delay = match poll_saml_token(client, &url).await {
            Ok(Some(found)) => break found,
            Ok(None) => {
                last_empty_poll = sent_at;
                POLL_INTERVAL
            }
            Err(Error { kind: ErrorKind::Throttled(seconds), .. }) => Duration::from_secs(seconds),
            Err(error) if error.is_transient() => POLL_INTERVAL * 3,
            Err(error) => return Err(error),
        };
        if Timestamp::now() + delay > deadline {
            return Ok(None);
        }
        tokio::time::sleep(delay).await;
    };
    // A failed deletion is harmless: only this process has the key, and Rancher purges the
    // encrypted token within an hour.
    let _ = client.send(Method::DELETE, url, None).await;
    let bearer = encrypted.token.and_then(|token| handoff.decrypt(&token)).ok_or_else(|| {
        Error::permanent("the browser's result cannot be decrypted")
            .hint("log in again, and open the whole address exactly as it is shown")
    })?;
    // Rancher creates the token shortly before a poll can see it, so allow one more interval.
    let started_at = last_empty_poll - POLL_INTERVAL;
    Ok(Some(estimate_token(bearer, encrypted.expires_at.as_deref(), &response, started_at)))
}

async fn poll_saml_token(
    client: &RancherClient,
    url: &Url,
) -> Result<Option<(EncryptedToken, Response)>> {
    let response = client.send(Method::GET, url.clone(), None).await?;
    if response.status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    Ok(Some((response.json()?, response)))
}
