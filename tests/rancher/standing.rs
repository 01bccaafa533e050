//! How a person sees their clusters and logins, and learns that a login is ending or missing.

use std::time::Duration;

use kubecred_testbed::Terminal;
use kubecred_testbed::rancher::{ApiKey, Cluster};
use kubecred_testbed::terminal::Wiring;
use serde_json::json;

use crate::support::{CLUSTER, Scene, assert_has, borrowed};

pub fn synced() -> Scene {
    let scene = Scene::new().logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    scene
}

pub fn log_in_for(scene: &Scene, minutes: u64) {
    let key = ApiKey { ttl: Some(Duration::from_mins(minutes)), ..ApiKey::default() };
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--token-stdin", "--cacerts", &ca];
    let key = scene.rancher.create_key(&scene.ann, &key);
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
}

#[test]
fn clusters_lists_name_id_state_and_context() {
    let scene = synced();
    scene.rancher.add_cluster(Cluster::new("c-m-new", "staging"));
    let table = scene.person.kubecred(&["clusters"]).success().stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "prod c-m-abc123 active prod (current) staging c-m-new active -");
    let list = scene.person.kubecred(&["clusters", &scene.rancher.host(), "-o", "json"]).json();
    assert_eq!((&list[0]["contexts"], &list[1]["contexts"]), (&json!(["prod"]), &json!([])));
}

#[test]
fn status_names_a_cluster_without_asking_rancher() {
    let scene = synced();
    scene.token(&["--cluster", CLUSTER]);
    scene.rancher.stop();
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "prod (c-m-abc123)");
    assert_eq!(scene.status()["leases"][0]["cluster_name"], "prod");
}

#[test]
fn tokens_list_names_a_cluster_that_has_no_context() {
    let scene = Scene::new().logged_in();
    scene.token(&["--cluster", CLUSTER]);
    assert_has(&scene.person.kubecred(&["tokens", "list"]).success().stdout, "prod (c-m-abc123)");
}

#[test]
fn check_fails_for_a_missing_short_or_revoked_login_but_not_in_an_outage() {
    let scene = Scene::new();
    let check = |more: &[&str]| scene.person.kubecred(&[&["status", "--check"], more].concat());
    assert_eq!(check(&[]).code, 1);
    log_in_for(&scene, 60);
    assert_eq!(check(&["--min-ttl", "30m"]).success().stdout, "");
    assert_has(&check(&["--min-ttl", "2h"]).failure().stderr, "sooner than --min-ttl");
    assert_eq!(check(&["--server", &scene.rancher.host(), "--account", "ops"]).code, 1);
    scene.rancher.stop();
    check(&[]).success();
    scene.rancher.resume();
    scene.rancher.delete_token(&scene.rancher.tokens()[0].name);
    assert_has(&check(&[]).failure().stderr, "has ended");
}

#[test]
fn a_mistyped_host_or_account_lists_the_logins() {
    let scene = Scene::new();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--account", "ops"]).success();
    let host = scene.rancher.host();
    let existing = format!("{host} (account ops)");
    assert_has(&scene.call(&["--account=opps"]).failure().stderr, &existing);
    assert_has(&scene.person.kubecred(&["settings", "typo.test"]).failure().stderr, &existing);
    assert_has(&scene.person.kubecred(&["logout", "typo.test"]).success().stderr, &existing);
    let logout = scene.person.kubecred(&["logout", &host, "--account", "opps"]);
    assert_has(&logout.success().stderr, &existing);
}

#[test]
fn a_password_prompt_says_why_it_has_come() {
    let scene = Scene::new().logged_in();
    scene.rancher.delete_token(&scene.rancher.tokens()[0].name);
    let call = scene.person.on_terminal("kubecred-exec", &borrowed(&scene.arguments(&[])));
    let mut terminal = Terminal::start(call);
    terminal.expect(&format!("Your login to {} has ended: ", scene.rancher.host()));
    terminal.expect("Password for ann");
}

#[test]
fn an_ending_login_is_announced_once_and_only_on_a_free_terminal() {
    let scene = Scene::new();
    let arguments = scene.arguments(&[]);
    let warnings = |program: &str, wiring: Wiring<'_>| {
        let call = scene.person.on_terminal(program, &borrowed(&arguments));
        let mut terminal = Terminal::start_with(call, wiring);
        let piped = terminal.wait_success().stderr;
        (terminal.transcript() + &piped).matches("kubecred: your login to").count()
    };
    log_in_for(&scene, 20);
    assert_eq!(warnings("kubecred-exec", Wiring::default()), 0);
    for (minutes, program) in [(14, "kubecred-exec"), (12, "kubecred")] {
        log_in_for(&scene, minutes);
        let (raw, piped) = (
            Wiring { raw: true, ..Wiring::default() },
            Wiring { pipe_stderr: true, ..Wiring::default() },
        );
        let wirings = [raw, piped, Wiring::default(), Wiring::default()];
        assert_eq!(wirings.map(|wiring| warnings(program, wiring)), [0, 0, 1, 0], "{program}");
    }
}
