//! The browser hand-off for SAML providers. The dashboard leaves the token on the server,
//! encrypted to a key made here, so the browser may be on another machine.

use std::time::Duration;

use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubecred_protocol::{Kind, Moment, Problem};
use num_bigint::BigUint;
use serde_json::Value;
use zeroize::Zeroizing;

use super::providers::{Provider, PublicApi};
use crate::Person;
use crate::http::{Method, StatusCode};
use crate::rancher::Bearer;
use crate::rancher::api::Api;
use crate::rancher::tokens::Token;

const POLL: Duration = Duration::from_millis(700);

pub async fn log_in(api: &Api, provider: &Provider, person: &dyn Person) -> Result<Token, Problem> {
    let handover = Handover::new().ok_or_else(|| Problem::lasting("cannot make an RSA key"))?;
    let mut page = api.server.url("/dashboard/auth/login", &[]);
    // Newer dashboards hide the login button for any other response type.
    page.query_pairs_mut().extend_pairs([
        ("cli", "true"),
        ("requestId", &handover.request_id),
        ("publicKey", &handover.public_key),
        ("responseType", "kubeconfig"),
    ]);
    person.tell(&format!(
        "Log in to {} with {} in a browser, on any machine:",
        api.server, provider.id
    ));
    person.tell(&format!("  {page}"));
    person.tell(&format!("If the page shows a request id, it must be {}.", handover.request_id));
    person.open_browser(page.as_str());
    let _spinner = person.wait("Waiting for the browser");
    let results = match provider.public_api {
        PublicApi::V1 => "/v1-public/authtokens",
        PublicApi::V3 => "/v3-public/authTokens",
    };
    let url = api.server.url(results, &[&handover.request_id]);
    let deadline = Moment::now() + person.patience();
    // The token is made after the last poll that found nothing was sent, give or take its making.
    let mut absent_at = Moment::now();
    let (response, result) = loop {
        let asked_at = Moment::now();
        let pause = match api.send(Method::GET, url.clone(), None).await.and_then(|response| {
            let is_pending = response.status == StatusCode::NOT_FOUND;
            Ok(if is_pending { None } else { Some((response.json::<Value>()?, response)) })
        }) {
            Ok(Some((result, response))) => break (response, result),
            Ok(None) => {
                absent_at = asked_at;
                POLL
            }
            Err(Problem { kind: Kind::Throttled(seconds), .. }) => Duration::from_secs(seconds),
            Err(problem) if problem.is_passing() => POLL * 3,
            Err(problem) => return Err(problem),
        };
        if Moment::now() + pause > deadline {
            return Err(Problem::new(Kind::LoginNeeded, "the login in the browser was not finished in time")
                .hint(format!("run `kubecred login {}` again; if the page has no login button, use an API key with --token-stdin", api.server)));
        }
        tokio::time::sleep(pause).await;
    };
    // Rancher purges it within the hour if this fails, and only this process can decrypt it.
    let _ = api.send(Method::DELETE, url, None).await;
    let bearer =
        handover.decrypt(result["token"].as_str().unwrap_or_default()).ok_or_else(|| {
            Problem::lasting("the browser's result cannot be decrypted")
                .hint("log in again, and open the whole address exactly as it is shown")
        })?;
    Ok(api.describe_new_token(bearer, &result, &response, absent_at - POLL).await)
}

struct Handover {
    request_id: String,
    public_key: String,
    private_key: OaepPrivateDecryptingKey,
}

impl Handover {
    fn new() -> Option<Self> {
        use aws_lc_rs::encoding::AsDer;
        use aws_lc_rs::signature::KeyPair;
        let pair = aws_lc_rs::rsa::KeyPair::generate(KeySize::Rsa2048).ok()?;
        let public = pair.public_key();
        let number = BigUint::from_bytes_be;
        let modulus = number(public.modulus().big_endian_without_leading_zero());
        let exponent = number(public.exponent().big_endian_without_leading_zero());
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

    fn decrypt(&self, encoded: &str) -> Option<Bearer> {
        let sealed = BASE64_STANDARD.decode(encoded).ok()?;
        let mut buffer = Zeroizing::new(vec![0; self.private_key.min_output_size()]);
        let plain = self.private_key.decrypt(&OAEP_SHA256_MGF1SHA256, &sealed, &mut buffer, None);
        Bearer::parse(str::from_utf8(plain.ok()?).ok()?).ok()
    }
}
