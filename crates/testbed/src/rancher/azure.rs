//! A stand-in for Azure AD, as a public client meets it. Opening the verification or the
//! authorization address stands for the person signing in.

use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    KeyPair, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, UnparsedPublicKey,
};
use axum::Router;
use axum::extract::Request;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::azure_state::{Azure, Grant};
use super::http::{Call, Reply};
use super::state::{Shared, State};
use super::{Provider, User};
use crate::random_text;

const TENANT: &str = "11111111-2222-4333-8444-555555555555";
const CLIENT_ID: &str = "66666666-7777-4888-9999-000000000000";
const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const CODE_LIFE_SECONDS: i64 = 900;
const TOKEN_LIFE_SECONDS: i64 = 3600;

/// One for all doubles, because it is slow to make. Their issuers still differ.
static SIGNING_KEY: LazyLock<rsa::KeyPair> =
    LazyLock::new(|| rsa::KeyPair::generate(KeySize::Rsa2048).expect("generate an RSA key"));

impl Azure {
    /// What Rancher adds to the provider's list entry.
    pub fn provider_fields(&self) -> Value {
        let base = format!("{}/{TENANT}/oauth2/v2.0", self.url);
        json!({
            "clientId": CLIENT_ID,
            "tenantId": TENANT,
            "scopes": ["openid", "profile", "email"],
            "authUrl": format!("{base}/authorize"),
            "tokenUrl": format!("{base}/token"),
            "deviceAuthUrl": format!("{base}/devicecode"),
        })
    }

    /// Rancher's check of an ID token. Returns its `oid`.
    pub fn verify(&self, id_token: &str, now: Timestamp) -> Option<String> {
        let (signed, signature) = id_token.rsplit_once('.')?;
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, SIGNING_KEY.public_key())
            .verify(signed.as_bytes(), &BASE64.decode(signature).ok()?)
            .ok()?;
        let claims = BASE64.decode(signed.split_once('.')?.1).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        let valid = claims["iss"] == self.issuer()
            && claims["aud"] == CLIENT_ID
            && claims["exp"].as_i64()? > now.as_second();
        claims["oid"].as_str().filter(|_| valid).map(str::to_owned)
    }

    fn issuer(&self) -> String {
        format!("{}/{TENANT}/v2.0", self.url)
    }

    fn issue(&mut self, grant: &Grant, user: &User, now: Timestamp) -> Reply {
        let has_scope = |scope| grant.scope.split(' ').any(|asked| asked == scope);
        let access_token = random_text(40);
        let mut body = json!({
            "token_type": "Bearer",
            "scope": grant.scope,
            "expires_in": TOKEN_LIFE_SECONDS,
            "access_token": access_token,
        });
        self.issued.push(access_token);
        if has_scope("openid") {
            let mut claims = json!({
                "iss": self.issuer(),
                "aud": CLIENT_ID,
                "sub": user.id,
                "iat": now.as_second(),
                "exp": now.as_second() + TOKEN_LIFE_SECONDS,
            });
            if has_scope("profile") {
                claims["oid"] = json!(user.id);
                claims["preferred_username"] = json!(user.name);
            }
            if let Some(nonce) = &grant.nonce {
                claims["nonce"] = json!(nonce);
            }
            let id_token = sign(&claims);
            body["id_token"] = json!(id_token);
            self.issued.push(id_token);
        }
        Reply::json(200, &body)
    }
}

pub(super) fn router(shared: Shared) -> Router {
    Router::new().fallback(move |request: Request| {
        let shared = shared.clone();
        async move {
            let call = Call::read(request).await;
            route(&mut shared.lock(), &call).0
        }
    })
}

