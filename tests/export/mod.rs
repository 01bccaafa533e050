//! `export` and `ssh`.

mod endings;
mod folder;
mod identity;
mod many_contexts;
mod other_sources;
mod rancher_tools;
mod refresh;
mod ssh;
mod wider_access;

use std::fs;
use std::path::{Path, PathBuf};

use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::settings;
use kubecred_testbed::{Outcome, PATIENCE, Person, Running, wait_until};
use serde_json::{Value, json};

use crate::support::{CLUSTER, Scene};

/// A token of this life is replaced about every 8 s, while it has over a minute left.
const SHORT: &str = "--ttl=75s";
const AWKWARD_NAMES: [&str; 5] =
    ["a b", r#"it's "x" \ $(touch owned)"#, "../../up/../x", "-dash", "生產: #[*]"];

/// A person who is logged in, with a downloaded kubeconfig, whose entry names no cluster.
fn scene() -> Scene {
    with_kubeconfig(Scene::new().logged_in())
}

/// It also makes scopes hold, so that an export asks no question.
fn with_kubeconfig(scene: Scene) -> Scene {
    scene.rancher.set_setting(settings::GENERATE_TOKEN, false);
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
    scene
}

/// Gives each name a context, with this cluster and user. The first is the current one.
fn write_contexts(person: &Person, names: &[&str], cluster: &Value, user: &Value) {
    let context =
        |name| json!({"name": name, "context": {"cluster": "c", "user": "u", "namespace": "web"}});
    let config = json!({
        "current-context": names[0],
        "contexts": names.iter().map(context).collect::<Vec<_>>(),
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    person.write_kubeconfig(&config.to_string());
}

fn rancher_cluster(scene: &Scene) -> Value {
    let server = format!("{}/k8s/clusters/{CLUSTER}", scene.rancher.url());
    json!({"server": server, "certificate-authority": scene.rancher.ca_file()})
}

fn write_rancher_contexts(scene: &Scene, names: &[&str]) {
    let user = exec_user("kubecred-exec", &scene.arguments(&[]));
    write_contexts(&scene.person, names, &rancher_cluster(scene), &user);
}

fn exec_user(command: &str, arguments: &[impl serde::Serialize]) -> Value {
    let version = "client.authentication.k8s.io/v1";
    json!({"exec": {"apiVersion": version, "command": command, "args": arguments, "interactiveMode": "Never"}})
}

/// A running `kubecred export --dir=out`. End it with [`Self::interrupt`]: dropping it kills the
/// export, whose clean-up may then start a daemon that outlives the test.
struct Export {
    process: Running,
    folder: PathBuf,
}

impl Export {
    /// Returns once the files are written.
    #[track_caller]
    fn start(person: &Person, more: &[&str]) -> Self {
        let mut process = person.spawn("kubecred", &[&["export", "--dir=out"], more].concat());
        wait_until("the export to start", PATIENCE, || {
            assert!(process.is_running(), "{}", process.stderr_so_far());
            process.stderr_so_far().contains("Exported")
        });
        Self { process, folder: person.home().join("out") }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    fn token(&self) -> String {
        self.read("token")
    }

    /// Waits until the file holds another token than `old`.
    #[track_caller]
    fn token_after(&self, old: &str) -> String {
        wait_until("a new token", PATIENCE, || self.token() != old);
        self.token()
    }

    #[track_caller]
    fn wait_for_message(&self, text: &str) {
        wait_until(text, PATIENCE, || self.process.stderr_so_far().contains(text));
    }

    #[track_caller]
    fn interrupt(mut self) -> Outcome {
        self.process.signal(Signal::TERM);
        self.process.wait().success()
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// How many tokens of any export the server holds.
fn exported_tokens(scene: &Scene) -> usize {
    scene.rancher.tokens().iter().filter(|token| token.description.contains(", export ")).count()
}
