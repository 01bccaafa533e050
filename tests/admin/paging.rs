//! Lists that take several pages.

use std::time::Duration;

use axum::extract::RawQuery;
use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use kubecred_testbed::rancher::{Fault, crds};
use kubecred_testbed::{Generation, PATIENCE, Pki, TlsServer, wait_until};
use serde_json::json;

use super::site::{V3_PATH, with_site};
use crate::support::person;

#[test]
fn a_continue_that_the_api_server_expires_loses_and_repeats_nothing() {
    with_site(Generation::V2_12, |site| {
        site.plant_all((0..4500).map(|index| format!("token-{index}")), "u-ann", 0, &json!({}));
        let later_pages = format!("GET {V3_PATH}?continue");
        site.rancher.inject(Fault::TooManyRequests(Duration::from_secs(3)).on(&later_pages));
        let arguments = ["admin", "tokens", "--user=ann", "--by=user", "-o", "json"];
        let running = site.person.spawn("kubecred", &arguments);
        wait_until("the second page", PATIENCE, || {
            !site.rancher.requests_to(&later_pages).is_empty()
        });
        site.lab.etcd().compact();
        site.rancher.clear_faults();
        assert_eq!(running.wait().success().json()[0]["count"], 4500);
        let requests = site.rancher.requests_to(&later_pages);
        assert_ne!(requests[0].path, requests[requests.len() - 1].path, "a new `continue`");
    });
}

/// A server whose list of tokens expires after its first page, with no new `continue`. From then
/// on the first request gets the whole list.
#[test]
fn an_expired_list_that_must_start_again_repeats_nothing() {
    let has_expired = std::sync::Arc::new(std::sync::OnceLock::new());
    let answer = move |uri: Uri, RawQuery(query): RawQuery| async move {
        let page = |names: &[&str], next: &str| {
            let items: Vec<_> = names.iter().map(|name| crds::v3_token(name, "u-a", "s")).collect();
            (StatusCode::OK, Json(json!({"metadata": {"continue": next}, "items": items})))
        };
        match uri.path() {
            crds::V3_TOKENS if query.is_some_and(|it| it.contains("continue")) => {
                has_expired.get_or_init(|| ());
                (StatusCode::GONE, Json(json!({"kind": "Status", "metadata": {}, "code": 410})))
            }
            crds::V3_TOKENS if has_expired.get().is_some() => page(&["a", "b", "c"], ""),
            crds::V3_TOKENS => page(&["a", "b"], "more"),
            crds::USERS => page(&[], ""),
            _ => (StatusCode::NOT_FOUND, Json(json!({"kind": "Status"}))),
        }
    };
    let (pki, person) = (Pki::generate(), person());
    let server = TlsServer::start(&pki, |_| Router::new().fallback(answer));
    let cluster = json!({"server": server.url(), "certificate-authority": pki.ca_file()});
    let kubeconfig = json!({
        "clusters": [{"name": "local", "cluster": cluster}],
        "contexts": [{"name": "local", "context": {"cluster": "local"}}],
    });
    person.write_kubeconfig(&kubeconfig.to_string());
    let list =
        person.kubecred(&["admin", "tokens", "--context=local", "-o", "json"]).success().json();
    let names: Vec<_> = list.as_array().unwrap().iter().map(|token| &token["name"]).collect();
    assert_eq!(names, ["a", "b", "c"]);
}
