//! A local clock that is changed and then corrected.

use std::time::Duration;

use jiff::Timestamp;
use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{PATIENCE, WallClock, wait_until};

use crate::support::Scene;

const HOUR: i64 = 3600;

/// Steps the clock, runs `status` and corrects the clock, then calls `verify`: forward and back,
/// with the daemon running and stopped.
fn step_and_correct(mut scene: Scene, hours: i64, verify: impl Fn(&Scene)) {
    let Some(clock) = WallClock::new() else { return };
    scene.stop_daemon();
    clock.apply_to(&mut scene.person);
    for is_stopped in [false, true] {
        let mut daemon = clock.start_daemon(&scene.person);
        for offset in [hours * HOUR, 0, -hours * HOUR, 0] {
            if is_stopped {
                scene.stop_daemon();
                daemon.wait().success();
                clock.set_offset(offset);
                daemon = clock.start_daemon(&scene.person);
            }
            clock.set_offset(offset);
            scene.status();
            if offset == 0 {
                verify(&scene);
            }
        }
        scene.stop_daemon();
        daemon.wait().success();
    }
}

#[test]
fn a_rotating_key_survives_two_days_either_way() {
    let scene = Scene::new();
    let key = ApiKey { ttl: Some(Duration::from_hours(24)), ..ApiKey::default() };
    let key = scene.rancher.create_key(&scene.ann, &key);
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--cacerts", &ca, "--token-stdin", "--rotate"];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    step_and_correct(scene, 48, |scene| {
        assert!(scene.rancher.token(&scene.token(&[])).unwrap().live);
    });
}

#[test]
fn five_hours_either_way_leave_a_login_its_length() {
    let ends_at = |scene: &Scene| {
        let text = scene.status()["logins"][0]["ends_at"].as_str().unwrap().to_owned();
        text.parse::<Timestamp>().unwrap().as_second()
    };
    let scene = Scene::new().logged_in();
    let end = ends_at(&scene);
    step_and_correct(scene, 5, |scene| {
        wait_until("the login's true end", PATIENCE, || (ends_at(scene) - end).abs() < 10);
    });
}
