use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kubecred_testbed::keycloak::{self, Browser, CLIENT_SECRET, Client, Options, Realm};
use kubecred_testbed::oidc::read_token;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::text;

const REDIRECT: &str = "http://localhost:18000/callback";

fn realm(options: &Options<'_>, client: &Client) -> Option<Realm> {
    keycloak::install();
    let realm = Realm::start_with(options)?;
    realm.add_user("ann");
    realm.add_client(client);
    Some(realm)
}

fn login_address(realm: &Realm, scope: &str) -> String {
    let query = format!("client_id=kube&response_type=code&redirect_uri={REDIRECT}&scope={scope}");
    format!("{}/protocol/openid-connect/auth?{query}", realm.url())
}

fn token(realm: &Realm, grant: &str, more: &[(&str, &str)]) -> Value {
    realm.post("token", &[&[("client_id", "kube"), ("grant_type", grant)], more].concat()).1
}

fn log_in(realm: &Realm, browser: &Browser, scope: &str) -> Value {
    let callback = browser.sign_in(&login_address(realm, scope)).unwrap();
    let (_, code) = callback.query_pairs().find(|(name, _)| name == "code").unwrap();
    token(realm, "authorization_code", &[("code", &code), ("redirect_uri", REDIRECT)])
}

fn refresh(realm: &Realm, tokens: &Value) -> Value {
    token(realm, "refresh_token", &[("refresh_token", text(&tokens["refresh_token"]))])
}

#[test]
fn one_browser_shares_an_online_session_until_it_is_ended() {
    let client = Client::public("kube").requiring_consent();
    let Some(realm) = realm(&Options::default(), &client) else { return };
    let browser = realm.browser("ann");
    let refused = realm.browser("ann").refuse_consent(&login_address(&realm, "openid")).unwrap();
    assert!(refused.as_str().contains("error=access_denied"), "{refused}");
    let first = log_in(&realm, &browser, "openid");
    log_in(&realm, &browser, "openid");
    assert_eq!((browser.password_prompts(), realm.online_sessions("kube")), (1, 1));
    realm.end_online_sessions("kube");
    assert_eq!(refresh(&realm, &first)["error"], "invalid_grant");
    log_in(&realm, &browser, "openid");
    assert_eq!(browser.password_prompts(), 2);
}

#[test]
fn a_device_login_with_pkce_makes_an_offline_session() {
    let client = Client::public("kube").with_device_flow().requiring_pkce();
    let Some(realm) = realm(&Options::default(), &client) else { return };
    let form = [("client_id", "kube"), ("scope", "openid offline_access")];
    assert_eq!(realm.post("auth/device", &form).0, 400);

    let verifier = "v".repeat(43);
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
    let pkce = [("code_challenge_method", "S256"), ("code_challenge", &challenge)];
    let (_, device) = realm.post("auth/device", &[form, pkce].concat());
    let browser = realm.browser("ann");
    browser.enter_device_code(text(&device["verification_uri"]), text(&device["user_code"]));
    let poll = [("device_code", text(&device["device_code"])), ("code_verifier", &verifier)];
    let tokens = token(&realm, "urn:ietf:params:oauth:grant-type:device_code", &poll);
    assert_eq!(tokens["refresh_expires_in"], 0, "{tokens}");
    assert_eq!(realm.offline_sessions("kube"), 1);
    realm.end_offline_sessions("kube");
    assert_eq!(refresh(&realm, &tokens)["error"], "invalid_grant");
}

#[test]
fn a_realms_options_shape_its_tokens() {
    let options = Options {
        token_life: Some(Duration::from_secs(100)),
        session_idle: Some(Duration::from_secs(500)),
        revoke_refresh_token: true,
        signature_algorithm: Some("ES256"),
        ..Options::default()
    };
    let Some(realm) = realm(&options, &Client::public("kube")) else { return };
    let tokens = log_in(&realm, &realm.browser("ann"), "openid");
    let (header, claims) = read_token(text(&tokens["id_token"]));
    assert_eq!(header["alg"], "ES256");
    let life = claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap();
    assert!((90..=100).contains(&life), "{life}");
    assert!((450..=500).contains(&tokens["refresh_expires_in"].as_i64().unwrap()));
    assert!(refresh(&realm, &tokens)["id_token"].is_string());
    assert_eq!(refresh(&realm, &tokens)["error"], "invalid_grant");
}

#[test]
fn client_credentials_give_a_token_for_the_mapped_audience() {
    let client = Client::confidential("kube").with_client_credentials();
    let client = client.with_audience("cluster").signing_with("PS256");
    let Some(realm) = realm(&Options::default(), &client) else { return };
    let ask = |secret| token(&realm, "client_credentials", &[("client_secret", secret)]);
    assert_eq!(ask("wrong")["error"], "unauthorized_client");
    let (header, claims) = read_token(text(&ask(CLIENT_SECRET)["access_token"]));
    assert_eq!((&header["alg"], &claims["aud"]), (&json!("PS256"), &json!(["cluster", "account"])));
}
