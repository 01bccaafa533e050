//! Login windows that end early. Each must leave no session, profile or browser process.

use std::fs;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{AtLoginPage, Fault};
use kubecred_testbed::{Generation, Outcome, PATIENCE, chromium, wait_until};
use serde_json::json;

use super::window_scene::one_browser_at_a_time;
use crate::support::{Scene, assert_has, signal};

fn waiting_scene() -> Option<Scene> {
    let scene = Scene::with_github(Generation::V2_12).with_chromium()?;
    scene.rancher.set_at_login_page(AtLoginPage::Waits);
    Some(scene)
}

#[track_caller]
fn assert_failed(scene: &Scene, login: Outcome, reason: &str) {
    let errors = login.failure().stderr;
    for expected in [reason, "--auth-flow issuer", "--auth-flow paste"] {
        assert_has(&errors, expected);
    }
    scene.assert_nothing_is_left();
    assert!(scene.rancher.tokens().is_empty());
}

#[test]
fn a_closed_window_names_the_other_flows() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = waiting_scene() else { return };
    scene.rancher.set_at_login_page(AtLoginPage::ClosesWindow);
    let login = scene.run_login(&["--keep-browser-profile"]);
    assert_has(&login.stderr, "some identity providers refuse");
    assert_failed(&scene, login, "the window was closed before the login was finished");
}

#[test]
fn a_window_that_is_closed_right_after_the_login_still_logs_in() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = waiting_scene() else { return };
    let mut login = scene.start_login(&[]);
    scene.wait_for_login_page();
    // kubecred looks again only once the window is gone.
    login.signal(Signal::STOP);
    scene.rancher.set_at_login_page(AtLoginPage::LogsInAndClosesWindow);
    let is_closing = || !scene.rancher.requests_to("GET /dashboard/auth/login?done").is_empty();
    wait_until("the last page", PATIENCE, is_closing);
    std::thread::sleep(Duration::from_secs(2));
    login.signal(Signal::CONT);
    login.wait().success();
    scene.assert_nothing_is_left();
}

#[test]
fn a_login_that_nobody_finishes_times_out() {
    let _lock = one_browser_at_a_time();
    let Some(mut scene) = waiting_scene() else { return };
    scene.person.set_env("KUBECRED_PROMPT", "2s");
    assert_failed(&scene, scene.run_login(&[]), "was not finished in time");
}

#[test]
fn a_browser_that_crashes_or_freezes_is_cleaned_up() {
    let _lock = one_browser_at_a_time();
    let Some(mut scene) = waiting_scene() else { return };
    let login = scene.start_login(&[]);
    scene.wait_for_login_page();
    signal(chromium::starts(&scene.person)[0].0, Signal::KILL);
    assert_failed(&scene, login.wait(), "the browser crashed");

    scene.rancher.clear_requests();
    scene.person.set_env("KUBECRED_PROMPT", "20m");
    let mut login = scene.start_login(&[]);
    scene.wait_for_login_page();
    signal(chromium::starts(&scene.person)[1].0, Signal::STOP);
    login.signal(Signal::INT);
    assert_eq!(login.wait().code, 130);
    scene.assert_nothing_is_left();
}

#[test]
fn a_browser_that_does_not_start_or_never_answers_is_named() {
    let mut scene = Scene::with_github(Generation::V2_12);
    chromium::install_script(&mut scene.person, "echo noise >&2; echo 'no X server' >&2; exit 3");
    let reason = "test-browser stopped before it opened a window (exit status: 3): no X server";
    assert_failed(&scene, scene.run_login(&["--auth-flow=window"]), reason);

    // The inner shell has the profile's path among its arguments, as a browser's children do.
    chromium::install_script(&mut scene.person, r#"sh -c 'sleep 600; :' child "$@""#);
    scene.person.set_env("KUBECRED_PROMPT", "2s");
    assert_failed(&scene, scene.run_login(&["--auth-flow=window"]), "test-browser did not answer");
}

#[test]
fn a_display_that_is_gone_is_named_as_the_cause() {
    let _lock = one_browser_at_a_time();
    let mut scene = Scene::with_github(Generation::V2_12);
    let setup = chromium::Setup { display: Some("none"), trusts: None };
    let Some(_) = chromium::install(&mut scene.person, setup) else { return };
    assert_failed(&scene, scene.run_login(&["--auth-flow=window"]), "): Missing X server");
}

#[test]
fn ctrl_c_and_a_closed_terminal_close_the_window() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = waiting_scene() else { return };
    let mut terminal = scene.login_on_terminal(&["--auth-provider=github"]);
    scene.wait_for_login_page();
    terminal.send_ctrl_c();
    assert_eq!(terminal.wait().code, 130);
    scene.assert_nothing_is_left();

    // This signal arrives after the session has begun.
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    scene.rancher.inject(Fault::Delay(Duration::from_secs(3)).on("POST /v3/tokens").times(1));
    let mut login = scene.start_login(&[]);
    let is_creating = || !scene.rancher.requests_to("POST /v3/tokens").is_empty();
    wait_until("the token's creation", PATIENCE, is_creating);
    login.signal(Signal::HUP);
    assert_eq!(login.wait().code, 129);
    scene.assert_nothing_is_left();
    assert!(scene.rancher.tokens().is_empty(), "{:?}", scene.rancher.tokens());
}

