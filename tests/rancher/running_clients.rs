//! Clients that keep running, and what their checks cost Rancher.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kubecred_testbed::rancher::{ApiKey, Fault, Switch};
use kubecred_testbed::{Generation, PATIENCE, Terminal, wait_until};

use crate::support::{CLUSTER, Scene, assert_has, borrowed};

fn seconds_printed(scene: &Scene, more: &[&str]) -> i64 {
    scene.call(more).success().expires_at().duration_since(Timestamp::now()).as_secs()
}

fn log_in_with_key(scene: &Scene, key: &ApiKey<'_>, more: &[&str]) -> String {
    let bearer = scene.rancher.create_key(&scene.ann, key).bearer;
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = [&["login", &host, "--token-stdin", "--cacerts", &ca], more].concat();
    scene.person.kubecred_with_stdin(&login, &bearer).success();
    bearer
}

/// Asks for four leases, which differ in their ttl. Fewer would be checked one by one.
fn four_tokens(scene: &Scene) -> [String; 4] {
    ["--ttl=20m", "--ttl=30m", "--ttl=40m", "--ttl=50m"].map(|ttl| scene.token(&[ttl]))
}

/// Deletes the last token of `before`, and polls until one batch has found that and kept the rest.
fn assert_batch_finds_deletion(scene: &Scene, before: &[String; 4]) {
    // A batch leaves out any lease that was made in the last second.
    sleep(Duration::from_secs(1));
    scene.rancher.delete_token(&before[3]);
    wait_until("a new token", PATIENCE, || four_tokens(scene)[3] != before[3]);
    assert_eq!(four_tokens(scene)[..3], before[..3]);
    assert_has(&scene.log(), "1 of 4 tokens were revoked");
}

#[test]
fn ext_leases_share_their_checks() {
    let scene = Scene::of(Generation::V2_14);
    log_in_with_key(&scene, &ApiKey { ext: true, ..ApiKey::default() }, &[]);
    let before = four_tokens(&scene);
    assert_batch_finds_deletion(&scene, &before);
    let kept = scene.rancher.token(&before[1]).unwrap().name;
    let kept = kept.trim_start_matches("ext/");
    let requests = scene.rancher.requests().into_iter();
    let reads = requests.filter(|it| it.method == "GET" && it.path.ends_with(kept));
    assert_eq!(reads.count(), 0, "the list covers it");
}

#[test]
fn a_lease_that_cannot_be_checked_hides_no_other_deletion() {
    let scene = Scene::of(Generation::V2_14);
    log_in_with_key(&scene, &ApiKey { ext: true, ..ApiKey::default() }, &[]);
    scene.token(&["--ttl=20m"]);
    sleep(Duration::from_secs(1));
    let scene = scene.logged_in();
    scene.rancher.switch_on(Switch::ExtUnavailable);
    let before = four_tokens(&scene);
    assert!(before[0].starts_with("ext/") && !before[3].starts_with("ext/"));
    assert_batch_finds_deletion(&scene, &before);
}

#[test]
fn a_list_that_fails_hides_no_deletion() {
    let not_a_list = Fault::LargeBody { status: 200, bytes: 8 << 20 };
    for fault in [Fault::BadGateway, Fault::HtmlPage, not_a_list] {
        let scene = Scene::new().logged_in();
        let before = four_tokens(&scene);
        // A fault applies to each path that starts as given, and the first rule that matches wins.
        scene.rancher.inject(Fault::Delay(Duration::ZERO).on("GET /v3/tokens/"));
        scene.rancher.inject(fault.on("GET /v3/tokens"));
        assert_batch_finds_deletion(&scene, &before);
    }
}

#[test]
fn the_leases_of_a_scoped_key_share_their_checks_and_end_with_it() {
    let scene = Scene::new();
    let scoped = ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() };
    let key = log_in_with_key(&scene, &scoped, &["--cluster", CLUSTER]);
    four_tokens(&scene);
    scene.rancher.clear_requests();
    let began = Instant::now();
    wait_until("two checks", PATIENCE, || {
        assert_eq!(four_tokens(&scene), [key.as_str(); 4]);
        scene.rancher.requests().len() >= 2
    });
    assert!(began.elapsed() >= Duration::from_secs(4), "each lease was checked alone");
    scene.rancher.delete_token(&key);
    wait_until("the login's end", PATIENCE, || scene.status()["logins"][0]["state"] == "ended");
    assert_has(&scene.call(&["--ttl=20m"]).failure().stderr, "has ended");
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
