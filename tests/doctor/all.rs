//! `doctor --all`, a removed cluster, and the login's time left.

use kubecred_testbed::rancher::Cluster;

use super::synced;
use crate::rancher::hints::paste;
use crate::support::assert_has;

#[test]
fn all_finds_the_removed_cluster_and_its_fix_works() {
    let scene = synced();
    scene.rancher.add_cluster(Cluster::new("c-m-gone", "old"));
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    scene.rancher.remove_cluster("c-m-gone");
    let shown = scene.person.kubecred(&["doctor", "--all"]).failure().stdout;
    for line in ["broken   old\n", "ok       prod\n", "Working: 1 of 2 contexts."] {
        assert_has(&shown, line);
    }
    assert_has(&paste(&scene.person, &shown, "doctor").failure().stdout, "if it was removed");
    paste(&scene.person, &shown, "kubeconfig sync").success();
    let report = scene.person.kubecred(&["doctor", "--all", "-o", "json"]).success().json();
    assert_eq!(report["contexts"].as_array().unwrap().len(), 1, "{report:#}");
}

#[test]
fn the_login_step_shows_the_time_left() {
    let shown = synced().person.kubecred(&["doctor"]).success().stdout;
    let line = shown.lines().find(|line| line.contains("account default")).unwrap();
    assert!(line.ends_with(" left"), "{line}");
}

#[test]
fn the_checks_of_a_context_share_a_connection() {
    let scene = synced();
    scene.person.kubecred(&["doctor"]).success();
    scene.rancher.clear_requests();
    scene.person.kubecred(&["doctor"]).success();
    assert!(scene.rancher.requests_to("GET /k8s/").len() >= 3);
    // The daemon may open one too, to check the token.
    assert!(scene.rancher.connections().len() <= 2);
}
