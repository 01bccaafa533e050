use std::time::Duration;

use kubecred_testbed::rancher::{Ace, ApiKey, Cluster, settings};
use kubecred_testbed::{Generation, Rancher};

use crate::{call, text};

#[test]
fn the_proxy_refuses_a_token_of_another_cluster() {
    for (generation, refusal) in [(Generation::V2_8, 401), (Generation::V2_12, 403)] {
        let rancher = Rancher::start(generation);
        rancher.add_cluster(Cluster::new("c-1", "prod"));
        rancher.add_cluster(Cluster::new("c-2", "test"));
        let key = ApiKey { cluster: Some("c-1"), ..ApiKey::default() };
        let key = rancher.create_key(&rancher.add_user("ann"), &key).bearer;
        assert_eq!(call(&rancher, "GET /k8s/clusters/c-1/version", &key).0, 200);
        assert_eq!(call(&rancher, "GET /v3/clusters/c-1", &key).1["name"], "prod");
        assert_eq!(call(&rancher, "GET /k8s/clusters/c-2/version", &key).0, refusal);
        assert_eq!(call(&rancher, "GET /v3/clusters", &key).0, 401);
    }
}

#[test]
fn the_list_pages_through_the_callers_clusters() {
    let rancher = Rancher::start(Generation::V2_13);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    for id in ["c-1", "c-2", "c-3"] {
        rancher.add_cluster(Cluster::new(id, id));
    }
    rancher.add_cluster(Cluster::new("c-4", "private").only_for(&[]));
    rancher.set_page_size(2);
    let first = call(&rancher, "GET /v3/clusters", &key).1;
    let next = text(&first["pagination"]["next"]).replace(&rancher.url(), "GET ");
    let last = call(&rancher, &next, &key).1;
    assert_eq!([&first["data"][1]["id"], &last["data"][0]["id"]], ["c-2", "c-3"]);
    assert!(last["data"][1].is_null() && last["pagination"]["next"].is_null());
}

#[test]
fn a_kubeconfig_embeds_a_token_or_names_the_cli() {
    let rancher = Rancher::start(Generation::V2_12);
    let key = rancher.create_key(&rancher.add_user("ann"), &ApiKey::default()).bearer;
    rancher.add_cluster(Cluster::new("c-1", "prod").with_ace(Ace::Fqdn));
    let generate = || call(&rancher, "POST /v3/clusters/c-1?action=generateKubeconfig", &key).1;

    let embedded = generate();
    let token = rancher.tokens().pop().unwrap();
    assert_eq!(token.cluster.as_deref(), Some("c-1"));
    assert!(text(&embedded["config"]).contains(&token.bearer));

    rancher.set_setting(settings::GENERATE_TOKEN, false);
    let exec = generate();
    assert!(text(&exec["config"]).contains("- --cluster=c-1\n      command: rancher\n"));
    assert!(text(&exec["config"]).contains("- name: \"prod-fqdn\"\n  context:"));
    assert_eq!(rancher.tokens_created(), 2);
}

#[test]
fn an_authorized_endpoint_lags_behind_and_outlives_rancher() {
    let rancher = Rancher::start(Generation::V2_13);
    let ann = rancher.add_user("ann");
    rancher.add_cluster(Cluster::new("c-1", "prod").with_ace(Ace::Node));
    let delay = Duration::from_hours(1);
    rancher.set_ace_delay(delay);
    let (url, ca) = rancher.ace_endpoint("c-1");
    let ca = reqwest::Certificate::from_pem(ca.as_bytes()).unwrap();
    let client = reqwest::blocking::Client::builder().tls_certs_only([ca]).no_proxy();
    let client = client.build().unwrap();
    let status = |bearer| crate::send(client.get(format!("{url}/version")).bearer_auth(bearer)).0;

    let unscoped = rancher.create_key(&ann, &ApiKey::default()).bearer;
    let scoped = ApiKey { cluster: Some("c-1"), ..ApiKey::default() };
    let scoped = rancher.create_key(&ann, &scoped).bearer;
    assert_eq!(status(&scoped), 401);
    rancher.advance_clock(delay);
    rancher.stop();
    assert_eq!((status(&scoped), status(&unscoped)), (200, 401));
    rancher.delete_token(&scoped);
    assert_eq!(status(&scoped), 200);
    rancher.advance_clock(delay);
    assert_eq!(status(&scoped), 401);
}
