use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{self, KeySize, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey};
use aws_lc_rs::signature::KeyPair;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_testbed::rancher::Provider;
use kubecred_testbed::{Generation, Rancher};
use num_bigint::BigUint;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::{call, post, send, text};

#[test]
fn the_saml_result_is_sealed_for_the_client() {
    let pair = rsa::KeyPair::generate(KeySize::Rsa2048).unwrap();
    let modulus = rsa::PublicKeyComponents::<Vec<u8>>::from(pair.public_key()).n;
    let public = format!(r#"{{"N":{},"E":65537}}"#, BigUint::from_bytes_be(&modulus));
    let public = BASE64_STANDARD.encode(public);
    let private = rsa::PrivateDecryptingKey::from_pkcs8(pair.as_der().unwrap().as_ref()).unwrap();
    let private = OaepPrivateDecryptingKey::new(private).unwrap();

    for (generation, result, deleted) in [
        (Generation::V2_12, "/v3-public/authTokens/abc", 204),
        (Generation::V2_14, "/v1-public/authtokens/abc", 200),
    ] {
        let rancher = Rancher::start(generation);
        rancher.add_user_with("ann", "", Provider::Okta);
        let open = |response_type| {
            let query =
                [("requestId", "abc"), ("publicKey", &public), ("responseType", response_type)];
            let url = Url::parse_with_params(&(rancher.url() + "/dashboard/auth/login"), query);
            rancher.browse(url.unwrap().as_str()).0
        };
        let poll = || call(&rancher, &format!("GET {result}"), "");
        assert_eq!((open("kubeconfig_c-1"), poll().0), (400, 404));
        assert_eq!(open("kubeconfig"), 200);

        let sealed = BASE64_STANDARD.decode(text(&poll().1["token"])).unwrap();
        let mut buffer = [0; 256];
        let bearer = private.decrypt(&OAEP_SHA256_MGF1SHA256, &sealed, &mut buffer, None).unwrap();
        assert_eq!(rancher.token(str::from_utf8(bearer).unwrap()).unwrap().user, "ann");
        assert_eq!(call(&rancher, &format!("DELETE {result}"), "").0, deleted);
        assert_eq!(rancher.browser_results(), 0);
    }
}

fn azure() -> (Rancher, Value) {
    let rancher = Rancher::start(Generation::V2_14);
    rancher.add_user_with("ann", "", Provider::AzureAd);
    let entry = call(&rancher, "GET /v1-public/authproviders", "").1["data"][1].take();
    (rancher, entry)
}

fn submit(rancher: &Rancher, entry: &Value, endpoint: &str, form: &[(&str, &str)]) -> Value {
    let form = [form, &[("client_id", text(&entry["clientId"]))]].concat();
    send(rancher.pki().client().post(text(&entry[endpoint])).form(&form)).1
}

fn log_in(rancher: &Rancher, id_token: &str) -> u16 {
    let body = json!({"type": "azureADProvider", "id_token": id_token});
    post(rancher, "/v1-public/login", "", &body).0
}

#[test]
fn an_azure_device_code_waits_for_the_person() {
    let (rancher, entry) = azure();
    let started = submit(&rancher, &entry, "deviceAuthUrl", &[("scope", "openid profile")]);
    let form = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
        ("device_code", text(&started["device_code"])),
    ];
    assert_eq!(submit(&rancher, &entry, "tokenUrl", &form)["error"], "authorization_pending");
    rancher.browse(text(&started["verification_uri"]));
    let tokens = submit(&rancher, &entry, "tokenUrl", &form);
    let id_token = text(&tokens["id_token"]);
    assert_eq!(log_in(&rancher, id_token), 201);
    assert_eq!(log_in(&rancher, &format!("x{id_token}")), 401);
    assert_eq!(log_in(&azure().0, id_token), 401, "another issuer");
}

#[test]
fn an_azure_authorization_code_needs_its_verifier() {
    let (rancher, entry) = azure();
    let ca = reqwest::Certificate::from_pem(rancher.pki().ca_pem().as_bytes()).unwrap();
    let client = reqwest::blocking::Client::builder().tls_certs_only([ca]).no_proxy();
    let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let redeem = |verifier| {
        let query = [
            ("client_id", text(&entry["clientId"])),
            ("response_type", "code"),
            ("redirect_uri", "http://localhost:1"),
            ("scope", "openid profile"),
            ("code_challenge_method", "S256"),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest("right"))),
        ];
        let redirect = client.get(text(&entry["authUrl"])).query(&query).send().unwrap();
        let (_, code) =
            redirect.headers()["location"].to_str().unwrap().split_once("code=").unwrap();
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", "http://localhost:1"),
            ("code_verifier", verifier),
        ];
        submit(&rancher, &entry, "tokenUrl", &form)
    };
    assert_eq!(redeem("wrong")["error"], "invalid_grant");
    assert_eq!(log_in(&rancher, text(&redeem("right")["id_token"])), 201);
}
