//! Which tokens are confined to their cluster, and what kubecred says of those that are not.

use kubecred_testbed::Generation;
use kubecred_testbed::rancher::{ApiKey, Cluster, settings};
use kubecred_testbed::{Tool, tools};

use crate::support::{CLUSTER, Scene, assert_has};

fn with_local() -> Scene {
    let scene = Scene::of(Generation::V2_15).logged_in();
    scene.rancher.add_cluster(Cluster::new("local", "management"));
    scene
}

fn with_ext_key(generation: Generation) -> Scene {
    let scene = Scene::of(generation);
    let key = scene.rancher.create_key(&scene.ann, &ApiKey { ext: true, ..ApiKey::default() });
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--token-stdin", "--cacerts", &ca];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    scene.rancher.set_setting(settings::GENERATE_TOKEN, false);
    scene
}

fn only_scope(scene: &Scene) -> String {
    scene.status()["leases"][0]["details"]["scope"].as_str().unwrap().to_owned()
}

#[test]
fn kubectl_can_use_local_after_a_sync_and_through_an_export() {
    let Some(kubectl) = tools::require(Tool::Kubectl) else { return };
    let scene = with_local();
    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let discover = ["--context", "management", "api-versions"];
    assert_has(&scene.person.kubectl(&discover).success().stdout, "v1");
    assert_eq!(only_scope(&scene), "local-cluster");
    scene.person.kubecred(&["doctor", "--context", "management"]).success();

    let refused = scene.person.kubecred(&["export", "--context=management", "--once"]).failure();
    assert_has(&refused.stderr, "could act as you in all of Rancher");
    let export =
        ["export", "--context=management", "--allow-wider-access", "--", kubectl.to_str().unwrap()];
    assert_has(&scene.person.kubecred(&[&export[..], &discover].concat()).success().stdout, "v1");
    assert_eq!(scene.rancher.live_tokens().len(), 2, "the login and kubectl's own lease");
}

#[test]
fn local_is_unscoped_under_its_display_name_too() {
    let scene = with_local();
    let token = scene.token(&["--cluster=management"]);
    assert_eq!(scene.rancher.token(&token).unwrap().cluster, None);
}

#[test]
fn doctor_finds_that_discovery_refuses_a_token_scoped_to_local() {
    let scene = with_local();
    let key = ApiKey { cluster: Some("local"), ..ApiKey::default() };
    let config = serde_json::json!({
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "me"}}],
        "clusters": [{"name": "local", "cluster": {
            "server": format!("{}/k8s/clusters/local", scene.rancher.url()),
            "certificate-authority": scene.rancher.ca_file(),
        }}],
        "users": [{"name": "me", "user": {"token": scene.rancher.create_key(&scene.ann, &key).bearer}}],
    });
    scene.person.write_kubeconfig(&config.to_string());
    let said = scene.person.kubecred(&["doctor"]).failure().stdout;
    assert_has(&said, "redirected to /api/");
}

#[test]
fn from_2_15_an_ext_login_makes_v3_leases_whose_scope_holds() {
    let scene = with_ext_key(Generation::V2_15);
    let token = scene.token(&["--cluster", CLUSTER]);
    assert!(token.starts_with("token-"));
    assert_eq!(scene.rancher.token(&token).unwrap().cluster.as_deref(), Some(CLUSTER));
    assert_eq!(only_scope(&scene), "holds");
    assert_eq!(scene.status()["leases"][0]["note"], serde_json::Value::Null);
    scene.person.kubecred(&["logout"]).success();
    assert!(scene.rancher.token(&token).is_none());
}

#[test]
fn before_2_15_an_ext_logins_lease_counts_as_unscoped() {
    let scene = with_ext_key(Generation::V2_14);
    assert!(scene.token(&["--cluster", CLUSTER]).starts_with("ext/"));
    assert_eq!(only_scope(&scene), "not-enforced");
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "not limited to its cluster");
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
    let refused = scene.person.kubecred(&["export", "--once"]).failure();
    assert_has(&refused.stderr, "cannot limit an ext login's tokens");
}

#[test]
fn status_says_once_that_generated_kubeconfigs_weaken_every_scope() {
    let scene = Scene::new().logged_in();
    scene.crowd(5, |index| vec![format!("--cluster=c-{index}")]);
    assert_eq!(only_scope(&scene), "kubeconfig-tokens");
    let status = scene.person.kubecred(&["status"]).success().stdout;
    assert_eq!(status.matches("kubeconfig-generate-token").count(), 1, "{status}");
}
