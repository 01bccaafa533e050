//! Replacing the token of Rancher's login call, which has no description.

use std::fs;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{ApiKey, Fault, TokenInfo, settings};
use kubecred_testbed::{Generation, PATIENCE, Running, wait_until};
use serde_json::{Value, json};

use crate::jobs::{held, password_job};
use crate::support::{Scene, assert_has, signal};

const CREATE: &str = "POST /v3/tokens";
const DAY: Duration = Duration::from_hours(24);

fn is_ours(token: &TokenInfo) -> bool {
    token.description.starts_with("kubecred login on ")
}

fn wait_until_replaced(scene: &Scene) -> TokenInfo {
    wait_until(
        "the replacement",
        PATIENCE,
        || matches!(scene.rancher.tokens().as_slice(), [only] if is_ours(only)),
    );
    scene.rancher.tokens().remove(0)
}

#[track_caller]
fn assert_works_and_logs_out(scene: &Scene) {
    assert!(scene.rancher.token(&scene.token(&[])).unwrap().live);
    scene.person.kubecred(&["logout", &scene.rancher.host()]).success();
    assert_eq!(held(&scene.rancher), [""; 0]);
    assert_eq!(scene.rancher.login_attempts(), 1);
}

fn start_login(scene: &Scene) -> Running {
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let mut command = scene.person.command("kubecred");
    command.args(["login", &host, "--username=ann", "--password-stdin", "--cacerts", &ca]);
    Running::start_with_stdin(&mut command, &scene.ann.password)
}

fn wait_for_request(scene: &Scene, request: &str) {
    wait_until(request, PATIENCE, || !scene.rancher.requests_to(request).is_empty());
}

fn refusal() -> Fault {
    Fault::Json { status: 403, body: json!({"type": "error", "code": "PermissionDenied"}) }
}

/// A scene whose store has the login as version 0.1.0 left it, and whose daemon has stopped.
fn with_login_of_version_0_1_0(scene: Scene) -> Scene {
    scene.rancher.inject(refusal().on(CREATE));
    let scene = scene.logged_in();
    scene.stop_daemon();
    let path = scene.person.kubecred_home().join("store/store.json");
    let mut store: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let entry = &mut store["contents"]["lifecycle"]["logins"][0][1];
    entry["backoff"] = Value::Null;
    entry["standing"]["held"]["login"].as_object_mut().unwrap().remove("replacement").unwrap();
    fs::write(path, store.to_string()).unwrap();
    scene.rancher.clear_faults();
    scene
}

#[test]
fn a_new_login_has_one_described_token_that_lasts_no_longer() {
    for (generation, daemon) in Generation::ALL.into_iter().zip(["on", "off"].into_iter().cycle()) {
        let mut scene = Scene::of(generation);
        scene.person.set_env("KUBECRED_DAEMON", daemon);
        scene.rancher.set_setting(settings::KUBECONFIG_TTL, 2 * 24 * 60);
        let scene = scene.logged_in();
        let login = wait_until_replaced(&scene);
        assert_has(&login.description, ", first login kubeconfig-");
        assert!((DAY..2 * DAY).contains(&login.ttl.unwrap()), "{login:?}");
        assert_eq!(scene.status()["logins"][0]["rolling"], false);
        assert_eq!(scene.rancher.requests_to(CREATE).len(), 1);
        assert_eq!(scene.rancher.requests_to("DELETE").len(), 1);

        let lease = scene.rancher.token(&scene.token(&[])).unwrap();
        let chain = |token: &TokenInfo| token.description.rsplit(' ').next().unwrap().to_owned();
        assert_eq!(chain(&lease), chain(&login));
        assert_works_and_logs_out(&scene);
    }
}

#[test]
fn a_jobs_login_token_names_the_job() {
    let mut scene = password_job();
    scene.person.set_env("CI_JOB_ID", "4711");
    scene.token(&[]);
    let login = scene.rancher.tokens().into_iter().find(is_ours).unwrap();
    assert_has(&login.description, ", job gitlab:4711, ");
}

