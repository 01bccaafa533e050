//! Each way to get a token makes an entry.

use kubecred_testbed::{Terminal, Tool, tools};
use serde_json::json;

use super::{add_client, column, entries, name_of, scene, shell};
use crate::jobs::password_job;
use crate::support::{CLUSTER, Scene, person};

#[test]
fn kubectl_is_the_program_of_its_plugin() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let scene = scene();
    scene.person.kubecred(&["kubeconfig", "sync", &scene.rancher.host()]).success();
    shell(&scene, "for run in 1 2 3; do kubectl --context prod get --raw /version || :; done");
    assert_eq!(column(&scene.person, &["--context=prod"], "program"), ["kubectl"]);
}

#[test]
fn a_wrapped_plugins_token_is_recorded_whether_or_not_it_is_cached() {
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
        "status": {"token": "cloud-secret"},
    });
    for flags in ["--key-env=WHO", ""] {
        let person = person();
        person.add_script("cloud", &format!("echo '{credential}'"));
        let call = format!("kubecred-exec wrap {flags} -- cloud --key=hunter2");
        person.add_script("client", &format!("{call}; {call}; exit"));
        person.run("client", &[]).success();
        let [entry] = &entries(&person, &[])[..] else { panic!("not one entry with {flags:?}") };
        assert_eq!([&entry["program"], &entry["account"]], ["client", "cloud"]);
        assert!(entry["token"].as_str().unwrap().starts_with("sha256:"));
        let text = entry.to_string();
        assert!(!text.contains("cloud-secret") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn an_exports_token_is_marked_as_exported() {
    let scene = scene();
    scene.person.kubecred(&["kubeconfig", "sync", &scene.rancher.host()]).success();
    shell(&scene, "kubecred export --context prod --allow-wider-access -- true; exit");
    let listed = entries(&scene.person, &["--context=prod"]);
    let exported: Vec<_> = listed.iter().filter(|entry| entry["exported"] == true).collect();
    assert_eq!(exported.len(), 1, "{listed:?}");
    assert_eq!([&exported[0]["cluster"], &exported[0]["program"]], [CLUSTER, "sh"]);
}

#[test]
fn a_guarded_call_is_recorded_as_denied_or_allowed() {
    let scene = scene();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--confirm"]).success();
    let calls = format!("for try in 1 2 3; do client --cluster={CLUSTER}; done");
    for answer in ["n", "y"] {
        let mut terminal = Terminal::start(scene.person.on_terminal("sh", &["-c", &calls]));
        terminal.expect("[y/N]");
        terminal.send_line(answer);
        terminal.wait();
    }
    let [denied, allowed] = &entries(&scene.person, &[])[..] else { panic!("not two entries") };
    assert_eq!([&denied["result"], &allowed["result"]], ["denied", "allowed"]);
    assert!(denied["token"].is_null() && allowed["token"].is_string());
    for entry in [denied, allowed] {
        let facts = [&entry["program"], &entry["cluster"], &entry["cluster_name"]];
        assert_eq!(facts, ["client", CLUSTER, "prod"]);
    }
}

#[test]
fn a_memory_store_keeps_the_record_on_disk() {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_STORE", "memory");
    let scene = scene.logged_in();
    let token = scene.token(&[]);
    scene.stop_daemon();
    assert_eq!(column(&scene.person, &[], "token"), [name_of(&scene, &token)]);
}

#[test]
fn a_job_adds_to_the_users_record_if_there_is_one() {
    let scene = password_job();
    add_client(&scene, "client");
    let job = "kubecred run -- sh -c 'client >/dev/null; kubecred history' | grep -c 'client ← sh'";
    assert_eq!(shell(&scene, job), "1");
    assert!(!scene.person.kubecred_home().exists());

    scene.person.kubecred(&["daemon", "start"]).success();
    assert_eq!(shell(&scene, job), "1");
    assert_eq!(column(&scene.person, &[], "program"), ["client"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_caller_that_the_daemon_cannot_see_is_recorded_as_unknown() {
    let Some(flags) = crate::support::unshare_flags("pf") else { return };
    let scene = scene();
    scene.stop_daemon();
    // The daemon has its own PID namespace, and the machine's `/proc`.
    let inside = "kubecred daemon start; client; touch started; read line < stop";
    let script = format!(
        "mkfifo stop; unshare {flags} sh -c '{inside}; kubecred daemon stop' &
        until [ -e started ]; do sleep 0.05; done
        client --cluster={CLUSTER} || :; echo > stop; wait"
    );
    shell(&scene, &script);
    let listed = entries(&scene.person, &[]);
    assert_eq!(listed.len(), 2);
    for entry in listed {
        assert!(entry["token"].is_string() && entry["program"].is_null(), "{entry}");
    }
}
