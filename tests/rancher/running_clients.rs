//! Clients that keep running, and what their checks cost Rancher.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kubecred_testbed::rancher::Fault;
use kubecred_testbed::{PATIENCE, Terminal, wait_until};

use crate::support::{Scene, borrowed};

fn seconds_printed(scene: &Scene, more: &[&str]) -> i64 {
    scene.call(more).success().expires_at().duration_since(Timestamp::now()).as_secs()
}

#[test]
fn the_printed_expiry_is_short_only_while_a_daemon_runs() {
    let mut scene = Scene::new().logged_in();
    assert!(seconds_printed(&scene, &[]) <= 3);
    assert!((880..=902).contains(&seconds_printed(&scene, &["--min-ttl=15m"])));
    scene.stop_daemon();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    assert!((500..=600).contains(&seconds_printed(&scene, &[])));
}

#[test]
fn forty_polled_clusters_share_their_checks_and_a_deleted_token_is_replaced() {
    let scene = Scene::new().logged_in();
    let poll = || scene.crowd(40, |index| vec![format!("--cluster=c-{index}")]);
    let before = poll();
    scene.rancher.clear_requests();
    let began = Instant::now();
    scene.rancher.delete_token(&before[17]);
    wait_until("a new token", PATIENCE, || {
        sleep(Duration::from_secs(1));
        poll()[17] != before[17]
    });
    let kept = poll().into_iter().filter(|token| before.contains(token));
    assert_eq!(kept.count(), 39);
    let requests = scene.rancher.requests().into_iter();
    let checks = requests.filter(|it| it.method == "GET" && it.path.starts_with("/v3/tokens"));
    let (checks, time) = (checks.count() as u64, began.elapsed().as_secs());
    assert!(checks <= time / 4 + 3, "{checks} checks in {time} s");
}

#[test]
fn a_failure_leaves_the_status_when_its_login_next_works() {
    let scene = Scene::new().logged_in();
    scene.rancher.stop();
    scene.call(&["--cluster=a"]).failure();
    assert_eq!(scene.status()["failures"][0]["recovered"], false);
    scene.rancher.resume();
    scene.token(&["--cluster=b"]);
    assert_eq!(scene.status()["failures"], serde_json::json!([]));
}

#[test]
fn a_call_on_a_terminal_tries_during_a_retry_after() {
    let scene = Scene::new().logged_in();
    let fault = Fault::TooManyRequests(Duration::from_hours(1));
    scene.rancher.inject(fault.on("POST /v3/tokens").times(1));
    scene.call(&[]).failure();
    scene.call(&[]).failure();
    let arguments = scene.arguments(&[]);
    Terminal::start(scene.person.on_terminal("kubecred-exec", &borrowed(&arguments)))
        .wait_success();
    scene.token(&["--cluster=b"]);
}
