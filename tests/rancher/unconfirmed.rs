//! Replies that look like a missing token, a deletion or an empty list, and are none.

use kubecred_testbed::rancher::{ApiKey, Fault, Switch};
use kubecred_testbed::{Generation, PATIENCE, wait_until};
use serde_json::json;

use crate::support::{Scene, assert_has};

#[test]
fn a_404_during_an_outage_drops_no_lease_and_deletes_nothing() {
    let scene = Scene::of(Generation::V2_15).logged_in();
    let token = scene.token(&[]);
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    scene.rancher.switch_on(Switch::ApiServerDown);
    scene.rancher.clear_requests();
    // A second check starts only after the first one's result has been applied.
    wait_until("two checks", PATIENCE, || {
        assert_eq!(scene.token(&[]), token);
        scene.rancher.requests_to("GET /v3/tokens/").len() >= 2
    });
    let said = scene.person.kubecred(&["tokens", "delete", &key.name]).failure().stderr;
    assert_has(&said, "cannot delete token");
}

#[test]
fn a_gateways_reply_is_neither_a_deletion_nor_an_empty_list() {
    let scene = Scene::new().logged_in();
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    for status in [200, 403, 404] {
        let fault = Fault::Json { status, body: json!({"message": "from the gateway"}) };
        scene.rancher.inject(fault.clone().on("DELETE /v3/tokens"));
        scene.rancher.inject(fault.on("GET /v3/tokens"));
        let said = scene.person.kubecred(&["tokens", "delete", &key.name]).failure().stderr;
        assert_has(&said, "cannot delete token");
        assert_eq!(scene.person.kubecred(&["tokens", "list"]).failure().stdout, "");
        scene.rancher.clear_faults();
    }
}

#[test]
fn an_ext_login_token_is_not_given_to_v1_logout_which_would_keep_it() {
    let scene = Scene::of(Generation::V2_15);
    scene.rancher.switch_on(Switch::NoV3Tokens);
    let key =
        ApiKey { ext: true, ttl: Some(std::time::Duration::from_secs(15)), ..ApiKey::default() };
    let key = scene.rancher.create_key(&scene.ann, &key);
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--token-stdin", "--rotate", "--cacerts", &ca];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    wait_until("the rotation", PATIENCE, || scene.rancher.token(&key.name).is_none());

    scene.rancher.inject(Fault::BadGateway.on("DELETE"));
    assert_has(&scene.person.kubecred(&["logout"]).failure().stderr, "not revoked");
    assert_eq!(scene.rancher.requests_to("POST /v1/logout").len(), 0);
    scene.rancher.clear_faults();
    wait_until("the revocation", PATIENCE, || scene.rancher.tokens().is_empty());
}
