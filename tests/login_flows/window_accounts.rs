//! Whose login a window made: the user's name, and the account that gets the kept profile.

use kubecred_testbed::rancher::{AtLoginPage, Fault, Provider};
use kubecred_testbed::{Generation, chromium};

use super::window_scene::one_browser_at_a_time;
use crate::support::{Scene, assert_has};

#[test]
fn the_user_is_named_and_the_name_does_not_turn_the_next_login_into_a_password_login() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::new().logged_in().with_chromium() else { return };
    assert!(scene.rancher.requests_to("GET /v3/principals").is_empty());
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    assert_has(&scene.run_login(&["--auth-flow=window"]).success().stderr, " as ann until ");
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "  ann  ");

    scene.rancher.inject(Fault::BadGateway.on("GET /v3/principals"));
    let login = scene.person.kubecred(&["login"]).success();
    assert!(!login.stderr.contains(" as ann"), "{login}");
    assert_eq!(chromium::starts(&scene.person).len(), 2);
}

#[test]
fn a_kept_profile_goes_to_the_second_account_or_is_removed_with_a_cancelled_login() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    scene.run_login(&[]).success();
    scene.rancher.add_user_with("bob", "password of bob", Provider::GitHub);
    let log_in_as_bob = |reply| {
        let mut terminal = scene.login_on_terminal(&["--keep-browser-profile"]);
        terminal.expect("or replace ann [add]");
        terminal.send_line(reply);
        terminal
    };
    log_in_as_bob("cancel").wait().failure();
    scene.assert_nothing_is_left();

    let mut terminal = log_in_as_bob("add");
    terminal.expect("second account [bob]");
    terminal.send_line("");
    terminal.expect("Logged in");
    scene.person.kubecred(&["logout", "--account=default"]).success();
    assert_eq!(scene.profiles().len(), 1);
    scene.person.kubecred(&["logout", "--account=bob"]).success();
    scene.assert_nothing_is_left();
}
