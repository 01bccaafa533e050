//! `doctor` with each step broken on purpose, and `whoami`.

mod all;
mod cluster;
mod entry;
mod machine;

use kubecred_testbed::Person;
use serde_json::Value;

use crate::support::{Scene, assert_has};

fn synced() -> Scene {
    let scene = Scene::new().logged_in();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    scene
}

fn kubeconfig(person: &Person) -> String {
    std::fs::read_to_string(person.kubeconfig()).unwrap()
}

/// Asserts which step is the first broken one, and words of its cause and of its fix.
#[track_caller]
fn assert_broken(person: &Person, step: &str, cause: &str, fix: &str) {
    let outcome = person.kubecred(&["doctor", "-o", "json"]);
    let report = outcome.json();
    assert_eq!((outcome.code, &report["first_broken"]), (1, &step.into()), "{report:#}");
    let found = report["steps"].as_array().unwrap().iter().find(|it| it["result"] == "broken");
    assert_has(found.unwrap()["detail"].as_str().unwrap(), cause);
    assert_has(found.unwrap()["fix"].as_str().unwrap(), fix);
}

#[track_caller]
fn assert_works(person: &Person) -> Value {
    person.kubecred(&["doctor", "-o", "json"]).success().json()
}
