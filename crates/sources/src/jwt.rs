//! Reading and checking JSON Web Tokens.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use kubecred_protocol::{Moment, Problem, Secret};
use serde::Deserialize;
use serde_json::Value;

use crate::oauth::Clock;

pub struct Jwt<'a> {
    pub header: Value,
    pub claims: Value,
    signed: &'a str,
    signature: &'a str,
}

/// An issuer's published keys. Each is read apart, as a set may hold kinds that are unknown here.
#[derive(Deserialize)]
pub struct Keys {
    keys: Vec<Value>,
}

/// What an ID token must say.
pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: Option<&'a str>,
}

impl<'a> Jwt<'a> {
    /// Checks nothing but the form.
    pub fn parse(token: &'a Secret) -> Option<Self> {
        let object = |part: &str| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(part).ok()?;
            serde_json::from_slice(&bytes).ok().filter(Value::is_object)
        };
        let (signed, signature) = token.expose().rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        Some(Self { header: object(header)?, claims: object(claims)?, signed, signature })
    }

    pub fn is_signed_by(&self, keys: &Keys) -> bool {
        // A shared-secret algorithm would let anyone sign with the published key.
        let algorithm = self.header["alg"].as_str().and_then(|it| it.parse::<Algorithm>().ok());
        let Some(algorithm) = algorithm.filter(|it| it.family() != AlgorithmFamily::Hmac) else {
            return false;
        };
        let id = &self.header["kid"];
        let named = keys.keys.iter().filter(|key| id.is_null() || key["kid"] == *id);
        named
            .filter(|key| key["use"] != "enc")
            .filter_map(|key| DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok())
            .filter(|key| key.family() == algorithm.family())
            .any(|key| {
                let message = self.signed.as_bytes();
                jsonwebtoken::crypto::verify(self.signature, message, &key, algorithm)
                    .is_ok_and(|is_valid| is_valid)
            })
    }

    pub fn verify(&self, keys: &Keys, expected: &Expected, clock: Clock) -> Result<(), Problem> {
        let claims = &self.claims;
        let fault = if !self.is_signed_by(keys) {
            format!("is not signed by a key that the issuer publishes (alg {})", self.header["alg"])
        } else if claims["iss"] != expected.issuer {
            format!("names another issuer, {}", claims["iss"])
        } else if !self.is_for(expected.client_id) {
            format!("is for another audience, {}", claims["aud"])
        } else if !claims["azp"].is_null() && claims["azp"] != expected.client_id {
            format!("was issued to another client, {}", claims["azp"])
        } else if expected.nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            "has the wrong nonce, so it belongs to another login".into()
        } else if self.text("sub").is_none() {
            "names no subject".into()
        } else if self.end(clock).is_none_or(|end| end <= clock.asked_at) {
            "has expired, or states no expiry".into()
        } else {
            return Ok(());
        };
        Err(Problem::lasting(format!("the ID token {fault}"))
            .hint("log in again; if it stays so, ask the issuer's administrator"))
    }

    pub fn is_for(&self, audience: &str) -> bool {
        let named = &self.claims["aud"];
        named == audience || named.as_array().is_some_and(|all| all.iter().any(|it| it == audience))
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.claims[claim].as_str().filter(|text| !text.is_empty())
    }

    /// A time claim, on the issuer's clock.
    pub fn time(&self, claim: &str) -> Option<Moment> {
        Some(Moment(0) + Duration::try_from_secs_f64(self.claims[claim].as_f64()?).ok()?)
    }

    /// When a token that has just been fetched ends, on the local clock and never late. Its life
    /// needs no agreement between clocks, but some issuers backdate `iat`.
    pub fn end(&self, clock: Clock) -> Option<Moment> {
        let expiry = self.time("exp")?;
        let by_date = clock.server_epoch + expiry.since(Moment(0));
        let by_life = self.time("iat").map(|start| clock.asked_at + expiry.since(start));
        // `iat` is rounded down.
        Moment::earliest(Some(by_date), by_life.map(|end| end - Duration::from_secs(1)))
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    const CLOCK: Clock = Clock { asked_at: Moment(1_000_000), server_epoch: Moment(0) };

    fn encode(bytes: impl AsRef<[u8]>) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    fn new_key() -> EcdsaKeyPair {
        EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()
    }

    fn body(algorithm: &str, changes: &Value) -> String {
        let mut claims = json!({
            "iss": "https://id", "aud": "kube", "sub": "ann", "nonce": "n", "iat": 1000, "exp": 1600
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let header = json!({"alg": algorithm, "kid": "1"});
        format!("{}.{}", encode(header.to_string()), encode(claims.to_string()))
    }

    fn sign(key: &EcdsaKeyPair, changes: &Value) -> String {
        let body = body("ES256", changes);
        format!("{body}.{}", encode(key.sign(&SystemRandom::new(), body.as_bytes()).unwrap()))
    }

    fn verify(key: &EcdsaKeyPair, token: &str) -> Result<(), String> {
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let keys = vec![
            json!({"kty": "unheard-of", "kid": "1"}),
            json!({"kty": "oct", "kid": "1", "k": encode("published")}),
            json!({"kty": "EC", "kid": "1", "crv": "P-256", "x": encode(x), "y": encode(y)}),
        ];
        let expected = Expected { issuer: "https://id", client_id: "kube", nonce: Some("n") };
        let token = token.into();
        Jwt::parse(&token)
            .unwrap()
            .verify(&Keys { keys }, &expected, CLOCK)
            .map_err(|it| it.message)
    }

    #[test]
    fn each_claim_is_checked() {
        let key = new_key();
        for changes in [json!({}), json!({"aud": ["api", "kube"], "azp": "kube", "exp": 1600.5})] {
            assert_eq!(verify(&key, &sign(&key, &changes)), Ok(()));
        }
        for (changes, fault) in [
            (json!({"iss": "https://id/"}), "another issuer"),
            (json!({"aud": ["kubernetes"]}), "another audience"),
            (json!({"aud": ["api", "kube"], "azp": "api"}), "another client"),
            (json!({"nonce": "m"}), "wrong nonce"),
            (json!({"nonce": null}), "wrong nonce"),
            (json!({"sub": ""}), "no subject"),
            (json!({"iat": 300, "exp": 900}), "has expired"),
            (json!({"exp": null}), "no expiry"),
        ] {
            let message = verify(&key, &sign(&key, &changes)).unwrap_err();
            assert!(message.contains(fault), "{changes}: {message}");
        }
    }

    #[test]
    fn only_a_published_asymmetric_key_can_sign() {
        use aws_lc_rs::hmac;
        let (key, same) = (new_key(), json!({}));
        let genuine = sign(&key, &same);
        let shared = body("HS256", &same);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"published"), shared.as_bytes());
        let signature = genuine.rsplit('.').next().unwrap();
        for forged in [
            sign(&new_key(), &same),
            format!("{}.{signature}", body("ES256", &json!({"sub": "root"}))),
            format!("{}.{signature}", body("RS256", &same)),
            format!("{}.", body("none", &same)),
            format!("{shared}.{}", encode(tag)),
        ] {
            assert!(verify(&key, &forged).unwrap_err().contains("is not signed"), "{forged}");
        }
    }

    #[test]
    fn the_end_is_on_the_local_clock() {
        let left = |iat: i64, exp: i64, server_ahead: i64| {
            let token = format!("{}.", body("none", &json!({"iat": iat, "exp": exp}))).into();
            let clock = Clock { server_epoch: Moment::from_seconds(-server_ahead), ..CLOCK };
            Jwt::parse(&token).unwrap().end(clock).unwrap().since(CLOCK.asked_at).as_secs()
        };
        assert_eq!(left(1000, 1600, 0), 599);
        assert_eq!(left(8200, 8800, 7200), 599);
        assert_eq!(left(100, 700, -900), 599);
        assert_eq!(left(700, 1600, 0), 600, "a backdated token");
    }
}
