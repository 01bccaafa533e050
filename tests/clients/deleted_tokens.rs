//! client-go programs that are running when Rancher deletes their token or their login.

use std::fs;
use std::time::Duration;

use kubecred_testbed::kubectl_proxy::KubectlProxy;
use kubecred_testbed::{Lab, PATIENCE, Terminal, Tool, k9s, wait_until};
use serde_json::json;

use super::{back, download_kubeconfig};
use crate::support::{CLUSTER, Scene};

fn create_config_map(lab: &Lab, name: &str) {
    lab.create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": name}}));
}

/// Returns once k9s shows a new config map called `name`.
fn start_k9s(scene: &Scene, lab: &Lab, name: &str) -> Terminal {
    create_config_map(lab, name);
    let mut k9s = k9s::start(&scene.person, "prod", &["--command", "configmaps"]).unwrap();
    k9s.expect(name);
    k9s
}

#[test]
fn kubectl_proxy_works_again_soon_after_each_deletion() {
    let scene = Scene::new().logged_in();
    download_kubeconfig(&scene, &[]);
    let Some(proxy) = KubectlProxy::start(&scene.person, "prod") else { return };
    for _deletion in 0..2 {
        // The benchmark judges the 10 s. This is short enough to fail if only the checks that
        // every lease gets, 29 s apart, find the deletion.
        proxy.time_to_recover(&scene.rancher, Duration::from_secs(22)).expect("a new token");
    }
    assert_eq!(scene.rancher.tokens_created(), 5, "the login's two and three leases");
}

#[test]
fn k9s_with_its_defaults_survives_a_deletion() {
    let scene = Scene::new().logged_in();
    let Some(lab) = back(&scene, &[Tool::K9s]) else { return };
    download_kubeconfig(&scene, &[]);
    let mut k9s = start_k9s(&scene, &lab, "before-deletion");
    // The benchmark deletes at every moment between k9s's connection checks. Deleting just after
    // one leaves time for a loaded machine.
    let checks = || scene.rancher.requests_to(&format!("GET /k8s/clusters/{CLUSTER}/version"));
    let at_start = checks().len();
    wait_until("a connection check", PATIENCE, || checks().len() > at_start);

    assert!(k9s::survives_deletion(&mut k9s, &scene.rancher, PATIENCE), "{}", k9s.transcript());
    // It sorts last, so k9s draws it whole on an empty row.
    create_config_map(&lab, "zzzzzz");
    k9s.expect("zzzzzz");
    assert!(!k9s.transcript().contains("kubecred: "));
}

#[test]
fn an_ended_login_is_reported_once_over_k9s() {
    let scene = Scene::new().logged_in();
    let Some(lab) = back(&scene, &[Tool::K9s]) else { return };
    scene.person.add_script("rancher", r#"echo >> "$HOME/calls"; exec kubecred-exec "$@""#);
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
    let calls = || fs::read(scene.person.home().join("calls")).unwrap().len();
    let mut k9s = start_k9s(&scene, &lab, "before-the-end");

    for token in scene.rancher.tokens() {
        scene.rancher.delete_token(&token.name);
    }
    // k9s could quit before it has called often enough, so the daemon learns of the end now.
    scene.call(&["--cluster=another"]).failure();
    let before = calls();
    k9s.expect("kubecred: ");
    // client-go runs one call at a time, so three have ended when a fourth begins.
    wait_until("three failed calls", PATIENCE, || calls() >= before + 4);
    assert_eq!(k9s.transcript().matches("kubecred: ").count(), 1, "{}", k9s.transcript());
}
