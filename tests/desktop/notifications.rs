//! When the daemon shows a notification about a login.

use std::time::Duration;

use kubecred_testbed::dunst::Dunst;
use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{PATIENCE, wait_until};

use crate::support::Scene;

#[test]
fn a_needed_login_and_an_ending_one_are_each_announced_once() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    let shown = |text: &str| dunst.notifications().concat().matches(text).count();
    for _ in 0..10 {
        scene.call(&[]).failure();
    }
    wait_until("a notification", PATIENCE, || shown("Run: kubecred login") > 0);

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
