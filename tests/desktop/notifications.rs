//! When the daemon shows a notification about a login.

use std::fs;
use std::time::Duration;

use kubecred_testbed::dunst::Dunst;
use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::{Scene, assert_has, copy_programs};

#[test]
fn a_needed_login_and_an_ending_one_are_each_announced_once() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    let shown = |text: &str| dunst.notifications().concat().matches(text).count();
    for _ in 0..10 {
        scene.call(&[]).failure();
    }
    wait_until("a notification", PATIENCE, || shown("On a terminal: kubecred login") > 0);

    let key = ApiKey { ttl: Some(Duration::from_hours(1)), ..Default::default() };
    let key = scene.rancher.create_key(&scene.ann, &key);
    scene.rancher.advance_clock(Duration::from_mins(55));
    let login =
        ["login", &scene.rancher.host(), "--token-stdin", "--cacerts", &scene.rancher.ca_file()];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    scene.crowd(10, |_| Vec::new());
    wait_until("a warning", PATIENCE, || shown("ends in") > 0);
    assert_eq!((shown("is needed"), shown("ends in")), (1, 1));
}

#[test]
fn after_a_restart_a_notification_returns_unless_the_person_dismissed_it() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    scene.call(&[]).failure();
    dunst.wait_for(1);
    scene.stop_daemon();
    dunst.wait_until_shown(0);
    scene.call(&[]).failure();
    dunst.wait_for(2);

    dunst.dismiss();
    wait_until("the daemon to hear of it", PATIENCE, || {
        scene.call(&[]).failure();
        scene.log().contains("a notification has ended")
    });
    for _ in 0..2 {
        scene.call(&[]).failure();
        scene.stop_daemon();
    }
    scene.call(&["--account=other"]).failure();
    assert_has(&dunst.wait_for(3), "(account other)");
}

#[test]
fn a_daemon_whose_program_was_removed_still_notifies() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    let old = scene.person.home().join("kubecred");
    copy_programs(&[env!("CARGO_BIN_EXE_kubecred")], &old);
    scene.person.run(&old, &["daemon", "start"]).success();
    fs::remove_file(old).unwrap();
    scene.call(&[]).failure();
    assert_has(&dunst.wait_for(1), "is needed");
}
