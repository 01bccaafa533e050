//! What a person on a terminal is told while a call waits, and when it fails.

use std::time::Duration;

use kubecred_testbed::rancher::Fault;
use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{Terminal, Tool, tools};

use super::caller_files::hang;
use crate::support::{CLUSTER, Scene, borrowed};

const EXEC_INFO: &str = r#"{"apiVersion":"client.authentication.k8s.io/v1"}"#;

/// Returns what the terminal showed.
fn run_on_terminal(scene: &Scene, script: &str) -> String {
    let mut terminal = Terminal::start(scene.person.on_terminal("bash", &["-c", script]));
    terminal.wait();
    terminal.transcript()
}

#[test]
fn each_kubectl_shows_an_error_once_and_captured_stderr_has_them_all() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_PROMPT", "off");
    let downloaded = scene.rancher.exec_kubeconfig(CLUSTER);
    let config = downloaded.replace("command: rancher", "command: kubecred-exec");
    scene.person.write_kubeconfig(&config);
    let shown = run_on_terminal(&scene, "kubectl get pods; kubectl get pods");
    assert_eq!(shown.matches("kubecred: not logged in").count(), 2, "{shown}");
    let captured = scene.person.kubectl(&["get", "pods"]).failure().stderr;
    assert!(captured.matches("kubecred: not logged in").count() > 1, "{captured}");
}

#[test]
fn a_repeated_error_still_fails_and_another_still_shows() {
    for daemon in ["on", "off"] {
        let mut scene = Scene::new();
        scene.person.set_env("KUBECRED_PROMPT", "off");
        scene.person.set_env("KUBECRED_DAEMON", daemon);
        scene.person.set_env("KUBERNETES_EXEC_INFO", EXEC_INFO);
        let call = format!("kubecred-exec {}", scene.arguments(&[]).join(" "));
        let calls = format!("{call} || echo failed; {call} --ttl=1s; {call} --nonsense");
        let shown = run_on_terminal(&scene, &format!("for _ in 1 2 3; do {calls}; done"));
        let counts = ["failed", "not logged in", "--ttl is too short", "unexpected argument"];
        assert_eq!(counts.map(|text| shown.matches(text).count()), [3, 1, 1, 1], "{shown}");
    }
}

#[test]
fn a_command_that_a_person_repeats_shows_its_error_again() {
    let scene = Scene::new();
    let call = "kubecred token --server=example.test --ttl=1s";
    let typed = format!("KUBERNETES_EXEC_INFO='{EXEC_INFO}' {call}");
    let shown = run_on_terminal(&scene, &format!("{call}; {call}; set -m; {typed}; {typed}; :"));
    assert_eq!(shown.matches("--ttl is too short").count(), 4, "{shown}");
}

#[test]
fn a_slow_server_is_named_once_but_not_over_a_full_screen_or_into_a_pipe() {
    let scene = Scene::new().logged_in();
    scene.rancher.inject(Fault::Delay(Duration::from_secs(12)).on("POST"));
    let arguments = scene.arguments(&[]);
    let start = |program, wiring| {
        Terminal::start_with(scene.person.on_terminal(program, &borrowed(&arguments)), wiring)
    };
    let terminals = [
        start("kubecred-exec", Wiring::default()),
        start("kubecred", Wiring::default()),
        start("kubecred-exec", Wiring { raw: true, ..Wiring::default() }),
        start("kubecred", Wiring { pipe_stderr: true, ..Wiring::default() }),
    ];
    let notice = format!("kubecred: waiting for {} to answer", scene.rancher.host());
    let counts = terminals.map(|mut terminal| {
        let piped = terminal.wait_success().stderr;
        (terminal.transcript() + &piped).matches(&notice).count()
    });
    assert_eq!(counts, [1, 1, 0, 0]);
}

#[test]
fn a_slow_server_is_named_without_a_daemon_too() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_DAEMON", "off");
    let scene = scene.logged_in();
    scene.rancher.inject(Fault::Hang.on("POST"));
    let call = scene.person.on_terminal("kubecred-exec", &borrowed(&scene.arguments(&[])));
    Terminal::start(call).expect(&format!("waiting for {} to answer", scene.rancher.host()));
}

#[test]
fn a_login_in_another_terminal_is_named() {
    let scene = Scene::new();
    let arguments = scene.arguments(&["--cacerts", &scene.rancher.ca_file()]);
    let start =
        || Terminal::start(scene.person.on_terminal("kubecred-exec", &borrowed(&arguments)));
    let mut first = start();
    first.expect("Username: ");
    start().expect(&format!("waiting for the login to {} in another", scene.rancher.host()));
    assert!(!first.transcript().contains("waiting"));
}

#[test]
fn a_daemon_that_is_slow_to_start_is_named_with_its_cause() {
    let scene = Scene::new().logged_in();
    scene.stop_daemon();
    let store = scene.person.kubecred_home().join("store/store.json");
    let Some(hung) = hang(&scene.person, store.to_str().unwrap()) else { return };
    let start = || {
        let mut call = scene.person.on_terminal("kubecred-exec", &borrowed(&scene.arguments(&[])));
        call.env_remove("KUBECRED_STORE");
        Terminal::start(call)
    };
    let mut first = start();
    first.expect("waiting for the keyring");
    let mut second = start();
    second.expect("waiting for the daemon to start");
    drop(hung);
    first.wait_success();
    second.wait_success();
}
