//! Exports of many contexts.

use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{Cluster, Fault, settings};
use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::{Value, json};

use super::{Export, SHORT, exported_tokens};
use crate::support::{Scene, assert_has};

const CREATE_TOKEN: &str = "POST /v3/tokens";

/// A scene with contexts named `site-0` and so on, each for a cluster of its own.
fn with_sites(count: usize) -> Scene {
    let scene = Scene::new().logged_in();
    scene.rancher.set_setting(settings::GENERATE_TOKEN, false);
    for index in 0..count {
        scene.rancher.add_cluster(Cluster::new(&format!("c-{index}"), &format!("site-{index}")));
    }
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    scene
}

#[test]
fn after_a_logins_first_token_the_others_are_requested_together() {
    let scene = with_sites(5);
    scene.rancher.clear_requests();
    scene.rancher.inject(Fault::Delay(Duration::ZERO).on(CREATE_TOKEN).times(1));
    scene.rancher.inject(Fault::Hang.on(CREATE_TOKEN));
    let mut export = scene.person.spawn("kubecred", &["export", "--context=site-*", "--dir=out"]);
    wait_until("a request for each context", PATIENCE, || {
        assert!(export.is_running(), "{}", export.stderr_so_far());
        scene.rancher.requests_to(CREATE_TOKEN).len() >= 5
    });
    scene.rancher.clear_faults();
    export.signal(Signal::TERM);
    export.wait();
}

#[test]
fn an_export_that_has_failed_asks_for_no_more_tokens_and_leaves_none() {
    let scene = with_sites(100);
    scene.rancher.clear_requests();
    scene.rancher.inject(Fault::Delay(Duration::ZERO).on(CREATE_TOKEN).times(3));
    let body = json!({"type": "error", "status": "422", "message": "no more tokens"});
    scene.rancher.inject(Fault::Json { status: 422, body }.on(CREATE_TOKEN));
    let failed = scene.person.kubecred(&["export", "--context=site-*", "--", "true"]).failure();
    assert_has(&failed.stderr, "cannot export context site-");
    let requests = scene.rancher.requests_to(CREATE_TOKEN).len();
    assert!(requests < 100, "{requests}");
    assert_eq!(exported_tokens(&scene), 0);
}

#[test]
fn four_hundred_contexts_are_kept_fresh_with_256_file_descriptors() {
    let scene = with_sites(400);
    let script =
        format!("ulimit -n 256; exec kubecred export '--context=site-*' --dir=out {SHORT}");
    scene.person.kubecred(&["daemon", "stop"]).success();
    let mut process = scene.person.spawn("sh", &["-c", &script]);
    wait_until("the export to start", PATIENCE * 2, || {
        assert!(process.is_running(), "{}", process.stderr_so_far());
        process.stderr_so_far().contains("Exported")
    });
    // With a slow server, the calls for new tokens overlap.
    scene.rancher.inject(Fault::Delay(Duration::from_millis(500)).on(CREATE_TOKEN));
    let export = Export { process, folder: scene.person.home().join("out") };
    let users = || {
        let config: Value = serde_json::from_str(&export.read("kubeconfig")).unwrap();
        config["users"].as_array().unwrap().clone()
    };
    let first = users();
    assert_eq!(first.len(), 400);
    wait_until("a new token for every context", PATIENCE * 2, || {
        std::thread::sleep(Duration::from_secs(1));
        users().iter().zip(&first).all(|(user, first)| user != first)
    });
    let last = users()[399]["user"]["token"].as_str().unwrap().to_owned();
    assert_eq!(scene.rancher.token(&last).unwrap().cluster.unwrap(), "c-99");
    scene.rancher.clear_faults();
    let stderr = export.interrupt().stderr;
    assert!(!stderr.contains("open files"), "{stderr}");
}
