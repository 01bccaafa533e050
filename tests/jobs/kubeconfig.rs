//! `run --cluster`, a CA in a variable, and a secret for another server.

use std::fs;
use std::path::Path;

use kubecred_testbed::rancher::ApiKey;
use kubecred_testbed::{Tool, tools};

use super::{held, job, key_job};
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
