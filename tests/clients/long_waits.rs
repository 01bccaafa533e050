//! Commands that wait for longer than a token lives.

use std::time::Duration;

use kubecred_testbed::{PATIENCE, Tool, wait_until};
use serde_json::json;

use super::{SHORT, back, config_map_exists, download_kubeconfig, short_tokens_used};
use crate::jobs::password_job;

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
/// Helm 4 watches, and Helm 3 polled.
const STRATEGIES: [&str; 2] = ["watcher", "legacy"];

/// With no volumes in the cluster, the claim is pending until the test binds it.
const TEMPLATE: &str = "\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: '{{ .Release.Name }}'}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: 'after-{{ .Release.Name }}', annotations: {helm.sh/hook: post-install}}
";

#[test]
fn a_watch_and_helm_wait_outlive_two_renewals() {
    let scene = password_job();
    let Some(lab) = back(&scene, &[Tool::Helm]) else { return };
    let person = &scene.person;
    download_kubeconfig(&scene, &[SHORT]);
    person.write("chart/Chart.yaml", "apiVersion: v2\nname: slow\nversion: 1.0.0\n");
    person.write("chart/templates/all.yaml", TEMPLATE);

    let watch = person.spawn("kubectl", &["get", "pvc", "--watch"]);
    let mut installs = STRATEGIES
        .map(|name| person.spawn("helm", &["install", name, "./chart", &format!("--wait={name}")]));
    let shown = |state: &str| watch.stdout_so_far().matches(state).count();
    wait_until("both claims", PATIENCE, || shown("Pending") >= 2);

    let held_now = || scene.token(&[SHORT]);
    for _renewal in 0..2 {
        let token = held_now();
        wait_until("the token to expire", PATIENCE, || {
            assert!(scene.rancher.remaining_life(&held_now()) > Duration::from_secs(2));
            std::thread::sleep(Duration::from_secs(1));
            scene.rancher.remaining_life(&token).is_zero()
        });
    }
    for (name, install) in STRATEGIES.iter().zip(&mut installs) {
        assert!(install.is_running(), "{}", install.stderr_so_far());
        let bound = json!({"status": {"phase": "Bound"}});
        assert_eq!(lab.request("PATCH", &format!("{CLAIMS}/{name}/status"), Some(&bound)).0, 200);
    }
    for (name, install) in STRATEGIES.iter().zip(installs) {
        install.wait().success();
        assert!(config_map_exists(&lab, &format!("after-{name}")));
    }
    wait_until("the watch to show both", PATIENCE, || shown("Bound") >= 2);
    assert!(short_tokens_used(&scene) >= 3);
    assert_eq!(scene.rancher.login_attempts(), 1);
}
