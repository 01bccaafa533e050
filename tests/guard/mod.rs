//! Guarded logins, with the question on a terminal: these people have no desktop.

mod commands;
mod logins;
mod questions;

use kubecred_testbed::rancher::{Cluster, settings};
use kubecred_testbed::{Outcome, Person, Terminal};
use serde_json::json;

use crate::support::{CLUSTER, Scene, assert_has};

const DEV: &str = "c-m-dev";
const QUESTION: &str = "[y/N]";
const UNANSWERABLE: &str = "a person must approve";

/// A login with these flags, on a server whose scopes hold, and the contexts `prod` and `dev`.
/// The context `robot` is a service account that is reached through `prod`.
fn scene(login_flags: &[&str]) -> Scene {
    let scene = Scene::new();
    scene.rancher.add_cluster(Cluster::new(DEV, "dev"));
    scene.rancher.set_setting(settings::GENERATE_TOKEN, false);
    log_in(&scene, login_flags);
    let account = ["service-account", "ci/robot", "--context=prod"].map(String::from).to_vec();
    let entries = [
        ("prod", CLUSTER, scene.arguments(&["--cluster", CLUSTER])),
        ("dev", DEV, scene.arguments(&["--cluster", DEV])),
        ("robot", CLUSTER, account),
    ];
    let contexts = entries
        .each_ref()
        .map(|(name, ..)| json!({"name": name, "context": {"cluster": name, "user": name}}));
    let clusters = entries.each_ref().map(|(name, id, _)| {
        let (url, ca) = (scene.rancher.url(), scene.rancher.ca_file());
        let server = format!("{url}/k8s/clusters/{id}");
        json!({"name": name, "cluster": {"server": server, "certificate-authority": ca}})
    });
    let users = entries.map(|(name, _, arguments)| {
        let version = "client.authentication.k8s.io/v1beta1";
        let exec = json!({"apiVersion": version, "command": "kubecred-exec", "args": arguments});
        json!({"name": name, "user": {"exec": exec}})
    });
    let config = json!({
        "current-context": "prod", "contexts": contexts, "clusters": clusters, "users": users,
    });
    scene.person.write_kubeconfig(&config.to_string());
    scene
}

#[track_caller]
fn log_in(scene: &Scene, flags: &[&str]) -> Outcome {
    scene.person.try_login(&scene.rancher, &scene.ann, flags).success()
}

/// The plugin's command line for a cluster.
fn plugin(scene: &Scene, cluster: &str) -> String {
    format!("kubecred-exec {}", scene.arguments(&["--cluster", cluster]).join(" "))
}

/// Whether a program with no terminal is refused the token that these flags ask for.
#[track_caller]
fn is_guarded(scene: &Scene, flags: &[&str]) -> bool {
    let outcome = scene.call(flags);
    if outcome.code != 0 {
        assert_has(&outcome.stderr, UNANSWERABLE);
        assert_eq!(outcome.stdout, "");
    }
    outcome.code != 0
}

/// One terminal session, in which commands run one after another.
pub struct Shell(pub Terminal);

impl Shell {
    pub fn new(person: &Person) -> Self {
        let script = r#"while read -r line; do eval "$line"; echo "[exit $?]"; done"#;
        Self(Terminal::start(person.on_terminal("sh", &["-c", script])))
    }

    /// Starts a command, and returns what is shown up to its question.
    #[track_caller]
    pub fn start_asked(&mut self, command: &str) -> String {
        self.0.send_line(command);
        self.0.expect(QUESTION)
    }

    /// Answers a command's only question. Returns what is shown after it.
    #[track_caller]
    pub fn answer(&mut self, command: &str, answer: &str, status: u8) -> String {
        self.start_asked(command);
        self.run(answer, status)
    }

    /// Types a line, and waits for the command to end with no further question.
    #[track_caller]
    pub fn run(&mut self, line: &str, status: u8) -> String {
        self.0.send_line(line);
        let shown = self.0.expect("[exit ") + &self.0.expect("]");
        assert!(shown.ends_with(&format!("[exit {status}]")), "{shown}");
        assert!(!shown.contains(QUESTION), "{shown}");
        shown
    }
}