#[test]
fn the_next_login_removes_what_a_kill_left_but_not_a_pending_logins_profile() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = waiting_scene() else { return };
    let mut login = scene.start_login(&[]);
    scene.wait_for_login_page();
    let (bob, profiles) = (scene.rancher.add_user("bob"), scene.profiles());
    scene.person.login(&scene.rancher, &bob);
    assert!(!profiles.is_empty() && profiles.iter().all(|path| path.exists()));

    login.signal(Signal::KILL);
    login.wait();
    scene.wait_for_no_browser();
    assert!(!scene.profiles().is_empty());
    scene.person.login(&scene.rancher, &bob);
    scene.assert_nothing_is_left();
}

#[test]
fn the_session_is_ended_even_if_no_token_can_be_created() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    // Each of the three attempts creates a token whose reply is lost.
    scene.rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(3));
    scene.run_login(&[]).failure();
    scene.assert_nothing_is_left();
    assert!(scene.rancher.tokens().is_empty(), "{:?}", scene.rancher.tokens());
}

#[test]
fn a_session_and_a_lost_token_are_revoked_once_an_outage_is_over() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    scene.rancher.force_single_logout();
    scene.rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(1));
    scene.rancher.inject(Fault::BadGateway.on("DELETE"));
    scene.run_login(&[]).success();
    assert_eq!((scene.rancher.sessions().len(), scene.rancher.tokens().len()), (1, 3));
    scene.stop_daemon();
    scene.rancher.clear_faults();
    let login = scene.status()["logins"][0]["id"].take();
    wait_until("the revocations", PATIENCE, || scene.rancher.tokens().len() == 1);
    assert_eq!(login, scene.rancher.tokens()[0].name);
}

#[test]
fn a_working_session_that_rancher_refused_is_deleted_with_the_next_ones_token() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    // The kept profile gets the cookie of a working session that no store knows of.
    scene.rancher.force_single_logout();
    scene.rancher.inject(Fault::BadGateway.on("DELETE"));
    scene.run_login(&["--keep-browser-profile"]).success();
    scene.stop_daemon();
    fs::remove_file(scene.person.kubecred_home().join("store/store.json")).unwrap();
    scene.rancher.clear_faults();
    assert_eq!(scene.rancher.sessions().len(), 1);

    let body = json!({"type": "error", "status": "401", "message": "must authenticate"});
    scene.rancher.inject(Fault::Json { status: 401, body }.on("POST /v3/tokens").times(1));
    scene.rancher.set_at_login_page(AtLoginPage::Waits);
    scene.rancher.clear_requests();
    let login = scene.start_login(&[]);
    let was_refused = || !scene.rancher.requests_to("POST /v3/tokens").is_empty();
    wait_until("the first session's refusal", PATIENCE, was_refused);
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    login.wait().success();
    wait_until("the end of both sessions", PATIENCE, || scene.rancher.sessions().is_empty());
    scene.token(&[]);
}

#[test]
fn a_failed_logins_session_is_ended_once_an_outage_is_over() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    scene.rancher.inject(Fault::BadGateway.on("POST /v3/tokens"));
    scene.run_login(&[]).failure();
    assert_eq!(scene.rancher.sessions().len(), 1);
    scene.rancher.clear_faults();
    wait_until("the revocation", PATIENCE, || scene.rancher.tokens().is_empty());
}
