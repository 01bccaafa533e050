//! `history`: which program got which token.

mod faults;
mod filters;
#[cfg(target_os = "linux")]
mod syslog;
mod ways;

use std::fs;
use std::path::PathBuf;

use kubecred_testbed::Person;
use serde_json::{Value, json};

use crate::support::{CLUSTER, Scene, assert_has};

/// A person who is logged in, and has a script `client` that prints a bare token.
fn scene() -> Scene {
    let scene = Scene::new().logged_in();
    add_client(&scene, "client");
    scene
}

fn add_client(scene: &Scene, name: &str) {
    let call = format!("kubecred-exec {} -o token \"$@\"", scene.arguments(&[]).join(" "));
    // With a last command, the shell does not replace itself with the plugin.
    scene.person.add_script(name, &format!("{call}\nexit $?"));
}

/// Runs a script, and returns what it prints.
fn shell(scene: &Scene, script: &str) -> String {
    scene.person.run("sh", &["-ec", script]).success().stdout.trim().to_owned()
}

fn entries(person: &Person, filters: &[&str]) -> Vec<Value> {
    let listed = person.kubecred(&[&["history", "-o", "json"], filters].concat()).success().json();
    listed.as_array().unwrap().clone()
}

/// One field of every entry.
fn column(person: &Person, filters: &[&str], field: &str) -> Vec<Value> {
    entries(person, filters).iter().map(|entry| entry[field].clone()).collect()
}

fn name_of(scene: &Scene, token: &str) -> String {
    scene.rancher.token(token).unwrap().name
}

fn record_file(person: &Person) -> PathBuf {
    person.kubecred_home().join("logs/history.jsonl")
}

#[test]
fn an_entry_names_the_token_and_the_program_and_holds_no_secret_or_argument() {
    let scene = scene();
    let deploy = format!("client --cluster={CLUSTER} --ttl=47m13s\necho $$");
    scene.person.add_script("deploy", &deploy);
    let printed = shell(&scene, "mkdir work; cd work; deploy --password=hunter2");
    let (token, deploy_pid) = printed.split_once('\n').unwrap();

    let [entry] = &entries(&scene.person, &[])[..] else { panic!("not one entry") };
    let folder = scene.person.home().canonicalize().unwrap().join("work");
    let expected = json!({
        "result": "allowed", "source": "rancher", "server": scene.rancher.host(),
        "account": "default", "cluster": CLUSTER, "token": name_of(&scene, token),
        "program": "client", "folder": folder, "exported": false,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&entry[field], value, "{field}");
    }
    let deploy_pid: u32 = deploy_pid.parse().unwrap();
    assert_eq!(entry["parents"][0], json!({"name": "deploy", "pid": deploy_pid}));
    entry["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    scene.stop_daemon();
    let table = scene.person.kubecred(&["history"]).success().stdout;
    for cell in ["allowed", CLUSTER, &name_of(&scene, token), "client ← deploy ← ", "/work"] {
        assert_has(&table, cell);
    }
    assert_eq!(scene.person.daemon_pid(), None);
    let stored = fs::read_to_string(record_file(&scene.person)).unwrap();
    assert!(scene.rancher.secrets().iter().all(|secret| !stored.contains(secret)));
    assert!(!stored.contains("hunter2") && !stored.contains("47m13s"), "{stored}");
}

#[test]
fn a_client_that_keeps_calling_makes_one_entry_for_each_token() {
    for daemon in ["", "kubecred daemon stop; export KUBECRED_DAEMON=off"] {
        let scene = scene();
        add_client(&scene, "other");
        let script = format!(
            "{daemon}
            for round in 1 2 3 4 5; do
                client; token=$(client | cat); (client; :); setsid -w client
                client --cluster={CLUSTER}; other
            done"
        );
        shell(&scene, &script);
        assert_eq!(column(&scene.person, &[], "program"), ["client", "client", "other"]);
        let tokens = column(&scene.person, &[], "token");
        assert!(tokens[0] != tokens[1] && tokens[0] == tokens[2], "{tokens:?}");
    }
}

#[test]
fn another_parent_folder_or_terminal_makes_another_entry() {
    let scene = scene();
    scene.person.add_script("agent", "client\nexit");
    shell(&scene, "client; agent; cd /; client; exit");
    assert_eq!(entries(&scene.person, &[]).len(), 3);
    for _ in 0..2 {
        let command = scene.person.on_terminal("sh", &["-c", "client; client; exit"]);
        kubecred_testbed::Terminal::start(command).wait().success();
    }
    assert_eq!(entries(&scene.person, &[]).len(), 5);
}

#[test]
fn a_callers_text_stays_text() {
    let scene = scene();
    let (name, folder) = ("a\u{1b}[2J\nb) 1", "x\u{9b}2J\u{202e}\"\ny");
    add_client(&scene, name);
    scene.person.run("sh", &["-ec", "mkdir \"$1\"; cd \"$1\"; \"$0\"", name, folder]).success();
    let entry = &entries(&scene.person, &[])[0];
    assert_eq!(entry["program"], name);
    assert!(entry["folder"].as_str().unwrap().ends_with(folder));
    let [table, json] = [&["history"][..], &["history", "-o", "json"]]
        .map(|command| scene.person.kubecred(command).success().stdout);
    assert_eq!(table.lines().count(), 2);
    for text in [table, json, fs::read_to_string(record_file(&scene.person)).unwrap()] {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}
