//! A login that Rancher refuses for a while, and then accepts again.

use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Switch};
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::{CLUSTER, Scene, assert_has};

fn login_status(scene: &Scene, field: &str) -> String {
    scene.status()["logins"][0][field].as_str().unwrap().to_owned()
}

fn log_in_with_key(scene: &Scene, key: &ApiKey<'_>, flags: &[&str]) {
    let key = scene.rancher.create_key(&scene.ann, key);
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = [&["login", &host, "--cacerts", &ca, "--token-stdin"], flags].concat();
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
}

fn wait_for_refusal(scene: &Scene) {
    wait_until("the refusal", PATIENCE, || scene.call(&[]).stderr.contains("has ended"));
    assert_eq!(login_status(scene, "state"), "ended");
}

/// The calls have no terminal, so a login that needed a prompt would never come back.
fn wait_for_a_working_token(scene: &Scene) {
    let logins = scene.rancher.login_attempts();
    wait_until("a token", Duration::from_secs(35), || !scene.call(&[]).stdout.is_empty());
    assert!(scene.rancher.token(&scene.token(&[])).unwrap().live);
    assert_eq!(login_status(scene, "state"), "active");
    assert_eq!(scene.rancher.login_attempts(), logins);
}

#[test]
fn a_login_outlasts_the_401s_of_an_api_server_outage() {
    let scene = Scene::new().hashing().logged_in();
    let id = login_status(&scene, "id");
    scene.token(&[]);
    scene.rancher.switch_on(Switch::ApiServerDown);
    wait_for_refusal(&scene);
    scene.rancher.switch_off(Switch::ApiServerDown);
    wait_for_a_working_token(&scene);
    assert_eq!(login_status(&scene, "id"), id);
}

#[test]
fn a_rotating_key_outlasts_an_outage_and_a_restart_and_comes_back_with_no_call() {
    let scene = Scene::new().hashing();
    let key = ApiKey { ttl: Some(Duration::from_hours(24)), ..ApiKey::default() };
    log_in_with_key(&scene, &key, &["--rotate"]);
    scene.rancher.switch_on(Switch::ApiServerDown);
    assert_has(&scene.call(&[]).failure().stderr, "has ended");
    scene.stop_daemon();
    scene.rancher.switch_off(Switch::ApiServerDown);
    scene.person.kubecred(&["daemon", "start"]).success();
    wait_until("the login", Duration::from_secs(35), || login_status(&scene, "state") == "active");
    assert_eq!(scene.status()["logins"][0]["rolling"], true);
    wait_for_a_working_token(&scene);
}

#[test]
fn a_token_that_is_disabled_and_enabled_works_again() {
    let scene = Scene::new().logged_in();
    let id = login_status(&scene, "id");
    scene.rancher.disable_token(&id);
    wait_for_refusal(&scene);
    scene.rancher.enable_token(&id);
    wait_for_a_working_token(&scene);
}

#[test]
fn a_reactivated_user_needs_no_new_login() {
    let scene = Scene::new().logged_in();
    scene.rancher.deactivate_user(&scene.ann);
    wait_for_refusal(&scene);
    scene.rancher.reactivate_user(&scene.ann);
    wait_for_a_working_token(&scene);
}

#[test]
fn a_scoped_key_is_served_again_only_when_rancher_accepts_it() {
    let scene = Scene::new();
    let key = ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() };
    log_in_with_key(&scene, &key, &["--cluster", CLUSTER]);
    let id = login_status(&scene, "id");
    scene.rancher.disable_token(&id);
    wait_for_refusal(&scene);
    let requests = scene.rancher.requests().len();
    wait_until("another attempt", PATIENCE, || {
        scene.call(&[]).failure();
        scene.rancher.requests().len() > requests
    });
    scene.call(&[]).failure();
    scene.rancher.enable_token(&id);
    wait_for_a_working_token(&scene);
}
