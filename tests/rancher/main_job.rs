//! Real kubectl, Rancher's own kubeconfig and a real API server, while tokens expire underneath.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubecred_testbed::rancher::{Cluster, settings};
use kubecred_testbed::{Lab, Tool, tools};

use crate::support::{CLUSTER, Scene};

const LIFE: Duration = Duration::from_mins(1);

/// Runs kubectl, and checks the token that it was given, as a `rancher` that records it saw it.
fn kubectl_works(scene: &Scene) -> String {
    let asked_at = jiff::Timestamp::now();
    let whoami = ["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"];
    assert_eq!(scene.person.kubectl(&whoami).success().stdout, scene.ann.id);
    let printed = fs::read(scene.person.home().join("printed")).unwrap();
    let printed: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    let token = printed["status"]["token"].as_str().unwrap();
    let promised: jiff::Timestamp =
        printed["status"]["expirationTimestamp"].as_str().unwrap().parse().unwrap();
    let expires = scene.rancher.token(token).unwrap().expires.unwrap();
    assert!(promised <= expires);
    let left = expires.duration_since(asked_at);
    assert!(left.as_secs() >= 15, "a token was handed out with {left:?} left");
    token.to_owned()
}

#[test]
fn kubectl_keeps_working_while_every_token_expires() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let scene = Scene::new().hashing();
    scene.rancher.remove_cluster(CLUSTER);
    scene.rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));
    scene.rancher.set_setting(settings::MAX_TTL, 1);
    let scene = scene.logged_in();
    let first_login = scene.rancher.tokens().remove(0).name;
    scene.person.kubecred(&["shim", "install", "--dir", "shim"]).success();
    scene.person.add_script("rancher", r#""$HOME/shim/rancher" "$@" | tee "$HOME/printed""#);
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));

    let (began, mut tokens) = (Instant::now(), Vec::new());
    while began.elapsed() < LIFE * 3 + Duration::from_secs(5) {
        tokens.push(kubectl_works(&scene));
        sleep(Duration::from_millis(700));
    }
    tokens.dedup();
    assert!((4..=7).contains(&tokens.len()), "{} leases in three lives", tokens.len());
    assert!(scene.rancher.token(&first_login).is_none());

    sleep(LIFE * 2 + Duration::from_secs(5));
    assert_eq!(scene.status()["leases"], serde_json::json!([]), "an unused lease lapses");
    assert!(!tokens.contains(&kubectl_works(&scene)));
    assert_eq!(scene.rancher.login_attempts(), 1);
    let listings = scene
        .rancher
        .requests()
        .into_iter()
        .filter(|it| it.method == "GET" && it.path == "/v3/tokens");
    assert_eq!(listings.count(), 0);
}
