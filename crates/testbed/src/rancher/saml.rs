//! The browser hand-off of the SAML providers. Opening the login page stands for the person's
//! whole trip through the identity provider.

use aws_lc_rs::rsa::{OAEP_SHA256_MGF1SHA256, OaepPublicEncryptingKey, PublicKeyComponents};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use num_bigint::BigUint;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::http::{Call, Reply};
use super::state::State;
use super::{Generation, Provider};

/// Go's JSON for an RSA key. The modulus is a bare number, far too large for a float.
#[derive(Deserialize)]
struct GoPublicKey<'a> {
    #[serde(rename = "N", borrow)]
    modulus: &'a RawValue,
    #[serde(rename = "E")]
    exponent: u32,
}

pub(super) fn finish_login(state: &mut State, call: &Call, request_id: String) -> Reply {
    state.login_attempts += 1;
    let response_type = call.query("responseType").unwrap_or_default();
    if state.since(Generation::V2_12) && response_type != "kubeconfig" {
        return Reply::html(400, "No login button: responseType is not kubeconfig");
    }
    let Some(user) = state.browser_user(&Provider::SAML) else {
        return Reply::html(400, "No SAML user: other providers ignore requestId");
    };
    if state.deactivated.contains(&user.id) {
        return Reply::html(403, "Permission Denied");
    }
    let fits_a_name = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    if !(1..=253).contains(&request_id.len()) || !request_id.chars().all(fits_a_name) {
        return Reply::html(400, "requestId is not a Kubernetes object name");
    }
    let Some(key) = call.query("publicKey").and_then(|encoded| parse_key(&encoded)) else {
        return Reply::html(400, "publicKey is not base64 of an RSA key in Go's JSON");
    };

    let token = state.issue_kubeconfig_token(&user, response_type.strip_prefix("kubeconfig_"));
    let mut buffer = vec![0; key.ciphertext_size()];
    let sealed = key.encrypt(&OAEP_SHA256_MGF1SHA256, token.bearer().as_bytes(), &mut buffer, None);
    let Ok(sealed) = sealed else { return Reply::html(500, "The token does not fit the key") };
    let result =
        json!({"token": BASE64_STANDARD.encode(sealed), "expiresAt": token.expires_text()});
    state.browser_results.insert(request_id, result);
    Reply::html(200, "Logged in")
}

pub(super) fn result_v3(state: &mut State, call: &Call, id: &str) -> Reply {
    result(state, call, id, Reply::empty(204))
        .unwrap_or_else(|| Reply::api_error(404, "NotFound", &format!("token {id} not found")))
}

pub(super) fn result_v1(state: &mut State, call: &Call, id: &str) -> Reply {
    result(state, call, id, Reply::untyped(200, ""))
        .unwrap_or_else(|| Reply::text(404, "Not Found\n"))
}

fn result(state: &mut State, call: &Call, id: &str, deleted: Reply) -> Option<Reply> {
    match call.method() {
        "GET" => state.browser_results.get(id).map(|result| Reply::json(200, result)),
        "DELETE" => state.browser_results.remove(id).map(|_| deleted),
        _ => None,
    }
}

fn parse_key(encoded: &str) -> Option<OaepPublicEncryptingKey> {
    let json = BASE64_STANDARD.decode(encoded).ok()?;
    let key: GoPublicKey<'_> = serde_json::from_slice(&json).ok()?;
    let components = PublicKeyComponents {
        n: key.modulus.get().parse::<BigUint>().ok()?.to_bytes_be(),
        e: BigUint::from(key.exponent).to_bytes_be(),
    };
    OaepPublicEncryptingKey::new(components.try_into().ok()?).ok()
}
