//! `run --cluster`, a CA in a variable, and a secret for another server.

use std::fs;
use std::path::Path;
use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Cluster};
use kubecred_testbed::{Tool, tools};

use super::{held, job, key_job, password_job};
use crate::support::{CLUSTER, assert_has};

#[test]
fn a_job_gets_a_kubeconfig_that_is_removed_with_its_tokens() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let (mut scene, key) = key_job();
    let pem = fs::read_to_string(scene.rancher.ca_file()).unwrap();
    scene.person.set_env("KUBECRED_RANCHER_CACERTS", pem);
    let script = "echo $KUBECONFIG && kubectl --context prod auth whoami";
    let run = ["run", "--cluster", "prod", "--", "sh", "-c", script];
    let shown = scene.person.kubecred(&run).success().stdout;
    assert_has(&shown, &scene.ann.id);
    assert!(
        !Path::new(shown.lines().next().unwrap()).exists() && !scene.person.kubeconfig().exists()
    );
    assert_eq!(held(&scene.rancher), [key.name]);
}

#[test]
fn a_scoped_key_works_with_its_clusters_id() {
    let mut scene = job();
    let key = ApiKey { cluster: Some(CLUSTER), ..ApiKey::default() };
    scene
        .person
        .set_env("KUBECRED_RANCHER_TOKEN", scene.rancher.create_key(&scene.ann, &key).bearer);
    scene.person.kubecred(&["run", "--cluster", CLUSTER, "--", "kubecred", "whoami"]).success();
}

#[test]
fn the_job_does_not_start_without_a_working_key_and_cluster() {
    let (mut scene, key) = key_job();
    let refusal = |person: &kubecred_testbed::Person, cluster| {
        let outcome =
            person.kubecred(&["run", "--cluster", cluster, "--", "echo", "ran"]).failure();
        assert_eq!(outcome.stdout, "");
        outcome.stderr
    };
    assert_has(&refusal(&scene.person, "prd"), "prod (c-m-abc123)");
    scene.rancher.delete_token(&key.name);
    for cluster in ["prod", CLUSTER] {
        assert_has(&refusal(&scene.person, cluster), "the job was not started");
    }
    scene.person.unset_env("KUBECRED_RANCHER_TOKEN");
    assert_has(&refusal(&scene.person, "prod"), "KUBECRED_RANCHER_TOKEN");
}

#[test]
fn a_secret_for_another_server_is_named_as_the_cause() {
    let (mut scene, _) = key_job();
    scene.person.set_env("KUBECRED_RANCHER_SERVER", "other.test");
    let hint = format!("set KUBECRED_RANCHER_SERVER to {}", scene.rancher.host());
    let error = scene.call(&[]).failure().stderr;
    assert_has(&error, "only for other.test");
    assert_has(&error, &hint);
    let silent = format!("kubecred-exec {} 2>/dev/null", scene.arguments(&[]).join(" "));
    assert_has(&scene.person.kubecred(&["run", "sh", "-c", &silent]).failure().stderr, &hint);
}

#[test]
fn each_cluster_flag_adds_a_context_and_the_first_is_current() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let (scene, key) = key_job();
    scene.rancher.add_cluster(Cluster::new("c-stage", "staging"));
    let script = "kubectl config current-context && kubectl --context prod auth whoami \
                  && kubectl --context staging auth whoami";
    let flags = ["run", "--cluster=staging", "--cluster=prod", "--cluster=staging"];
    let shown = scene.person.kubecred(&[&flags[..], &["sh", "-c", script]].concat()).success();
    assert!(shown.stdout.starts_with("staging\n"), "{shown}");
    assert_eq!(shown.stdout.matches(&scene.ann.id).count(), 2, "{shown}");
    assert!(scene.rancher.requests().iter().any(|it| it.path.starts_with("/k8s/clusters/c-stage")));
    assert_eq!(held(&scene.rancher), [key.name]);
}

#[test]
fn a_key_with_little_time_left_is_mentioned_once() {
    let mut scene = job();
    let call = format!("kubecred-exec {} && echo ran >&2", scene.arguments(&[]).join(" "));
    for (minutes, warnings) in [(15, 1), (3 * 24 * 60, 0)] {
        let key = ApiKey { ttl: Some(Duration::from_mins(minutes)), ..ApiKey::default() };
        let key = scene.rancher.create_key(&scene.ann, &key);
        scene.person.set_env("KUBECRED_RANCHER_TOKEN", key.bearer);
        for (flag, is_said_first) in [("--cluster=prod", warnings == 1), ("--", false)] {
            let said = scene.person.kubecred(&["run", flag, "sh", "-c", &call]).success().stderr;
            assert_eq!(said.matches("expires in 1").count(), warnings, "{said}");
            assert_eq!(!said.starts_with("ran"), is_said_first, "{said}");
        }
    }
    // A password job's session is short too, but the job can log in again.
    let scene = password_job();
    assert_eq!(scene.person.kubecred(&["run", "--cluster=prod", "true"]).success().stderr, "");
}
