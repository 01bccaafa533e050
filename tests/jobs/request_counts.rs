//! How many requests a login, a new token and a job cost, and which of them overlap.

use std::time::Duration;

use kubecred_testbed::rancher::{Ace, Cluster, Fault, settings};
use kubecred_testbed::{Generation, PATIENCE, wait_until};

use crate::jobs::{key_job, password_job};
use crate::support::{CLUSTER, Scene, borrowed};

fn with_clusters(count: usize) -> Scene {
    let scene = Scene::new().logged_in();
    for id in (0..count).map(|index| format!("c-{index}")) {
        scene.rancher.add_cluster(Cluster::new(&id, &id));
    }
    scene.rancher.clear_requests();
    scene
}

/// Runs a command while requests that begin with `held` get no answer, and waits for `count` of
/// them. They can all arrive only if none waits for another.
#[track_caller]
fn assert_overlap(scene: &Scene, command: &[&str], held: &[&str], count: usize) {
    scene.rancher.clear_requests();
    for request in held {
        scene.rancher.inject(Fault::Hang.on(request));
    }
    let _running = scene.person.spawn("kubecred", command);
    let arrived = || held.iter().map(|it| scene.rancher.requests_to(it).len()).sum::<usize>();
    // This is less than a request's timeout, after which the next would be sent anyway.
    wait_until("the requests", PATIENCE.min(Duration::from_secs(15)), || arrived() == count);
    scene.rancher.stop();
}

#[test]
fn forty_new_clusters_share_their_lookups() {
    let scene = with_clusters(40);
    scene.crowd(40, |index| vec![format!("--cluster=c-{index}")]);
    let count = |start| scene.rancher.requests_to(start).len();
    assert_eq!(["POST", "GET /v3/settings", "GET /v3/clusters"].map(count), [40, 1, 2]);
}

#[test]
fn a_further_cluster_costs_one_request() {
    let scene = with_clusters(3);
    scene.token(&["--cluster=c-0"]);
    scene.token(&["--cluster=c-1"]);
    scene.rancher.clear_requests();
    scene.token(&["--cluster=c-2"]);
    assert_eq!(scene.rancher.request_counts(), [("POST /v3/tokens".into(), 1)].into());
}

#[test]
fn a_first_token_waits_for_no_lookup_before_it_is_created() {
    let scene = with_clusters(1);
    assert_overlap(&scene, &borrowed(&scene.arguments(&["--cluster=c-0"])), &["GET", "POST"], 3);
}

#[test]
fn a_token_that_exceeds_a_lowered_limit_is_deleted() {
    let scene = with_clusters(0);
    scene.rancher.set_setting(settings::KUBECONFIG_TTL, 7);
    let token = scene.rancher.token(&scene.token(&[])).unwrap();
    assert_eq!(token.ttl, Some(Duration::from_mins(7)));
    wait_until("the revocation", PATIENCE, || scene.rancher.tokens().len() == 2);
}

#[test]
fn an_endpoint_that_the_list_shows_is_waited_for() {
    let scene = with_clusters(1);
    scene.rancher.add_cluster(Cluster::new("c-edge", "edge").with_ace(Ace::Fqdn));
    scene.rancher.set_ace_delay(Duration::from_secs(2));
    scene.token(&["--cluster=c-0"]);
    let token = scene.rancher.token(&scene.token(&["--cluster=c-edge"])).unwrap();
    assert!(scene.rancher.now().duration_since(token.created).as_secs() >= 2);
    assert!(scene.rancher.requests_to("GET /v3/clusters/c-edge").is_empty());
}

#[test]
fn the_settings_take_one_request() {
    let scene = with_clusters(0);
    scene.person.kubecred(&["settings"]).success();
    assert_eq!(scene.rancher.request_counts(), [("GET /v3/settings".into(), 1)].into());
}

#[test]
fn a_login_takes_six_requests() {
    for generation in [Generation::V2_12, Generation::V2_13] {
        let scene = Scene::of(generation).logged_in();
        wait_until("the first token's deletion", PATIENCE, || scene.rancher.tokens().len() == 1);
        assert_eq!(scene.rancher.requests().len(), 6, "{generation:?}");
    }
}

#[test]
fn a_login_reads_its_token_and_the_settings_at_once() {
    let mut scene = Scene::of(Generation::V2_13);
    scene.person.set_env("KUBECRED_RANCHER_SERVER", scene.rancher.host());
    scene.person.set_env("KUBECRED_RANCHER_CACERTS", scene.rancher.ca_file());
    scene.person.set_env("KUBECRED_RANCHER_USERNAME", &scene.ann.name);
    scene.person.set_env("KUBECRED_RANCHER_PASSWORD", &scene.ann.password);
    assert_overlap(&scene, &["login", &scene.rancher.host()], &["GET /v3/"], 2);
}

#[test]
fn a_job_takes_eleven_requests_with_a_password_and_six_with_a_key() {
    for (scene, count) in [(password_job(), 11), (key_job().0, 6)] {
        let token = scene.arguments(&["--cluster", CLUSTER]);
        scene.person.kubecred(&[&["run", "kubecred"][..], &borrowed(&token)].concat()).success();
        assert_eq!(scene.rancher.requests().len(), count, "{:#?}", scene.rancher.request_counts());
    }
}
