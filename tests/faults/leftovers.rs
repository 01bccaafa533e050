//! Which tokens kubecred deletes as left over, and which it must spare.

use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{Generation, PATIENCE, wait_until};

use crate::jobs::{held, password_job};
use crate::support::{Scene, assert_has};

#[test]
fn a_rotation_deletes_the_keys_whose_replies_were_lost_but_not_a_copys_key() {
    let scene = Scene::new();
    let Scene { person, rancher, ann } = &scene;
    // Three tries, with pauses between them, must fit in the last third of this life.
    let key = ApiKey { ttl: Some(Duration::from_secs(45)), ..ApiKey::default() };
    let key = rancher.create_key(ann, &key);
    let (host, ca) = (rancher.host(), rancher.ca_file());
    let login = ["login", &host, "--token-stdin", "--rotate", "--cacerts", &ca];
    person.kubecred_with_stdin(&login, &key.bearer).success();
    // A copy of the store would describe its key like this.
    let lease = rancher.token(&scene.token(&[])).unwrap();
    let description = lease.description.replace("kubecred lease", "kubecred login");
    let of_copy =
        rancher.create_key(ann, &ApiKey { description: &description, ..ApiKey::default() });
    person.kubecred(&["token", "delete", "all"]).success();
    rancher.delete_token(&lease.name);

    rancher.inject(Fault::LoseReply.on("POST /v3/tokens").times(2));
    // The first clean-up fails too, so a later one must find that key.
    rancher.inject(Fault::BadGateway.on("GET /v3/tokens").times(1));
    wait_until("the rotation", PATIENCE, || rancher.token(&key.name).is_none());
    let current = scene.status()["logins"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(held(rancher), [of_copy.name, current]);
    assert_eq!(rancher.tokens_created(), 6);
}

#[test]
fn a_jobs_login_token_whose_reply_was_lost_is_deleted() {
    let scene = password_job();
    scene.rancher.inject(Fault::LoseReply.on("POST /v3/tokens"));
    scene
        .person
        .kubecred(&["run", "kubecred", "token", "--server", &scene.rancher.host()])
        .failure();
    assert!(scene.rancher.tokens_created() >= 2);
    assert_eq!(held(&scene.rancher), [""; 0]);
}

#[test]
fn a_lost_reply_to_a_password_login_is_reported_and_its_token_spared() {
    let scene = Scene::of(Generation::V2_13);
    scene.rancher.inject(Fault::LoseReply.on("POST /v1-public/login").times(1));
    let said = scene.person.try_login(&scene.rancher, &scene.ann, &[]).failure().stderr;
    assert_has(&said, "may have made a token");
    let lost = held(&scene.rancher);
    let scene = scene.logged_in();
    assert_has(&scene.person.kubecred(&["tokens", "list"]).success().stdout, &lost[0]);
    scene.person.kubecred(&["logout"]).success();
    assert_eq!(held(&scene.rancher), lost);
}

#[test]
fn prune_spares_the_telemetry_token() {
    let scene = Scene::new().logged_in();
    let telemetry = scene.rancher.create_telemetry_token(&scene.ann);
    scene.rancher.create_key(&scene.ann, &ApiKey::default());
    let prune = ["tokens", "prune", "--all", "--unused-for=0s", "--yes"];
    assert_has(&scene.person.kubecred(&prune).success().stdout, "Deleted 1 token.");
    assert!(scene.rancher.token(&telemetry.name).is_some());
}