#[test]
fn a_job_whose_first_token_cannot_be_replaced_fails_and_deletes_it() {
    let mut scene = password_job();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    scene.rancher.inject(refusal().on(CREATE));
    assert_has(&scene.call(&[]).failure().stderr, "cannot create a Rancher token");
    assert_eq!(scene.rancher.requests_to(CREATE).len(), 1);
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn a_failure_or_a_lost_reply_at_either_step_costs_no_login_and_leaves_no_token() {
    for request in [CREATE, "DELETE"] {
        for fault in [Fault::BadGateway, Fault::LoseReply] {
            let scene = Scene::new();
            scene.rancher.inject(fault.on(request).times(1));
            let scene = scene.logged_in();
            wait_until("the login's own token", PATIENCE, || {
                let id = &scene.status()["logins"][0]["id"];
                matches!(scene.rancher.tokens().as_slice(), [it] if is_ours(it) && *id == it.name)
            });
            assert_works_and_logs_out(&scene);
        }
    }
}

#[test]
fn a_crash_at_either_step_costs_no_login_and_leaves_no_token() {
    for request in [CREATE, "DELETE"] {
        for kills_command in [false, true] {
            let scene = Scene::new();
            scene.rancher.inject(Fault::Hang.on(request).times(1));
            let mut login = start_login(&scene);
            wait_for_request(&scene, request);
            if kills_command {
                login.signal(Signal::KILL);
            }
            let daemon = scene.person.daemon_pid().unwrap();
            signal(daemon, Signal::KILL);
            let outcome = login.wait();
            assert!(kills_command || outcome.code == 0, "{outcome}");
            wait_until("a new daemon", PATIENCE, || {
                scene.person.kubecred(&["daemon", "start"]);
                scene.person.daemon_pid().is_some_and(|pid| pid != daemon)
            });
            wait_until("the first token's deletion", PATIENCE, || {
                scene.rancher.tokens().iter().all(is_ours)
            });
            assert_works_and_logs_out(&scene);
        }
    }
}

#[test]
fn a_logout_at_either_step_leaves_no_token() {
    for request in [CREATE, "DELETE"] {
        let scene = Scene::new();
        scene.rancher.inject(Fault::Delay(Duration::from_secs(1)).on(request).times(1));
        let login = start_login(&scene);
        wait_for_request(&scene, request);
        scene.person.kubecred(&["logout", &scene.rancher.host()]).success();
        assert_eq!(held(&scene.rancher), [""; 0], "{request}");
        login.wait();
    }
}

#[test]
fn a_first_token_that_cannot_be_deleted_is_shown_and_fails_a_logout() {
    let scene = Scene::new();
    scene.rancher.inject(refusal().on("DELETE /v3/tokens/kubeconfig-"));
    scene.rancher.inject(refusal().on("POST /v3/tokens?action=logout"));
    let scene = scene.logged_in();
    wait_until("the failure", PATIENCE, || scene.status()["logins"][1]["state"] == "revoking");
    let log_out = || scene.person.kubecred(&["logout", &scene.rancher.host()]);
    assert_has(&log_out().failure().stderr, "cannot delete token kubeconfig-");
    scene.rancher.clear_faults();
    log_out().success();
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn a_refused_replacement_is_tried_again_when_the_login_is_used() {
    let scene = Scene::new();
    scene.rancher.inject(refusal().on(CREATE).times(1));
    let scene = scene.logged_in();
    wait_until("the replacement", PATIENCE, || {
        scene.token(&[]);
        scene.rancher.tokens().iter().any(is_ours)
    });
    assert_works_and_logs_out(&scene);
}

#[test]
fn an_idle_login_of_version_0_1_0_is_replaced_in_the_background() {
    let scene = with_login_of_version_0_1_0(Scene::new());
    let first = scene.rancher.tokens().remove(0);
    // The server's clock, not the stored times, says how much of the token's life is left.
    scene.rancher.advance_clock(10 * DAY);
    scene.person.kubecred(&["daemon", "start"]).success();
    let login = wait_until_replaced(&scene);
    assert_has(&login.description, &first.name);
    assert!((19 * DAY..=20 * DAY).contains(&login.ttl.unwrap()), "{login:?}");
    assert_works_and_logs_out(&scene);
}

#[test]
fn a_command_that_was_using_the_first_token_goes_on_with_its_replacement() {
    let scene = with_login_of_version_0_1_0(Scene::new());
    // The list is requested before the replacement, and handled after the first token's deletion.
    scene.rancher.inject(Fault::Delay(Duration::from_secs(1)).on(CREATE).times(1));
    scene.rancher.inject(Fault::Delay(Duration::from_secs(3)).on("GET /v3/clusters").times(1));
    scene.person.kubecred(&["daemon", "start"]).success();
    assert_has(&scene.person.kubecred(&["clusters"]).success().stdout, "prod");
}

#[test]
fn a_lower_maximum_makes_the_login_roll_until_its_old_end() {
    let scene = with_login_of_version_0_1_0(Scene::new());
    scene.rancher.set_setting(settings::MAX_TTL, 7 * 24 * 60);
    scene.person.kubecred(&["daemon", "start"]).success();
    assert_eq!(wait_until_replaced(&scene).ttl, Some(7 * DAY));
    let login = &scene.status()["logins"][0];
    assert_eq!(login["rolling"], true);
    let left = Duration::from_secs(login["seconds_left"].as_u64().unwrap());
    assert!((29 * DAY..30 * DAY).contains(&left), "{login}");
}

#[test]
fn a_token_that_the_user_supplied_is_not_replaced() {
    let scene = Scene::new();
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let arguments = ["login", &host, "--token-stdin", "--cacerts", &ca];
    scene.person.kubecred_with_stdin(&arguments, &key.bearer).success();
    assert_eq!(held(&scene.rancher), [key.name]);
}
