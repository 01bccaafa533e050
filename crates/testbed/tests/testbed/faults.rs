use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{ConnectProxy, Generation, Rancher};
use serde_json::json;

use crate::{call, credentials, request, text};

#[test]
fn faults_strike_the_requests_they_name_in_turn() {
    let rancher = Rancher::start(Generation::V2_12);
    let other = Rancher::start(Generation::V2_12);
    rancher.inject(Fault::BadGateway.on("GET /cacerts").times(1));
    rancher.inject(Fault::TooManyRequests(Duration::from_secs(7)).on("GET /cacerts").times(1));
    rancher.inject(Fault::Redirect(other.url()).on("GET /cacerts").times(1));
    rancher.inject(Fault::Hang.on("GET /cacerts"));
    let get = || request(&rancher, "GET /cacerts");

    assert_eq!(text(&call(&rancher, "GET /rancherversion", "").1["Version"]), "v2.12.3");
    assert_eq!(get().send().unwrap().status(), 502);
    assert_eq!(get().send().unwrap().headers()["retry-after"], "7");
    assert!(get().send().unwrap_err().is_connect(), "the other server has another CA");
    assert!(get().timeout(Duration::from_millis(300)).send().unwrap_err().is_timeout());
    rancher.clear_faults();
    assert_eq!(get().send().unwrap().text().unwrap(), rancher.pki().ca_pem());
}

#[test]
fn a_lost_reply_still_creates_the_token() {
    let rancher = Rancher::start(Generation::V2_12);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default());
    rancher.inject(Fault::LoseReply);
    let create = request(&rancher, "POST /v3/tokens").bearer_auth(&key.bearer).json(&json!({}));
    assert!(create.send().is_err());
    assert_eq!(rancher.tokens_created(), 2);
    assert_eq!(rancher.requests()[0].token, Some(key.name));
}

#[test]
fn a_stop_closes_open_connections_and_keeps_the_port() {
    let rancher = Rancher::start(Generation::V2_12);
    let proxy = ConnectProxy::start();
    let ca = reqwest::Certificate::from_pem(rancher.pki().ca_pem().as_bytes()).unwrap();
    let pooling = reqwest::blocking::Client::builder()
        .tls_certs_only([ca])
        .proxy(reqwest::Proxy::https(proxy.url()).unwrap())
        .build()
        .unwrap();
    let get = || pooling.get(rancher.url() + "/cacerts").send()?.text();
    assert!(get().is_ok());
    assert_eq!(proxy.requests(), [format!("CONNECT {}", rancher.host())]);
    rancher.stop();
    assert!(get().is_err());
    rancher.resume();
    assert!(get().is_ok());
}

#[test]
fn a_lost_reply_to_a_login_still_leaves_its_token() {
    let rancher = Rancher::start(Generation::V2_14);
    let ann = rancher.add_user("ann");
    rancher.inject(Fault::LoseReply.on("POST /v1-public/login"));
    assert!(request(&rancher, "POST /v1-public/login").json(&credentials(&ann)).send().is_err());
    assert_eq!(rancher.live_tokens().len(), 1);
}

#[test]
fn a_large_body_is_json_of_the_size_asked_for() {
    let rancher = Rancher::start(Generation::V2_12);
    for bytes in [3, 4, 200_000, 200_001] {
        rancher.inject(Fault::LargeBody { status: 500, bytes }.times(1));
        let response = request(&rancher, "GET /cacerts").send().unwrap();
        assert_eq!(response.status(), 500);
        let body = response.bytes().unwrap();
        assert_eq!(body.len(), bytes);
        serde_json::from_slice::<Vec<u8>>(&body).unwrap();
    }
}
