//! The commands that messages print work when they are pasted.

use std::fs;
use std::path::Path;

use kubecred_testbed::{Generation, Outcome, Person, Rancher};

use crate::support::{Scene, files_under};

/// The kubecred command lines between backquotes.
fn commands(text: &str) -> impl Iterator<Item = String> {
    let starts = text.split("`kubecred ").skip(1);
    starts.filter_map(|rest| Some(format!("kubecred {}", rest.split_once('`')?.0)))
}

/// Has a shell run the command in `text` that starts with `kubecred START`.
#[track_caller]
pub fn paste(person: &Person, text: &str, start: &str) -> Outcome {
    let command = commands(text).find(|it| it.starts_with(&format!("kubecred {start}")));
    person.run("sh", &["-c", &command.unwrap_or_else(|| panic!("no `{start}` in:\n{text}"))])
}

#[test]
fn every_fixed_command_in_a_message_is_valid() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = ["api", "daemon", "kubeconfig", "kubecred", "lifecycle", "plugin", "sources"];
    let mut found = std::collections::BTreeSet::new();
    for file in folders.iter().flat_map(|name| files_under(&crates.join(name).join("src"))) {
        let text = fs::read_to_string(file).unwrap_or_default();
        let code = text.lines().map(str::trim_start).filter(|line| !line.starts_with("//"));
        found.extend(commands(&code.collect::<Vec<_>>().join("\n").replace("\\\n", "")));
    }
    // Messages use these as names or prefixes, except `daemon run`, which would not return.
    let not_to_run = ["run", "run --", "export", "export --rancher", "ssh", "daemon run"];
    found.retain(|it| !it.contains('{') && !not_to_run.contains(&&it["kubecred ".len()..]));
    assert!(found.len() > 10, "{found:?}");
    let scene = Scene::new();
    found.retain(|command| {
        let command = command.replace("HOST", &scene.rancher.host());
        let command = command.replace("NAMESPACE/NAME", "ci/deployer");
        scene.person.run("sh", &["-c", &command]).code == 2
    });
    assert!(found.is_empty(), "usage errors: {found:?}");
}

/// With two servers and no default account, a command that names neither fails.
fn two_servers() -> (Scene, Rancher) {
    let (scene, other) = (Scene::new(), Rancher::start(Generation::V2_12));
    scene.person.login(&other, &other.add_user("bob"));
    scene.person.try_login(&scene.rancher, &scene.ann, &["--account", "ops"]).success();
    (scene, other)
}

#[test]
fn a_hint_names_the_server_and_the_account() {
    let (scene, _other) = two_servers();
    let (person, host) = (&scene.person, scene.rancher.host());
    let run = |words: &[&str]| {
        person.kubecred(&[words, &["--server", &host, "--account", "ops"]].concat())
    };
    let missing = run(&["tokens", "delete", "token-none"]).failure().stderr;
    let list = paste(person, &missing, "tokens list").success().stdout;
    let login = list.lines().find(|line| line.contains("this login")).unwrap();
    paste(person, &run(&["clusters"]).success().stderr, "kubeconfig sync").success();
    let in_use = run(&["tokens", "delete", login.split(' ').next().unwrap()]).failure().stderr;
    paste(person, &in_use, "logout").success();
    assert!(scene.rancher.live_tokens().is_empty());
}

#[test]
fn the_login_in_a_hint_makes_the_call_work() {
    let mut scene = Scene::new();
    let ca = scene.person.write("my ca's.pem", fs::read(scene.rancher.ca_file()).unwrap());
    let flags = ["--account=ops", "--cacerts", ca.to_str().unwrap()];
    let error = scene.call(&flags).failure().stderr;
    scene.person.set_env("PASSWORD", &scene.ann.password);
    let login = commands(&error).next().unwrap();
    let script = format!("echo \"$PASSWORD\" | {login} -u ann --password-stdin");
    scene.person.run("sh", &["-c", &script]).success();
    scene.token(&flags);
}
