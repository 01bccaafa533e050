//! Rancher as an OIDC provider, under `/oidc`. Of its grants, only the authorization code is here.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::PublicKeyComponents;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::SignedDuration;
use serde_json::{Value, json};
use url::Url;

use super::Generation;
use super::dashboard::pkce_challenge;
use super::dashboard_state::{Code, OidcClient, OidcProvider};
use super::http::{Call, Reply};
use super::state::State;
use super::tokens::Token;
use crate::random_text;

const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn route(state: &mut State, call: &Call, path: &[&str]) -> Reply {
    let Some(mut provider) = state.dashboard.oidc_provider.take() else { return Reply::no_route() };
    let issuer = format!("{}/oidc", state.url);
    let reply = match path {
        _ if provider.clients.is_empty() => error(500, "server_error", "no OIDCClients configured"),
        [".well-known", "openid-configuration"] => discovery(&issuer),
        [".well-known", "jwks.json"] => {
            let PublicKeyComponents::<Vec<u8>> { n, e } = provider.key.public_key().into();
            let key =
                json!({"kty": "RSA", "kid": "key", "n": BASE64.encode(n), "e": BASE64.encode(e)});
            Reply::json(200, &json!({"keys": [key]}))
        }
        ["authorize"] => authorize(state, &mut provider, call),
        ["token"] => exchange_code(state, &mut provider, call, &issuer),
        _ => Reply::no_route(),
    };
    state.dashboard.oidc_provider = Some(provider);
    reply
}

/// The session that the call's access token stands for, if this path accepts access tokens.
pub(super) fn authenticate(state: &State, call: &Call) -> Option<Token> {
    let is_accepted =
        state.since(Generation::V2_14) && !call.segments().starts_with(&["v3", "tokens"]);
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
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
    });
    Reply::json(200, &metadata)
}

fn authorize(state: &mut State, provider: &mut OidcProvider, call: &Call) -> Reply {
    let field = |name| call.query(name).unwrap_or_default();
    let (client, session) = (find_client(provider, call), state.authenticate(call));
    let (client, session) = match (client, session) {
        (Ok(client), Some(session)) => (client, session),
        // These refusals are shown to the browser, and never reach the client.
        (Err(description), session) if session.is_some() || provider.checks_client_first => {
            return error(400, "invalid_request", description);
        }
        _ => {
            let query = call.head.uri.query().unwrap_or_default();
            return Reply::redirect(302, &format!("{}/dashboard/auth/login?{query}", state.url));
        }
    };
    let scope = field("scope");
    let is_known = |scope| ["openid", "profile", "offline_access"].contains(&scope);
    let result = if field("response_type") != "code" || field("code_challenge_method") != "S256" {
        ("error", "invalid_request".to_owned())
    } else if !scope.contains("openid") || !scope.split(' ').all(is_known) {
        ("error", "invalid_scope".to_owned())
    } else {
        let (challenge, nonce) = (field("code_challenge"), call.query("nonce"));
        let code = format!("code-{}", random_text(56));
        let grant = Code { client: client.clone(), session: session.name, challenge, nonce };
        provider.codes.insert(code.clone(), grant);
        ("code", code)
    };
    let url = Url::parse_with_params(&client.redirect_uri, [result, ("state", field("state"))]);
    Reply::redirect(302, url.expect("a registered URL").as_str())
}

fn find_client(provider: &OidcProvider, call: &Call) -> Result<OidcClient, &'static str> {
    let client =
        provider.clients.iter().find(|it| Some(&it.id) == call.query("client_id").as_ref());
    let client = client.ok_or("OIDC client not found: <nil>")?;
    let is_registered = call.query("redirect_uri").as_ref() == Some(&client.redirect_uri);
    is_registered.then(|| client.clone()).ok_or("redirect_uri is not registered")
}

fn exchange_code(state: &State, provider: &mut OidcProvider, call: &Call, issuer: &str) -> Reply {
    let field = |name| call.form(name).unwrap_or_default();
    let refusal = |description| error(400, "invalid_request", description);
    if field("grant_type") != "authorization_code" {
        return Reply::text(500, "grant_type not supported\n");
    }
    let Some(code) = provider.codes.get(&field("code")).cloned() else {
        return refusal("invalid code");
    };
    let basic = call.bearer().filter(|_| call.header("authorization").is_some());
    let sent =
        basic.unwrap_or_else(|| format!("{}:{}", field("client_id"), field("client_secret")));
    if sent != format!("{}:{}", code.client.id, code.client.secret) {
        return refusal("invalid client_secret");
    }
    if pkce_challenge(&field("code_verifier")) != code.challenge {
        return refusal("failed to verify PKCE code challenge");
    }
    let Some(session) = state.tokens.get(&code.session) else {
        return refusal("Rancher token is not valid anymore");
    };
    provider.codes.remove(&field("code"));
    let expires = state.now() + TOKEN_LIFETIME;
    let sign = |name: &str, value: Value| {
        let claims = json!({
            "iss": issuer, "aud": [code.client.id], "sub": session.user.id,
            "iat": state.now().as_second(), "exp": expires.as_second(), name: value,
        });
        sign(provider, &claims)
    };
    let (id_token, access_token) =
        (sign("nonce", json!(code.nonce)), sign("scope", json!(["openid"])));
    provider.access_tokens.insert(access_token.clone(), (code.session, expires));
    // Go writes a duration in nanoseconds.
    let tokens = json!({
        "id_token": id_token, "access_token": access_token, "token_type": "Bearer",
        "expires_in": TOKEN_LIFETIME.as_secs() * 1_000_000_000,
    });
    Reply::json(200, &tokens)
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
