//! Rancher as an OIDC provider, under `/oidc`.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::PublicKeyComponents;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::SignedDuration;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::dashboard::pkce_challenge;
use super::dashboard_state::{Code, OidcClient, OidcProvider};
use super::http::{Call, Reply};
use super::state::State;
use super::tokens::Token;
use super::{Generation, Switch};
use crate::random_text;

const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const SCOPES: [&str; 3] = ["openid", "profile", "offline_access"];

pub(super) fn route(state: &mut State, call: &Call, path: &[&str]) -> Reply {
    let Some(mut provider) = state.dashboard.oidc_provider.take() else { return Reply::no_route() };
    let issuer = format!("{}/oidc", state.url);
    let reply = match path {
        _ if provider.clients.is_empty() => error(500, "server_error", "no OIDCClients configured"),
        [".well-known", "openid-configuration"] => discovery(&issuer),
        [".well-known", "jwks.json"] => {
            let PublicKeyComponents::<Vec<u8>> { n, e } = provider.key.public_key().into();
            let key = json!({
                "kty": "RSA", "use": "sig", "kid": "key", "n": BASE64.encode(n), "e": BASE64.encode(e),
            });
            Reply::json(200, &json!({"keys": [key]}))
        }
        ["authorize"] => authorize(state, &mut provider, call),
        ["token"] => grant_tokens(state, &mut provider, call, &issuer),
        _ => Reply::no_route(),
    };
    state.dashboard.oidc_provider = Some(provider);
    reply
}

/// The session that the call's access token stands for.
pub(super) fn authenticate(state: &State, call: &Call) -> Option<Token> {
    let is_accepted = state.since(Generation::V2_14) && !state.is_on(Switch::TokenHashing);
    let provider = state.dashboard.oidc_provider.as_ref().filter(|_| is_accepted)?;
    let (session, expires) = provider.access_tokens.get(&call.bearer()?)?;
    let session = state.tokens.get(session).filter(|it| state.describe(it).live)?;
    (state.now() < *expires).then(|| session.clone())
}

fn discovery(issuer: &str) -> Reply {
    let metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/.well-known/jwks.json"),
        "userinfo_endpoint": format!("{issuer}/userinfo"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "scopes_supported": SCOPES,
        "code_challenge_methods_supported": ["S256"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
    });
    Reply::json(200, &metadata)
}

fn authorize(state: &mut State, provider: &mut OidcProvider, call: &Call) -> Reply {
    let field = |name| call.query(name).unwrap_or_default();
    let Some(session) = state.authenticate(call) else {
        let mut parameters: Vec<_> = call.head.uri.query().unwrap_or_default().split('&').collect();
        parameters.sort_unstable();
        let query = parameters.join("&");
        return Reply::redirect(302, &format!("{}/dashboard/auth/login?{query}", state.url));
    };
    let client = match find_client(provider, call) {
        Ok(client) => client,
        // These refusals are shown to the browser, and never reach the client.
        Err(description) => return error(400, "invalid_request", &description),
    };
    let scope = field("scope");
    let is_known = |scope| SCOPES.contains(&scope);
    let result = if field("response_type") != "code" || field("code_challenge_method") != "S256" {
        ("error", "invalid_request".to_owned())
    } else if !scope.contains("openid") || !scope.split(' ').all(is_known) {
        ("error", "invalid_scope".to_owned())
    } else {
        let code = format!("code-{}", random_text(56));
        let grant = Code {
            client: client.clone(),
            session: session.name,
            challenge: field("code_challenge"),
            nonce: call.query("nonce"),
            has_offline_access: scope.contains("offline_access"),
        };
        provider.codes.insert(code.clone(), grant);
        ("code", code)
    };
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs([result, ("state", field("state"))]);
    Reply::redirect(302, &format!("{}?{}", client.redirect_uri, query.finish()))
}

