use kubecred_testbed::rancher::{ApiKey, Cluster};
use kubecred_testbed::{Generation, Rancher};

use crate::{call, request};

const SETTINGS: &str = "GET /k8s/clusters/local/apis/management.cattle.io/v3/settings";

#[test]
fn from_2_15_discovery_leaves_the_scope_of_a_token_for_local() {
    for (generation, status) in [(Generation::V2_14, 200), (Generation::V2_15, 401)] {
        let rancher = Rancher::start(generation);
        rancher.add_cluster(Cluster::new("local", "local"));
        let ann = rancher.add_user("ann");
        let key =
            |cluster| rancher.create_key(&ann, &ApiKey { cluster, ..ApiKey::default() }).bearer;
        for line in ["GET /k8s/clusters/local/api", "GET /k8s/clusters/local/apis?timeout=32s"] {
            assert_eq!(call(&rancher, line, &key(Some("local"))).0, status);
            assert_eq!(call(&rancher, line, &key(None)).0, 200);
        }
        assert_eq!(call(&rancher, "GET /k8s/clusters/local/version", &key(Some("local"))).0, 200);
    }
}

#[test]
fn ranchers_objects_answer_an_empty_403_to_a_bad_token_and_to_a_stranger_to_local() {
    let rancher = Rancher::start(Generation::V2_15);
    rancher.add_cluster(Cluster::new("local", "local").only_for(&[]));
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    for bearer in [key.as_str(), "token-none:secret"] {
        let response = request(&rancher, SETTINGS).bearer_auth(bearer).send().unwrap();
        assert_eq!((response.status().as_u16(), response.text().unwrap()), (403, String::new()));
    }
}

#[cfg(unix)]
#[test]
fn in_a_lab_rbac_the_clamp_and_the_webhook_apply() {
    use std::time::Duration;

    use kubecred_testbed::Lab;
    use kubecred_testbed::rancher::{crds, settings};
    use serde_json::json;

    let Some(lab) = Lab::start() else { return };
    crds::install(&lab);
    let rancher = Rancher::start(Generation::V2_15);
    let (ann, bob) = (rancher.add_user("ann"), rancher.add_user("bob"));
    let key = rancher.create_key(&ann, &ApiKey::default()).bearer;
    let bobs = rancher.create_key(&bob, &ApiKey { ext: true, ..ApiKey::default() }).name;
    rancher.set_setting(settings::MAX_TTL, 60);
    rancher.run_in(&lab);
    let patch = |path: &str, body| {
        let request = request(&rancher, &format!("PATCH /k8s/clusters/local{path}"));
        let request = request.header("content-type", "application/merge-patch+json");
        crate::send(request.bearer_auth(&key).json(&body))
    };
    let disable =
        || patch(&format!("{}/{bobs}", crds::EXT_TOKENS), json!({"spec": {"enabled": false}}));
    assert_eq!((call(&rancher, SETTINGS, &key).0, disable().0), (403, 404));

    lab.grant_cluster_admin(&ann.id);
    assert_eq!(call(&rancher, SETTINGS, &key).0, 200);
    assert_eq!(disable().1["spec"]["ttl"], 3_600_000);
    rancher.sync_objects();
    let token = rancher.token(&bobs).unwrap();
    assert_eq!((token.enabled, token.ttl), (false, Some(Duration::from_hours(1))));

    let idle = format!("{}/{}", crds::SETTINGS, settings::SESSION_IDLE_TTL);
    let statuses = ["0", "961", "30"].map(|value| patch(&idle, json!({"value": value})).0);
    assert_eq!(statuses, [400, 400, 200]);
}
