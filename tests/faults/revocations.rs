//! Tokens that must go do go, whatever fails on the way.

use kubecred_testbed::rancher::Fault;
use kubecred_testbed::{PATIENCE, wait_until};
use serde_json::json;

use crate::jobs::held;
use crate::support::{CLUSTER, Scene, assert_has};

/// A gateway answers the list of tokens, and lets the requests for single tokens through.
fn break_list(scene: &Scene, status: u16) {
    scene.rancher.inject(Fault::Delay(std::time::Duration::ZERO).on("GET /v3/tokens/"));
    let fault = Fault::Json { status, body: json!({"message": "from the gateway"}) };
    scene.rancher.inject(fault.on("GET /v3/tokens"));
}

#[test]
fn an_export_revokes_its_tokens_although_they_cannot_be_listed() {
    for status in [403, 404] {
        let scene = Scene::new().logged_in();
        scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
        let login = held(&scene.rancher);
        break_list(&scene, status);
        let export = ["export", "--allow-wider-access", "--", "true"];
        assert_eq!(scene.person.kubecred(&export).success().stderr, "");
        let export = ["export", "--rancher", &scene.rancher.host(), "--", "true"];
        assert_has(&scene.person.kubecred(&export).success().stderr, "further tokens");
        assert_eq!(scene.rancher.tokens_created(), 4);
        assert_eq!(held(&scene.rancher), login);
    }
}

#[test]
fn logout_revokes_every_token_although_they_cannot_be_listed() {
    let scene = Scene::new().logged_in();
    scene.token(&["--cluster", CLUSTER]);
    scene.person.kubecred(&["token", "delete", "all"]).success();
    scene.token(&[]);
    scene.stop_daemon();
    break_list(&scene, 504);
    let said = scene.person.kubecred(&["logout"]).success().stderr;
    assert_has(&said, "revoked 3 tokens");
    assert_has(&said, "504");
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn a_logout_with_a_mistyped_proxy_does_not_forget_the_login() {
    let mut scene = Scene::new().logged_in();
    scene.person.set_env("ALL_PROXY", "htp://127.0.0.1:1");
    scene.person.kubecred(&["logout", &scene.rancher.host()]);
    wait_until("the revocation", PATIENCE, || held(&scene.rancher).is_empty());
}

#[test]
fn an_unscoped_lease_revokes_what_a_dead_login_cannot() {
    let scene = Scene::new().logged_in();
    let login = held(&scene.rancher).remove(0);
    scene.token(&[]);
    scene.token(&["--cluster", CLUSTER]);
    scene.rancher.disable_token(&login);
    assert_has(&scene.call(&["--cluster=new"]).failure().stderr, "has ended");
    assert_has(&scene.person.kubecred(&["logout"]).success().stderr, "revoked 3 tokens");
    assert_eq!(held(&scene.rancher), [""; 0]);
    assert_eq!(scene.status()["logins"], json!([]));
}

#[test]
fn a_refused_logout_is_finished_by_the_next_login() {
    let scene = Scene::new().logged_in();
    let login = held(&scene.rancher).remove(0);
    scene.token(&["--cluster", CLUSTER]);
    scene.rancher.disable_token(&login);
    assert_has(&scene.person.kubecred(&["logout"]).success().stderr, "tries again");
    assert_eq!(scene.status()["logins"][0]["state"], "revoking");
    let scene = scene.logged_in();
    wait_until("the revocation", PATIENCE, || held(&scene.rancher).len() == 1);
    assert!(scene.rancher.token(&login).is_none());
}

#[test]
fn a_discarded_lease_is_revoked_once_an_outage_is_over() {
    let scene = Scene::new().logged_in();
    scene.rancher.inject(Fault::BadGateway.on("DELETE"));
    // The first token is made on the guess that `prod` is an id.
    scene.token(&["--cluster", "prod"]);
    wait_until("an attempt", PATIENCE, || !scene.rancher.requests_to("DELETE").is_empty());
    scene.stop_daemon();
    assert_eq!(held(&scene.rancher).len(), 3);
    scene.rancher.clear_faults();
    scene.status();
    wait_until("the revocation", PATIENCE, || held(&scene.rancher).len() == 2);
}

#[test]
fn a_token_is_not_served_after_tokens_delete() {
    let scene = Scene::new().logged_in();
    let token = scene.token(&[]);
    scene.person.kubecred(&["tokens", "delete", &token]).success();
    assert!(scene.rancher.token(&scene.token(&[])).unwrap().live);
}

#[test]
fn a_login_that_cannot_be_completed_is_revoked_once_the_outage_is_over() {
    let scene = Scene::new();
    scene.rancher.inject(Fault::BadGateway.on("GET /v3/settings"));
    scene.rancher.inject(Fault::BadGateway.on("DELETE"));
    scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure();
    assert_eq!(held(&scene.rancher).len(), 1);
    scene.rancher.clear_faults();
    wait_until("the revocation", PATIENCE, || held(&scene.rancher).is_empty());
}
