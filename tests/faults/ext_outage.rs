//! The ext token API answers 503 while the rest of Rancher works.

use kubecred_testbed::rancher::{ApiKey, Switch};
use kubecred_testbed::{Generation, PATIENCE, wait_until};

use crate::jobs::{held, password_job};
use crate::support::{Scene, assert_has};

fn with_ext_key() -> Scene {
    let scene = Scene::of(Generation::V2_14);
    let key = scene.rancher.create_key(&scene.ann, &ApiKey { ext: true, ..ApiKey::default() });
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--token-stdin", "--cacerts", &ca];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    scene
}

#[test]
fn logout_revokes_the_v3_tokens() {
    let scene = Scene::new().logged_in();
    scene.token(&[]);
    scene.rancher.switch_on(Switch::ExtUnavailable);
    let said = scene.person.kubecred(&["logout"]).success().stderr;
    assert_has(&said, "and revoked 2 tokens.");
    assert_has(&said, "503");
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn the_ext_lease_of_an_earlier_login_is_revoked_after_the_login_has_gone() {
    let scene = with_ext_key();
    let earlier = scene.rancher.token(&scene.token(&[])).unwrap().name;
    let scene = scene.logged_in();
    scene.token(&["--cluster=new"]);
    scene.rancher.switch_on(Switch::ExtUnavailable);
    assert_has(&scene.person.kubecred(&["logout"]).failure().stderr, &earlier);
    assert_eq!(held(&scene.rancher).len(), 2, "the key and its lease");
    scene.rancher.switch_off(Switch::ExtUnavailable);
    wait_until("the revocation", PATIENCE, || held(&scene.rancher).len() == 1);
}

#[test]
fn the_logout_of_an_ext_key_is_finished_later() {
    let scene = with_ext_key();
    let lease = scene.token(&[]);
    scene.rancher.switch_on(Switch::ExtUnavailable);
    let said = scene.person.kubecred(&["logout"]).failure().stderr;
    assert_has(&said, "not revoked");
    assert_has(&said, "503");
    scene.rancher.switch_off(Switch::ExtUnavailable);
    wait_until("the revocation", PATIENCE, || scene.rancher.token(&lease).is_none());
}

#[test]
fn a_job_leaves_nothing() {
    let scene = password_job();
    scene.rancher.switch_on(Switch::ExtUnavailable);
    let job = ["run", "kubecred", "token", "--server", &scene.rancher.host()];
    assert_eq!(scene.person.kubecred(&job).success().stderr, "");
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn list_and_prune_cover_the_v3_tokens_and_say_so() {
    let scene = Scene::new().logged_in();
    let [v3, ext] = [false, true]
        .map(|ext| scene.rancher.create_key(&scene.ann, &ApiKey { ext, ..ApiKey::default() }));
    scene.rancher.switch_on(Switch::ExtUnavailable);
    let listed = scene.person.kubecred(&["tokens", "list", "-o", "json"]).success();
    assert_eq!(listed.json().as_array().unwrap().len(), 2);
    assert_has(&listed.stderr, "only v3 tokens are included");
    let prune = ["tokens", "prune", "--all", "--unused-for=0s", "--yes"];
    assert_has(&scene.person.kubecred(&prune).success().stderr, "only v3 tokens are included");
    assert!(scene.rancher.token(&v3.name).is_none() && scene.rancher.token(&ext.name).is_some());
}
