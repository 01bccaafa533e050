//! A real rotation of the signing key: [1], staged, [1,2], [2].

use std::time::{Duration, Instant};

use kubecred_testbed::lab::Phase;
use kubecred_testbed::{PATIENCE, Person, Running, Terminal, wait_until};
use serde_json::{Value, json};

use super::world::{A_MINUTE, World, claims, exec, key_of, now, words};
use crate::support::{assert_has, person};

const VIA_ADMIN: &str = "default/app --context admin";
const RENEWING: &str = "default/robot --context start";
/// Runs kubectl as each context in turn, until the file `stop` exists.
const LOOP: &str = "while [ -d .kube ] && [ ! -e stop ]; do for context in via-admin renewing; do
    kubectl --context $context get --raw /api >/dev/null && echo $context; done; sleep 1; done";

/// The exit status, phase and whole report of `keys status`.
#[track_caller]
fn keys(person: &Person, flags: &str) -> (i32, String, Value) {
    let outcome = person.kubecred(&words(&format!("keys status -o json {flags}")));
    let report = outcome.json();
    (outcome.code, report["phase"].as_str().unwrap().to_owned(), report)
}

#[track_caller]
fn assert_phase(person: &Person, flags: &str, code: i32, phase: &str) -> Value {
    let found = keys(person, flags);
    assert_eq!((found.0, found.1.as_str()), (code, phase), "{:#}", found.2);
    found.2
}

/// Waits until the loop has succeeded as both contexts in the current phase.
fn await_success(kubectl: &Running) {
    let before = kubectl.stdout_so_far().len();
    wait_until("kubectl to succeed", PATIENCE, || {
        let since = kubectl.stdout_so_far().split_off(before);
        since.contains("via-admin") && since.contains("renewing")
    });
}

#[test]
fn kubectl_has_no_401_through_a_rotation() {
    let Some(mut world) = World::start(&[]) else { return };
    world.add_account("app");
    let start = world.add_self_renewing("robot");
    world.add_context("start", json!({"token": start}));
    world.add_context("via-admin", exec(&format!("kubecred-exec service-account {VIA_ADMIN}")));
    world.add_context("renewing", exec(&format!("kubecred-exec service-account {RENEWING}")));
    let kubectl = world.person.spawn("sh", &["-c", LOOP]);
    await_success(&kubectl);
    let old = key_of(&start);
    let named = format!("--old-key={}", old.as_str().unwrap());
    assert_eq!(assert_phase(&world.person, "", 0, "steady")["signer"], old);
    assert_phase(&world.person, &named, 3, "steady");
    let mut watch = world.person.spawn("kubecred", &["keys", "status", "--watch"]);
    wait_until("the watch to begin", PATIENCE, || watch.stdout_so_far().contains("steady"));

    world.lab.rotate(Phase::Staged);
    await_success(&kubectl);
    assert_eq!(assert_phase(&world.person, "", 3, "staged")["signer"], old);
    let mut newcomer = person();
    newcomer.set_env("KUBECONFIG", world.lab.admin_kubeconfig());
    assert_phase(&newcomer, "", 3, "undetermined");
    assert_phase(&newcomer, &named, 3, "staged");
    wait_until("the watch to see it", PATIENCE, || watch.stdout_so_far().contains("staged"));

    world.lab.rotate(Phase::Two);
    wait_until("leases and login to move", A_MINUTE, || {
        let report = keys(&world.person, "").2;
        let is_current = |it: &Value| it["state"] == "current" && it["key"] != old;
        [&report["leases"][0], &report["leases"][1], &report["logins"][0]]
            .into_iter()
            .all(is_current)
    });
    await_success(&kubectl);
    let report = assert_phase(&world.person, "", 3, "overlap");
    assert_eq!(report["secrets"], json!([{"name": "default/robot", "key": old, "state": "old"}]));
    assert_phase(&world.person, "--context renewing", 3, "overlap");
    assert_phase(&world.person, "--context renewing --no-secrets", 0, "overlap");
    assert!(watch.is_running());
    refresh_legacy(&world, &start);
    assert_has(&watch.wait().success().stdout, "may hold a token for 10 minutes");

    world.lab.rotate(Phase::Three);
    await_success(&kubectl);
    assert_phase(&world.person, "", 0, "complete");
    assert!(!world.accepts(&start) && world.accepts(&world.secret_token("robot")));
    for arguments in [VIA_ADMIN, RENEWING] {
        assert!(claims(&world.token(arguments))["exp"].as_i64().unwrap() > now() + 900);
    }
    world.person.write("stop", "");
    let errors = kubectl.wait().stderr;
    for sign in ["Unauthorized", "logged in", "provide credentials", "getting credentials"] {
        assert!(!errors.contains(sign), "{errors}");
    }
}

fn refresh_legacy(world: &World, start: &str) {
    let person = &world.person;
    assert_eq!(world.token("--secret default/robot"), start);
    let plan = person.kubecred(&["keys", "refresh-legacy", "--dry-run"]).success().stdout;
    assert_has(&plan, "default/robot");
    assert_has(&plan, "stop working");
    assert_has(&person.kubecred(&["keys", "refresh-legacy"]).failure().stderr, "add --yes");
    for answer in ["n", "y"] {
        assert_eq!(world.secret_token("robot"), start);
        let mut terminal =
            Terminal::start(person.on_terminal("kubecred", &["keys", "refresh-legacy"]));
        terminal.expect("Replace these tokens?");
        terminal.send_line(answer);
        terminal.wait_success();
    }
    assert_ne!(key_of(&world.secret_token("robot")), key_of(start));
    assert_eq!(world.token("--secret default/robot"), world.secret_token("robot"));
    assert_has(&person.kubecred(&["keys", "refresh-legacy"]).success().stdout, "No legacy Secret");
}

/// Takes four minutes, nearly all of them asleep.
#[test]
fn an_idle_account_follows_the_signer_within_five_minutes() {
    let Some(mut world) = World::start(&[]) else { return };
    let start = world.add_self_renewing("robot");
    world.add_context("start", json!({"token": start}));
    world.token(RENEWING);
    // A restarted daemon has no credential request, so it checks no lease.
    world.person.kubecred(&["daemon", "stop"]).success();
    world.person.kubecred(&["daemon", "start"]).success();
    world.lab.rotate(Phase::Two);
    let rotated = Instant::now();

    world.lab.stop_controllers();
    let stderr = world.person.kubecred(&["keys", "refresh-legacy", "--yes"]).failure().stderr;
    assert_has(&stderr, "its old one was put back");
    assert_eq!(world.secret_token("robot"), start);

    while keys(&world.person, "").2["logins"][0]["state"] != "current" {
        assert!(rotated.elapsed() < Duration::from_mins(5), "the login did not move");
        std::thread::sleep(Duration::from_secs(3));
    }
    world.lab.rotate(Phase::Three);
    assert!(!world.accepts(&start));
    assert!(world.accepts(&world.token(RENEWING)));

    assert_eq!(assert_phase(&world.person, "", 3, "complete")["secrets"][0]["state"], "dead");
    assert_has(&world.call("--secret default/robot").failure().stderr, "keys refresh-legacy");
    world.person.kubecred(&["keys", "refresh-legacy", "--yes"]).success();
    assert!(world.accepts(&world.token("--secret default/robot")));
}
