//! What people try out of habit: `version`, `token --context`, `daemon restart`, `daemon logs -f`,
//! `shim status` and the Tab key.

use std::fs;

use kubecred_testbed::{PATIENCE, Person, Terminal, tools, wait_until};

use super::standing::synced;
use crate::support::{CLUSTER, Scene, assert_has, person};

#[test]
fn version_prints_what_the_flag_does() {
    let person = person();
    assert_eq!(person.kubecred(&["version"]).success().stdout, person.kubecred(&["-V"]).stdout);
}

#[test]
fn token_takes_a_context() {
    let scene = synced();
    let token = |more: &[&str]| scene.person.kubecred(&[&["token", "--context"], more].concat());
    let expected = scene.token(&["--cluster", CLUSTER]);
    assert_eq!(token(&["prod"]).success().token(), expected);
    assert_eq!(token(&["prod", "-o", "token"]).success().stdout.trim(), expected);
    assert_has(&token(&["prd"]).failure().stderr, "prd");
    assert_eq!([token(&[""]).code, token(&["prod", "--account=admin"]).code], [1, 2]);
}

#[test]
fn restart_keeps_the_login_and_the_log_is_followed_into_a_new_file() {
    let scene = Scene::new().logged_in();
    let follower = scene.person.spawn("kubecred", &["daemon", "logs", "-f"]);
    let shows = |text| wait_until(text, PATIENCE, || follower.stdout_so_far().contains(text));
    shows("logged in");
    let (before, logs) = (scene.person.daemon_pid(), scene.person.kubecred_home().join("logs"));
    scene.person.kubecred(&["daemon", "restart"]).success();
    assert!(scene.person.daemon_pid().is_some_and(|pid| Some(pid) != before));
    scene.token(&[]);
    shows("new token");
    scene.stop_daemon();
    fs::rename(logs.join("daemon.log"), logs.join("daemon.log.1")).unwrap();
    fs::write(logs.join("daemon.log"), "rotated\n").unwrap();
    shows("rotated");
    assert_eq!(follower.stdout_so_far().matches("new token").count(), 1);
}

#[test]
fn shim_status_says_whether_the_shim_is_used() {
    let person = person();
    assert_has(&person.kubecred(&["shim", "status"]).failure().stderr, "kubecred shim install");
    person.kubecred(&["shim", "install", "--dir", person.bin().to_str().unwrap()]).success();
    assert_has(&person.kubecred(&["shim", "status"]).success().stdout, "runs kubecred");
}

const AWKWARD_NAME: &str = "it's $(echo run): here";

/// Writes a kubeconfig named `odd`.
fn write_awkward_context(person: &Person) {
    let context = serde_json::json!({"name": AWKWARD_NAME, "context": {}});
    person.write("odd", serde_json::json!({"contexts": [context]}).to_string());
}

#[test]
fn zsh_completes_from_an_installed_script_at_the_first_tab() {
    let scene = synced();
    let person = &scene.person;
    if person.run("sh", &["-c", "command -v zsh"]).code != 0 {
        return tools::skip("zsh");
    }
    write_awkward_context(person);
    person.write("functions/_kubecred", person.kubecred(&["completions", "zsh"]).success().stdout);
    let mut zsh = Terminal::start(person.on_terminal("zsh", &["-f", "-i"]));
    zsh.send_line("bindkey -e; fpath+=~/functions; autoload compinit; compinit -u; echo loaded-$?");
    zsh.expect("loaded-0");
    for (typed, completed) in [
        ("doctor --context p", "prod"),
        ("daemon res", "restart"),
        ("doctor --kubeconfig odd --context it", AWKWARD_NAME),
    ] {
        zsh.send(&format!("kubecred {typed}\t\x01printf '[%s]' \n"));
        zsh.expect(&format!("[{completed}]"));
    }
}

#[test]
fn fish_completes_names_and_describes_commands() {
    let scene = synced();
    if scene.person.run("sh", &["-c", "command -v fish"]).code != 0 {
        return tools::skip("fish");
    }
    let candidates = |typed: &str| {
        let script = format!("kubecred completions fish | source; complete -C 'kubecred {typed}'");
        scene.person.run("fish", &["--no-config", "-c", &script]).success().stdout
    };
    assert_eq!(candidates("doctor --context p"), "prod\n");
    assert_eq!(candidates("whoami --context=p"), "--context=prod\n");
    assert_eq!(candidates("vers"), "version\tPrint the version\n");
}

#[test]
fn bash_completes_names_and_starts_no_daemon() {
    let scene = synced();
    let (person, host) = (&scene.person, scene.rancher.host());
    scene.stop_daemon();
    let config = person.kubecred_home().join("config");
    fs::create_dir_all(&config).unwrap();
    fs::write(config.join("config.toml"), format!("[servers.'{host}']\nalias = 'work'\n")).unwrap();
    write_awkward_context(person);
    let mut bash = Terminal::start(person.on_terminal("bash", &["--norc", "-i"]));
    bash.send_line("eval \"$(kubecred completions bash)\"; echo loaded-$?");
    bash.expect("loaded-0");
    for (typed, completed) in [
        ("doctor --context p", "prod"),
        ("whoami --context=p", "prod"),
        ("logout --account d", "default"),
        ("kubeconfig sync w", "work"),
        (&format!("login {}", &host[..host.len() - 2]), &host),
        ("daemon res", "restart"),
        ("login --password-s", "--password-stdin"),
        ("status --output=j", "--output=json"),
        ("doctor --kubeconfig .kube/c", ".kube/config"),
        ("doctor --kubeconfig odd --context it", AWKWARD_NAME),
    ] {
        // Ctrl-A goes to the line's start, so that the line is printed instead of run.
        bash.send(&format!("kubecred {typed}\t\x01printf '[%s]' \n"));
        bash.expect(&format!("{completed}]"));
    }
    assert_eq!(person.daemon_pid(), None);
}
