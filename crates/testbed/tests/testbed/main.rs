//! The test bed's own tests.

mod browser_logins;
mod clusters;
mod conformance;
mod faults;
#[cfg(unix)]
mod k9s;
#[cfg(unix)]
mod keycloak;
#[cfg(unix)]
mod lab;
mod local_cluster;
mod network;
mod oidc_provider;
#[cfg(unix)]
mod sandbox;
mod tokens;
mod users;
#[cfg(unix)]
mod wall_clock;

use kubecred_testbed::Rancher;
use kubecred_testbed::rancher::User;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

fn request(rancher: &Rancher, line: &str) -> RequestBuilder {
    let (method, path) = line.split_once(' ').unwrap();
    rancher.pki().client().request(method.parse().unwrap(), rancher.url() + path)
}

fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

fn call(rancher: &Rancher, line: &str, bearer: &str) -> (u16, Value) {
    send(request(rancher, line).bearer_auth(bearer))
}

fn post(rancher: &Rancher, path: &str, bearer: &str, body: &Value) -> (u16, Value) {
    send(request(rancher, &format!("POST {path}")).bearer_auth(bearer).json(body))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn credentials(user: &User) -> Value {
    json!({
        "type": user.provider.type_name(),
        "username": user.name,
        "password": user.password,
        "responseType": "kubeconfig",
    })
}