fn route(state: &mut State, call: &Call) -> Reply {
    let client_id = call.form("client_id").or_else(|| call.query("client_id"));
    match (call.method(), &call.segments()[..]) {
        ("GET", ["devicelogin"]) => approve_devices(state),
        (_, [TENANT, ..]) if client_id.as_deref() != Some(CLIENT_ID) => {
            error("unauthorized_client")
        }
        ("POST", [TENANT, "oauth2", "v2.0", "devicecode"]) => start_device_login(state, call),
        ("GET", [TENANT, "oauth2", "v2.0", "authorize"]) => authorize(state, call)
            .unwrap_or_else(|| Reply::html(400, "Needs a user, PKCE S256 and http://localhost")),
        ("POST", [TENANT, "oauth2", "v2.0", "token"]) => redeem(state, call),
        _ => Reply::no_route(),
    }
}

fn start_device_login(state: &mut State, call: &Call) -> Reply {
    let scope = call.form("scope").unwrap_or_default();
    let grant = Grant { user: None, binding: None, scope, nonce: None, made: state.now() };
    let device_code = random_text(40);
    state.azure.grants.insert(device_code.clone(), grant);
    let body = json!({
        "device_code": device_code,
        "user_code": random_text(9).to_uppercase(),
        "verification_uri": format!("{}/devicelogin", state.azure.url),
        "expires_in": CODE_LIFE_SECONDS,
        "interval": 1,
    });
    Reply::json(200, &body)
}

fn approve_devices(state: &mut State) -> Reply {
    let Some(user) = state.browser_user(&[Provider::AzureAd]) else {
        return Reply::html(400, "No Azure AD user");
    };
    for grant in state.azure.grants.values_mut() {
        grant.user.get_or_insert_with(|| user.clone());
    }
    Reply::html(200, "Signed in")
}

fn authorize(state: &mut State, call: &Call) -> Option<Reply> {
    let redirect = call.query("redirect_uri")?;
    let mut location = Url::parse(&redirect).ok()?;
    let acceptable = (location.scheme(), location.host_str()) == ("http", Some("localhost"))
        && call.query("response_type")? == "code"
        && call.query("code_challenge_method")? == "S256";
    if !acceptable {
        return None;
    }
    let grant = Grant {
        user: Some(state.browser_user(&[Provider::AzureAd])?),
        binding: Some((call.query("code_challenge")?, redirect)),
        scope: call.query("scope")?,
        nonce: call.query("nonce"),
        made: state.now(),
    };
    let code = random_text(40);
    location.query_pairs_mut().append_pair("code", &code);
    location.query_pairs_mut().extend_pairs(call.query("state").map(|value| ("state", value)));
    state.azure.grants.insert(code, grant);
    Some(Reply::redirect(302, location.as_str()))
}

fn redeem(state: &mut State, call: &Call) -> Reply {
    let field = |name| call.form(name).unwrap_or_default();
    let (code, binding) = match field("grant_type").as_str() {
        DEVICE_GRANT => (field("device_code"), None),
        "authorization_code" => {
            let challenge = BASE64.encode(Sha256::digest(field("code_verifier")));
            (field("code"), Some((challenge, field("redirect_uri"))))
        }
        _ => return error("unsupported_grant_type"),
    };
    let now = state.now();
    let Some(grant) = state.azure.grants.remove(&code).filter(|grant| grant.binding == binding)
    else {
        return error("invalid_grant");
    };
    if now.as_second() - grant.made.as_second() > CODE_LIFE_SECONDS {
        return error("expired_token");
    }
    let Some(user) = &grant.user else {
        state.azure.grants.insert(code, grant);
        return error("authorization_pending");
    };
    state.azure.issue(&grant, user, now)
}

fn error(code: &str) -> Reply {
    Reply::json(400, &json!({"error": code, "error_description": code.replace('_', " ")}))
}

fn sign(claims: &Value) -> String {
    let header = BASE64.encode(r#"{"typ":"JWT","alg":"RS256"}"#);
    let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
    let mut signature = vec![0; SIGNING_KEY.public_modulus_len()];
    SIGNING_KEY
        .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .expect("sign an ID token");
    format!("{signed}.{}", BASE64.encode(signature))
}
