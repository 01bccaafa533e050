//! `login --for`.

use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault, settings};
use kubecred_testbed::{Outcome, PATIENCE, wait_until};

use super::prompts::call_on_terminal;
use crate::jobs::{held, password_job};
use crate::support::{CLUSTER, Scene, assert_has, files_under};

const LIMIT: Duration = Duration::from_mins(30);

fn log_in(scene: &Scene) -> Outcome {
    scene.person.try_login(&scene.rancher, &scene.ann, &["--for", "30m"])
}

fn log_in_with_key(scene: &Scene, key: &str, more: &[&str]) -> Outcome {
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let arguments = ["login", &host, "--token-stdin", "--cacerts", &ca, "--for=30m"];
    scene.person.kubecred_with_stdin(&[&arguments, more].concat(), key)
}

/// Uses the login, and waits until the server has no other long-lived tokens than `kept`.
#[track_caller]
fn assert_is_limited(scene: &Scene, kept: &[&str]) {
    assert!(scene.rancher.remaining_life(&scene.token(&["--ttl=8h"])) <= LIMIT);
    let left = scene.status()["logins"][0]["seconds_left"].as_u64().unwrap();
    assert!((20 * 60..=LIMIT.as_secs()).contains(&left), "{left}");
    wait_until("the deletion of longer tokens", PATIENCE, || {
        let mut tokens = scene.rancher.live_tokens();
        tokens.retain(|token| token.ttl.is_none_or(|ttl| ttl > LIMIT));
        tokens.iter().map(|token| token.name.as_str()).eq(kept.iter().copied())
    });
}

#[test]
fn every_token_expires_by_the_limit_with_no_daemon_running() {
    for daemon in ["on", "off"] {
        let mut scene = Scene::new();
        scene.person.set_env("KUBECRED_DAEMON", daemon);
        log_in(&scene).success();
        assert_is_limited(&scene, &[]);
        scene.person.kubecred(&["daemon", "stop"]);
        scene.rancher.advance_clock(LIMIT);
        assert_eq!(scene.rancher.live_tokens().len(), 0);
    }
}

#[test]
fn a_rolling_login_does_not_roll_past_the_limit() {
    let scene = Scene::new();
    scene.rancher.set_setting(settings::MAX_TTL, 10);
    log_in(&scene).success();
    assert_eq!(scene.status()["logins"][0]["rolling"], true);
    assert_is_limited(&scene, &[]);
}

#[test]
fn the_last_logins_longer_leases_are_revoked() {
    let scene = Scene::new().logged_in();
    let (long, short) = (scene.token(&["--ttl=8h"]), scene.token(&["--ttl=10m"]));
    log_in(&scene).success();
    assert_is_limited(&scene, &[]);
    assert!(scene.rancher.token(&long).is_none());
    assert_eq!(scene.token(&["--ttl=10m"]), short);
}

#[test]
fn a_login_whose_token_cannot_be_shortened_fails_and_leaves_nothing() {
    for fault in [Fault::BadGateway, Fault::LoseReply] {
        let scene = Scene::new();
        scene.rancher.inject(fault.on("POST /v3/tokens").times(1));
        assert_has(&log_in(&scene).failure().stderr, "the login ended as soon as it was made: ");
        wait_until("the clean-up", PATIENCE, || held(&scene.rancher).is_empty());
    }
}

#[test]
fn an_api_key_is_exchanged_for_a_short_token_and_is_neither_kept_nor_deleted() {
    let scene = Scene::new();
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    log_in_with_key(&scene, &key.bearer, &[]).success();
    assert_is_limited(&scene, &[&key.name]);
    scene.stop_daemon();
    for file in files_under(&scene.person.kubecred_home()) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        assert!(!text.contains(&key.bearer), "{file:?}");
    }
    scene.person.kubecred(&["logout", &scene.rancher.host()]).success();
    assert_eq!(held(&scene.rancher), [key.name]);
}

#[test]
fn a_login_that_kubectl_starts_keeps_the_limit_and_the_login_command_drops_it() {
    let scene = Scene::new();
    log_in(&scene).success();
    scene.person.kubecred(&["logout", &scene.rancher.host()]).success();
    let mut terminal = call_on_terminal(&scene, &[]);
    terminal.expect("Password");
    terminal.send_line(&scene.ann.password);
    terminal.wait_success();
    assert_is_limited(&scene, &[]);
    let scene = scene.logged_in();
    assert!(scene.status()["logins"][0]["seconds_left"].as_u64().unwrap() > 86_400);
}

#[test]
fn a_limit_that_the_server_cannot_enforce_is_refused() {
    let scene = Scene::new();
    let scoped = ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() };
    let key = scene.rancher.create_key(&scene.ann, &scoped).bearer;
    let refusal = |more: &[&str]| log_in_with_key(&scene, &key, more).failure().stderr;
    assert_has(&refusal(&["--cluster", CLUSTER]), "--for needs an API key with no scope");
    assert_has(&refusal(&["--rotate"]), "cannot be used with");
    let issuer = format!("--oidc-issuer-url={}", scene.rancher.url());
    let oidc = ["login", "oidc", &issuer, "--oidc-client-id=kubernetes", "--for=30m"];
    assert_has(&scene.person.kubecred(&oidc).failure().stderr, "unexpected argument '--for'");
    let too_short = scene.person.try_login(&scene.rancher, &scene.ann, &["--for=0s"]);
    assert_has(&too_short.failure().stderr, "at least 5s");
    assert_has(&password_job().person.kubecred(&["login", "--for=30m"]).failure().stderr, "job's");
}
