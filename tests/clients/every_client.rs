//! Every client library, with every kind of kubeconfig that kubecred writes or serves.

use kubecred_testbed::libraries::{self, Client, Libraries};
use kubecred_testbed::rancher::{ApiKey, settings};
use kubecred_testbed::{Running, Tool, tools};
use serde_json::json;

use super::{back, download_kubeconfig, kube_rs_client};
use crate::support::{CLUSTER, Scene};

/// A way to give a client a kubeconfig.
struct Route {
    name: &'static str,
    prepare: fn(&mut Scene),
    /// The command that the client runs under.
    runner: &'static [&'static str],
    /// The clients that take this route. Empty for all of them.
    only: &'static [&'static str],
}

/// The `PATH` of a desktop program.
const BARE_PATH: &[&str] = &["env", "PATH=/usr/bin:/bin"];

const ROUTES: [Route; 6] = [
    Route { name: "shim", prepare: |it| download_kubeconfig(it, &[]), runner: &[], only: &[] },
    Route { name: "convert", prepare: convert, runner: BARE_PATH, only: &[] },
    Route {
        name: "wrap",
        prepare: wrap_noisy_v1_plugin,
        runner: &[],
        only: &["fabric8", "client-java"],
    },
    Route { name: "sync", prepare: sync, runner: BARE_PATH, only: &[] },
    Route {
        name: "export",
        prepare: sync,
        runner: &["kubecred", "export", "--context=prod", "--"],
        only: &[],
    },
    Route {
        name: "run",
        prepare: give_key,
        runner: &["kubecred", "run", "--cluster=prod", "--"],
        only: &[],
    },
];

#[test]
fn each_library_authenticates_by_each_route() {
    libraries::install();
    let (Some(libraries), Some(others)) = (Libraries::prepare(), other_clients()) else { return };
    let mut scene = Scene::new();
    scene.rancher.set_setting(settings::GENERATE_TOKEN, "false");
    scene.person.login(&scene.rancher, &scene.ann);
    let Some(_lab) = back(&scene, &[]) else { return };
    let mut failures = Vec::new();
    for Route { name, prepare, runner, only } in ROUTES {
        prepare(&mut scene);
        let clients = libraries.clients.iter().chain(&others);
        for client in clients.filter(|it| only.is_empty() || only.contains(&it.name)) {
            // The long-running clients answer once for each line of input.
            let mut command = scene.person.command("sh");
            command.args(["-c", r#"echo | "$@""#, "sh"]).args(runner);
            // lightkube prefers `tokenFile` to `token`, and looks for it in the working folder.
            if (name, client.name) == ("export", "lightkube") {
                command.args(["sh", "-c", r#"cd "$KUBECRED_EXPORT_DIR" && "$@""#, "sh"]);
            }
            command.args(&client.command);
            let outcome = Running::start(&mut command).wait();
            if outcome.code != 0 || !outcome.stdout.contains(&scene.ann.id) {
                failures.push(format!("{} with {name}: {outcome}", client.name));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// kubectl, which stands for every Go client, the official Python client and kube-rs.
fn other_clients() -> Option<[Client; 3]> {
    let client = |name, program: std::path::PathBuf, arguments: &[&str]| {
        let words = program.to_str().into_iter().chain(arguments.iter().copied());
        Client { name, command: words.map(str::to_owned).collect() }
    };
    let python_script = include_str!("python_client.py");
    Some([
        client("kubectl", tools::require(Tool::Kubectl)?, &["--context=prod", "auth", "whoami"]),
        client("python", tools::require(Tool::PythonClient)?, &["-c", python_script]),
        client("kube-rs", kube_rs_client()?, &[]),
    ])
}

fn convert(scene: &mut Scene) {
    scene.rancher.set_setting(settings::GENERATE_TOKEN, "true");
    let downloaded = scene.rancher.kubeconfig(&scene.ann, CLUSTER);
    scene.rancher.set_setting(settings::GENERATE_TOKEN, "false");
    scene.person.write_kubeconfig(&downloaded);
    scene.person.kubecred(&["kubeconfig", "convert"]).success();
    assert_ne!(std::fs::read_to_string(scene.person.kubeconfig()).unwrap(), downloaded);
}

/// The daemon is stopped, so that the first client starts it with a bare `PATH`.
fn sync(scene: &mut Scene) {
    scene.person.write_kubeconfig("");
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    scene.stop_daemon();
}

fn wrap_noisy_v1_plugin(scene: &mut Scene) {
    let token = scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer;
    let printed = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token},
    });
    scene.person.add_script("noisy", &format!("echo 'A new version is out' >&2; echo '{printed}'"));
    let config = (scene.rancher.exec_kubeconfig(CLUSTER).replace("v1beta1", "v1"))
        .replace("command: rancher", "command: kubecred-exec")
        .replace("- token", "- wrap\n        - --\n        - noisy");
    scene.person.write_kubeconfig(&config);
}

fn give_key(scene: &mut Scene) {
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    scene.person.write_kubeconfig("");
    scene.person.set_env("KUBECRED_RANCHER_SERVER", scene.rancher.host());
    scene.person.set_env("KUBECRED_RANCHER_CACERTS", scene.rancher.ca_file());
    scene.person.set_env("KUBECRED_RANCHER_TOKEN", key.bearer);
}

#[test]
fn stderr_stays_out_of_a_credential_but_not_out_of_a_failure() {
    let person = crate::support::person();
    let printed = r#"{"apiVersion":"client.authentication.k8s.io/v1beta1","status":{"token":"t"}}"#;
    person.add_script("noisy", &format!("echo 'A remark' >&2; echo '{printed}'; exit $1"));
    let call = |script: &str| {
        let mut command = person.command("sh");
        command.args(["-c", script]);
        Running::start(&mut command).wait()
    };
    assert_eq!(call("kubecred-exec wrap -- noisy 0 2>&1 | cat").token(), "t");
    assert_eq!(call("kubecred-exec wrap -- noisy 0 | cat").stderr, "A remark\n");
    let failure = call("kubecred-exec wrap -- noisy 3 2>&1 | cat").stdout;
    assert!(failure.starts_with("A remark\n") && failure.contains("`noisy` failed"), "{failure}");
}
