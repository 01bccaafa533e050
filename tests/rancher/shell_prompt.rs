//! `status --short`, as a shell prompt runs it.

use std::fs;
use std::time::Duration;

use super::standing::{log_in_for, synced};
use crate::support::{Scene, person};

fn short(scene: &Scene) -> String {
    let outcome = scene.person.kubecred(&["status", "--short"]).success();
    assert_eq!(outcome.stderr, "");
    outcome.stdout
}

#[test]
fn it_follows_the_current_contexts_login() {
    let scene = synced();
    assert_eq!(short(&scene), "29d\n");
    log_in_for(&scene, 7 * 60 + 30);
    assert_eq!(short(&scene), "7h\n");
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(short(&scene), "login needed\n");
}

#[test]
fn another_accounts_login_does_not_count() {
    let scene = synced();
    scene.person.kubecred(&["logout"]).success();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--account", "other"]).success();
    assert_eq!(short(&scene), "login needed\n");
}

#[test]
fn it_needs_and_starts_no_daemon() {
    let mut scene = synced();
    scene.stop_daemon();
    assert_eq!(short(&scene), "29d\n");
    assert_eq!(scene.person.daemon_pid(), None);

    // The next process that opens the store writes the file again.
    fs::remove_file(scene.person.kubecred_home().join("store/login-ends.json")).unwrap();
    assert_eq!(short(&scene), "");
    scene.person.set_env("KUBECRED_DAEMON", "off");
    scene.status();
    assert_eq!(short(&scene), "29d\n");
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(short(&scene), "login needed\n");
}

#[test]
fn with_no_daemon_a_rolling_login_ends_with_its_token() {
    let scene = Scene::new();
    scene.rancher.set_setting("kubeconfig-default-token-ttl-minutes", "60");
    let scene = scene.logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    assert_eq!(short(&scene), "15h\n");
    scene.stop_daemon();
    let left = short(&scene);
    assert!(left.ends_with("m\n"), "{left}");

    let file = scene.person.kubecred_home().join("store/login-ends.json");
    let mut ends: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    ends[0]["token_expires_at"] = 1.into();
    fs::write(file, ends.to_string()).unwrap();
    assert_eq!(short(&scene), "login needed\n");
}

#[test]
fn it_sees_a_login_that_is_only_in_memory() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_STORE", "memory");
    let scene = scene.logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    assert_eq!(short(&scene), "29d\n");
    scene.stop_daemon();
    assert_eq!(short(&scene), "login needed\n");
}

#[test]
fn it_makes_no_request_and_does_not_put_off_the_idle_limit() {
    let scene = Scene::new();
    scene.rancher.set_setting("kubeconfig-default-token-ttl-minutes", "60");
    scene.rancher.set_setting("auth-user-session-idle-ttl-minutes", "150");
    let scene = scene.logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let end = || scene.status()["logins"][0]["ends_at"].clone();
    let (end_before, requests_before) = (end(), scene.rancher.requests().len());
    // `ends_at` is in whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    assert_eq!(short(&scene), "2h\n");
    assert_eq!((end(), scene.rancher.requests().len()), (end_before, requests_before));
}

#[test]
fn it_prints_nothing_for_a_context_without_a_kubecred_login() {
    let kubeconfig = |user: &str| {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1'}}}}]\n\
             users: [{{name: u, user: {user}}}]\n"
        )
    };
    let person = person();
    for text in [
        String::new(),
        "{ not YAML".into(),
        kubeconfig("{token: abc}"),
        kubeconfig("{exec: {command: aws, args: [token, --server=127.0.0.1:1]}}"),
        kubeconfig("{exec: {command: kubecred-exec, args: [wrap, --, aws]}}"),
    ] {
        person.write_kubeconfig(&text);
        let outcome = person.kubecred(&["status", "--short"]).success();
        assert_eq!([outcome.stdout, outcome.stderr], ["", ""], "{text}");
    }
    let entry = "{exec: {command: kubecred-exec, args: [token, --server=127.0.0.1:1]}}";
    person.write_kubeconfig(&kubeconfig(entry));
    assert_eq!(person.kubecred(&["status", "--short"]).success().stdout, "login needed\n");
    assert_eq!(person.daemon_pid(), None);
}
