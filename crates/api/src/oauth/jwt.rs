//! Reading and checking JSON Web Tokens.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use kubecred_protocol::{Error, Result, Secret, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::token_response::ServerClock;

pub struct Jwt<'a> {
    pub header: Value,
    pub claims: Value,
    signing_input: &'a str,
    signature: &'a str,
}

/// An issuer's JSON Web Key Set. Keys are parsed one by one, so an unknown key type does no harm.
#[derive(Deserialize)]
pub struct KeySet {
    keys: Vec<Value>,
}

pub struct ExpectedClaims<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: Option<&'a str>,
}

impl<'a> Jwt<'a> {
    /// Decodes a token without verifying it.
    pub fn parse(token: &'a Secret) -> Option<Self> {
        let object = |part: &str| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(part).ok()?;
            serde_json::from_slice(&bytes).ok().filter(Value::is_object)
        };
        let (signing_input, signature) = token.expose().rsplit_once('.')?;
        let (header, claims) = signing_input.split_once('.')?;
        BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
        Some(Self { header: object(header)?, claims: object(claims)?, signing_input, signature })
    }

    /// `None` if the token's algorithm is not supported. With a shared-secret algorithm, anyone
    /// could sign with the published key.
    fn algorithm(&self) -> Option<Algorithm> {
        let algorithm: Algorithm = self.header["alg"].as_str()?.parse().ok()?;
        (algorithm.family() != AlgorithmFamily::Hmac).then_some(algorithm)
    }

    pub fn is_signed_by(&self, keys: &KeySet) -> bool {
        let Some(algorithm) = self.algorithm() else { return false };
        let id = &self.header["kid"];
        let candidates = keys.keys.iter().filter(|key| id.is_null() || key["kid"] == *id);
        candidates
            .filter(|key| key["use"] != "enc")
            .filter_map(decoding_key)
            .filter(|key| key.family() == algorithm.family())
            .any(|key| {
                let message = self.signing_input.as_bytes();
                jsonwebtoken::crypto::verify(self.signature, message, &key, algorithm)
                    .is_ok_and(|is_valid| is_valid)
            })
    }

    /// Verifies the signature and the claims of an ID token.
    pub fn verify(
        &self,
        keys: &KeySet,
        expected: &ExpectedClaims,
        clock: ServerClock,
    ) -> Result<()> {
        let claims = &self.claims;
        let mut hint = "log in again; if that fails, ask the issuer's administrator";
        let fault = if self.algorithm().is_none() {
            hint = "ask the issuer's administrator to sign this client's ID tokens with RS256, \
                    PS256 or ES256";
            format!("is not signed with a supported algorithm, but with {}", self.header["alg"])
        } else if !self.is_signed_by(keys) {
            format!("is not signed by a key that the issuer publishes (alg {})", self.header["alg"])
        } else if claims["iss"] != expected.issuer {
            format!("names another issuer, {}", claims["iss"])
        } else if !self.has_audience(expected.client_id) {
            hint = "ask the issuer's administrator to keep the client id in the token's audience";
            format!("is for another audience, {}, not \"{}\"", claims["aud"], expected.client_id)
        } else if !claims["azp"].is_null() && claims["azp"] != expected.client_id {
            format!("was issued to another client, {}", claims["azp"])
        } else if expected.nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            "has the wrong nonce, so it belongs to another login".into()
        } else if self.string_claim("sub").is_none() {
            "names no subject".into()
        } else if self.local_expiry(clock).is_none_or(|expiry| expiry <= clock.requested_at) {
            "has expired, or states no expiry".into()
        } else {
            return Ok(());
        };
        Err(Error::permanent(format!("the ID token {fault}")).hint(hint))
    }

    pub fn has_audience(&self, audience: &str) -> bool {
        let claim = &self.claims["aud"];
        claim == audience
            || claim.as_array().is_some_and(|all| all.iter().any(|name| name == audience))
    }

    /// A string claim, unless it is empty.
    pub fn string_claim(&self, claim: &str) -> Option<&str> {
        self.claims[claim].as_str().filter(|text| !text.is_empty())
    }

    /// A time claim, on the issuer's clock.
    pub fn time_claim(&self, claim: &str) -> Option<Timestamp> {
        Some(Timestamp(0) + Duration::try_from_secs_f64(self.claims[claim].as_f64()?).ok()?)
    }

    /// The expiry, on the local clock, of a token that has just been fetched.
    ///
    /// It is the earlier of two estimates. `exp` adjusted by the response's `Date` is wrong if a
    /// proxy set that header. The lifetime `exp - iat` is too long if the issuer backdates `iat`.
    pub fn local_expiry(&self, clock: ServerClock) -> Option<Timestamp> {
        let expiry = self.time_claim("exp")?;
        let by_date = clock.server_epoch + expiry.since(Timestamp(0));
        // `iat` is rounded down, so up to a second of the lifetime has already passed.
        let by_lifetime = self
            .time_claim("iat")
            .map(|issued_at| clock.requested_at + expiry.since(issued_at) - Duration::from_secs(1));
        Timestamp::earliest(Some(by_date), by_lifetime)
    }
}

fn decoding_key(key: &Value) -> Option<DecodingKey> {
    if key["kty"] != "RSA" {
        return DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok();
    }
    // Some issuers publish Java's signed form of a number, which may start with a zero byte.
    let number = |name: &str| {
        let bytes =
            BASE64_URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok()?;
        Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<_>>())
    };
    Some(DecodingKey::from_rsa_raw_components(&number("n")?, &number("e")?))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    const CLOCK: ServerClock =
        ServerClock { requested_at: Timestamp(1_000_000), server_epoch: Timestamp(0) };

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
        let expected = ExpectedClaims { issuer: "https://id", client_id: "kube", nonce: Some("n") };
        let token = token.into();
        Jwt::parse(&token)
            .unwrap()
            .verify(&KeySet { keys }, &expected, CLOCK)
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
    fn the_expiry_is_on_the_local_clock() {
        let left = |iat: i64, exp: i64, server_ahead: i64| {
            let token = format!("{}.", body("none", &json!({"iat": iat, "exp": exp}))).into();
            let clock =
                ServerClock { server_epoch: Timestamp::from_seconds(-server_ahead), ..CLOCK };
            Jwt::parse(&token)
                .unwrap()
                .local_expiry(clock)
                .unwrap()
                .since(CLOCK.requested_at)
                .as_secs()
        };
        assert_eq!(left(1000, 1600, 0), 599);
        assert_eq!(left(8200, 8800, 7200), 599);
        assert_eq!(left(100, 700, -900), 599);
        assert_eq!(left(700, 1600, 0), 600, "a backdated token");
    }
}