fn find_client(provider: &OidcProvider, call: &Call) -> Result<OidcClient, String> {
    let id = call.query("client_id").unwrap_or_default();
    let Some(client) = provider.clients.iter().find(|client| client.id == id) else {
        return Err(format!("OIDC client \"{id}\" not found"));
    };
    if call.query("redirect_uri").as_ref() != Some(&client.redirect_uri) {
        return Err("redirect_uri is not registered".to_owned());
    }
    Ok(client.clone())
}

fn grant_tokens(state: &State, provider: &mut OidcProvider, call: &Call, issuer: &str) -> Reply {
    let field = |name| call.form(name).unwrap_or_default();
    let refusal = |description| error(400, "invalid_request", description);
    match field("grant_type").as_str() {
        "authorization_code" => {
            let Some(code) = provider.codes.get(&field("code")).cloned() else {
                return refusal("invalid code");
            };
            if state.since(Generation::V2_15) {
                // Even a request that fails spends the code.
                provider.codes.remove(&field("code"));
            }
            if !is_from(&code.client, call) {
                return refusal("invalid client_secret");
            }
            if pkce_challenge(&field("code_verifier")) != code.challenge {
                return refusal("failed to verify PKCE code challenge");
            }
            provider.codes.remove(&field("code"));
            issue(state, provider, code, issuer)
                .unwrap_or_else(|| refusal("Rancher token is not valid anymore"))
        }
        "refresh_token" => {
            let code = provider.refresh_tokens.get(&field("refresh_token")).cloned();
            let Some(code) = code.filter(|code| is_from(&code.client, call)) else {
                return error(400, "server_error", "failed to parse refresh token");
            };
            issue(state, provider, code, issuer)
                .unwrap_or_else(|| error(400, "access_denied", "Rancher token no longer present."))
        }
        _ => Reply::text(500, "grant_type not supported\n"),
    }
}

/// Whether the call has the client's id and secret, as Basic or in the form.
fn is_from(client: &OidcClient, call: &Call) -> bool {
    let field = |name| call.form(name).unwrap_or_default();
    let sent = match call.header("authorization") {
        Some(_) => call.bearer().unwrap_or_default(),
        None => format!("{}:{}", field("client_id"), field("client_secret")),
    };
    sent == format!("{}:{}", client.id, client.secret)
}

/// `None` if the session that made the authorization is gone.
fn issue(state: &State, provider: &mut OidcProvider, code: Code, issuer: &str) -> Option<Reply> {
    let session = state.tokens.get(&code.session)?;
    let expires = state.now() + TOKEN_LIFETIME;
    let sign_with = |name: &str, value: Value| {
        let claims = json!({
            "iss": issuer, "aud": [code.client.id], "sub": session.user.id,
            "iat": state.now().as_second(), "exp": expires.as_second(), name: value,
        });
        sign(provider, &claims)
    };
    let access_token = sign_with("scope", json!(["openid"]));
    let refresh_token = sign_with("rancher_token_hash", json!(random_text(20)));
    // Before 2.15 the field is a Go duration, in nanoseconds.
    let units_in_a_second = if state.since(Generation::V2_15) { 1 } else { 1_000_000_000 };
    let mut tokens = json!({
        "id_token": sign_with("nonce", json!(code.nonce)), "access_token": access_token,
        "token_type": "Bearer", "expires_in": TOKEN_LIFETIME.as_secs() * units_in_a_second,
    });
    provider.access_tokens.insert(access_token, (code.session.clone(), expires));
    if code.has_offline_access {
        tokens["refresh_token"] = json!(refresh_token);
        provider.refresh_tokens.insert(refresh_token, code);
    }
    Some(Reply::json(200, &tokens))
}

fn sign(provider: &OidcProvider, claims: &Value) -> String {
    let header = BASE64.encode(r#"{"alg":"RS256","kid":"key","typ":"JWT"}"#);
    let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
    let mut signature = vec![0; provider.key.public_modulus_len()];
    let result = provider.key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        signed.as_bytes(),
        &mut signature,
    );
    result.expect("sign a token");
    format!("{signed}.{}", BASE64.encode(signature))
}

fn error(status: u16, code: &str, description: &str) -> Reply {
    Reply::json(status, &json!({"error": code, "error_description": description}))
}
