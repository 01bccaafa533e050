//! `login --rotate`.

use std::thread;
use std::time::Duration;

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{PATIENCE, wait_until};

use super::{CI_PAGE, job, key_job, owner, shell_example};
use crate::support::assert_has;

const KEY_LIFE: Duration = Duration::from_secs(40);
/// Holds each request open, so that a kill can land before, inside and after it.
const LATENCY: Duration = Duration::from_millis(100);

#[test]
fn a_kill_at_any_point_of_a_rotation_leaves_a_working_key() {
    let mut random = fastrand::Rng::with_seed(5);
    thread::scope(|threads| {
        for step in 0..10 {
            let request = if step < 7 { "POST" } else { "DELETE" };
            let pause = Duration::from_millis(random.u64(..150));
            threads.spawn(move || kill_during_rotation(request, pause));
        }
    });
}

fn kill_during_rotation(request: &str, pause: Duration) {
    let scene = job();
    let (person, rancher) = (&scene.person, &scene.rancher);
    let mut daemon = person.spawn("kubecred", &["daemon", "run"]);
    wait_until("the daemon", PATIENCE, || daemon.stderr_so_far().contains("started"));
    let key = rancher.create_key(&scene.ann, &ApiKey { ttl: Some(KEY_LIFE), ..ApiKey::default() });
    person.write("api-key.txt", &key.bearer);
    person.run("sh", &["-ec", &shell_example(CI_PAGE, "--rotate", rancher)]).success();

    rancher.clear_requests();
    rancher.inject(Fault::Delay(LATENCY));
    while !rancher.requests().iter().any(|it| it.method == request) {
        assert!(rancher.token(&key.name).is_none_or(|key| key.live), "the key was not rotated");
        thread::sleep(Duration::from_millis(10));
    }
    thread::sleep(pause);
    daemon.signal(Signal::KILL);
    daemon.wait();
    rancher.clear_faults();

    person.kubecred(&["daemon", "start"]).success();
    wait_until("the first key to be deleted", PATIENCE, || rancher.token(&key.name).is_none());
    assert_eq!(owner(&scene, &scene.token(&[])), scene.ann.name, "{pause:?} after {request}");
    let login = scene.status()["logins"][0].clone();
    assert_eq!(rancher.token(login["id"].as_str().unwrap()).unwrap().ttl, Some(KEY_LIFE));
}

#[test]
fn a_key_that_could_not_be_written_back_is_not_rotated() {
    let (scene, key) = key_job();
    let host = scene.rancher.host();
    let refused = scene.person.kubecred(&["login", &host, "--rotate"]).failure();
    assert_has(&refused.stderr, "cannot take a key from a variable");
    let in_job = ["run", "--", "kubecred", "login", &host, "--rotate", "--token-stdin"];
    let refused = scene.person.kubecred_with_stdin(&in_job, &key.bearer).failure();
    assert_has(&refused.stderr, "log in outside `kubecred run`");
    assert_eq!(scene.rancher.tokens_created(), 1);
}
