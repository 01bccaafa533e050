//! `token --cluster` with a name, or with a cluster that does not exist.

use kubecred_testbed::rancher::Fault;
use kubecred_testbed::{PATIENCE, wait_until};

use super::*;

fn token(scene: &Scene, cluster: &str) -> Outcome {
    scene.call(&["--cluster", cluster])
}

#[test]
fn a_name_gives_a_token_for_its_cluster_and_leaves_no_other() {
    let scene = Scene::new().logged_in();
    let token = token(&scene, "prod").success().token();
    assert_eq!(scene.rancher.token(&token).unwrap().cluster.as_deref(), Some(CLUSTER));
    wait_until("the revocation", PATIENCE, || scene.rancher.live_tokens().len() == 2);
}

#[test]
fn an_unknown_or_ambiguous_cluster_is_refused() {
    let scene = Scene::new().logged_in();
    // Rancher tells only an administrator that an id does not exist.
    scene.rancher.make_administrator(&scene.ann);
    for missing in ["prdo", "c-m-gone"] {
        assert_has(&token(&scene, missing).failure().stderr, "your clusters are prod");
    }
    scene.rancher.add_cluster(Cluster::new("c-twin", "prod"));
    assert_has(&token(&scene, "prod").failure().stderr, "c-m-abc123, c-twin");
    wait_until("the revocation", PATIENCE, || scene.rancher.live_tokens().len() == 1);
}

#[test]
fn an_id_is_not_refused_when_the_server_cannot_say() {
    let scene = Scene::new().logged_in();
    let bob = scene.rancher.add_user("bob");
    scene.rancher.add_cluster(Cluster::new("c-hidden", "hidden").only_for(&[&bob]));
    token(&scene, "c-hidden").success();
    scene.rancher.inject(Fault::BadGateway.on("GET /v3/clusters"));
    token(&scene, "c-unknown").success();
}

#[test]
fn an_id_costs_one_lookup() {
    let scene = Scene::new().logged_in();
    token(&scene, CLUSTER).success();
    assert_eq!(scene.rancher.requests_to("GET /v3/clusters").len(), 1);
}

#[test]
fn a_name_may_have_spaces_and_punctuation() {
    let scene = Scene::new().logged_in();
    scene.rancher.add_cluster(Cluster::new("c-shop", "Shop (EU) #2"));
    let token = token(&scene, "Shop (EU) #2").success().token();
    assert_eq!(scene.rancher.token(&token).unwrap().cluster.as_deref(), Some("c-shop"));
}

#[test]
fn a_name_gets_no_token_while_it_cannot_be_looked_up() {
    let scene = Scene::new().logged_in();
    scene.rancher.inject(Fault::BadGateway.on("GET /v3/clusters"));
    assert_has(&token(&scene, "prod").failure().stderr, "502");
    wait_until("the revocation", PATIENCE, || {
        scene.rancher.live_tokens().iter().all(|token| token.cluster.is_none())
    });
}

#[test]
fn kubectl_on_a_removed_cluster_mentions_sync() {
    if kubecred_testbed::tools::require(kubecred_testbed::Tool::Kubectl).is_none() {
        return;
    }
    for is_administrator in [false, true] {
        let Scene { person, rancher, ann } = &Scene::new().logged_in();
        if is_administrator {
            rancher.make_administrator(ann);
        }
        run(person, "kubeconfig sync").success();
        rancher.remove_cluster(CLUSTER);
        let arguments = ["--context=prod", "auth", "whoami"];
        let mut terminal = Terminal::start(person.on_terminal("kubectl", &arguments));
        terminal.expect(&format!("run `kubecred kubeconfig sync {}`", rancher.host()));
        assert_ne!(terminal.wait().code, 0);
    }
}
