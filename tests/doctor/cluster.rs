//! The steps on the network and in the cluster.

use kubecred_testbed::rancher::{Cluster, Fault};
use kubecred_testbed::{ConnectProxy, Generation, Lab, Pki};

use super::*;
use crate::support::CLUSTER;

#[test]
fn an_outage_is_reported_under_the_proxy_or_the_connection() {
    let Scene { person, rancher, .. } = &mut synced();
    let proxy = ConnectProxy::start();
    person.set_env("ALL_PROXY", proxy.url().replace("://", "://ann:hunter2@"));
    let report = assert_works(person).to_string();
    assert!(report.contains("\"proxy\"") && !report.contains("hunter2"), "{report}");
    assert_has(&report, "kubectl ignores");
    assert!(!proxy.requests().is_empty());
    rancher.stop();
    assert_broken(person, "proxy", "(proxy ", "HTTPS_PROXY");
    person.unset_env("ALL_PROXY");
    assert_broken(person, "connection", "connection refused", "VPN");
    rancher.resume();
    rancher.inject(Fault::HtmlPage);
    assert_broken(person, "connection", "HTML page", "sign-in page");
}

#[test]
fn wrong_tls_settings_are_reported_under_the_certificate() {
    let Scene { person, .. } = &synced();
    let (good, stranger) = (kubeconfig(person), Pki::generate());
    let line = good.lines().find(|line| line.contains("certificate-authority-data")).unwrap();
    let both = format!("{}\n{line}", line.replace(line.trim(), "insecure-skip-tls-verify: true"));
    person.write_kubeconfig(&good.replace(line, &both));
    assert_broken(person, "certificate", "which kubectl refuses", "remove `insecure-skip");
    assert_has(&person.kubecred(&["whoami"]).failure().stderr, "which kubectl refuses");
    let other = format!("certificate-authority: {}", stranger.ca_file().display());
    person.write_kubeconfig(&good.replace(line.trim(), &other));
    assert_broken(person, "certificate", "unknown authority", "kubeconfig sync");
    person.kubecred(&["kubeconfig", "sync"]).success();
    assert_works(person);
}

#[test]
fn a_skewed_clock() {
    let Scene { person, rancher, .. } = &synced();
    rancher.set_clock_offset(-120);
    assert_has(&assert_works(person).to_string(), "ahead of the server");
    rancher.set_clock_offset(1200);
    assert_broken(person, "clock", "behind the server", "time synchronization");
}

#[test]
fn a_refused_token_is_told_from_a_lack_of_access() {
    for (generation, cause) in [(Generation::V2_8, "401"), (Generation::V2_12, "X-API-Cattle-Auth")]
    {
        let Scene { person, rancher, ann } = &Scene::of(generation);
        person.write_kubeconfig(&rancher.kubeconfig(ann, CLUSTER));
        assert_works(person);
        rancher.add_cluster(Cluster::new(CLUSTER, "prod").only_for(&[]));
        assert_broken(person, "access", "forbidden", "member");
        rancher.delete_token(&rancher.tokens()[0].name);
        assert_broken(person, "authentication", cause, "kubeconfig convert");
        assert_has(&person.kubecred(&["whoami"]).failure().stderr, "refuses the credential");
    }
}

#[test]
fn a_deactivated_users_login_has_ended() {
    let scene = synced();
    assert_works(&scene.person);
    scene.rancher.deactivate_user(&scene.ann);
    assert_broken(&scene.person, "login", "Rancher refused its token", "kubecred login");
    assert_eq!(scene.status()["logins"][0]["state"], "ended");
}

#[test]
fn a_real_cluster_reports_the_user_and_their_rights() {
    let Some(lab) = Lab::start() else { return };
    let Scene { person, rancher, ann } = &synced();
    rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));
    let identity = person.kubecred(&["whoami", "-o", "json"]).success().json();
    assert_eq!(identity["username"], ann.id);
    assert_has(&identity["groups"].to_string(), "system:cattle:authenticated");
    assert_broken(
        person,
        "access",
        "no rights in namespace default",
        "set-context prod --namespace NAME",
    );
    lab.grant_cluster_admin(&ann.id);
    assert_has(&assert_works(person).to_string(), "you have rights in namespace default");

    let admin = lab.admin_kubeconfig();
    let direct = ["whoami", "--kubeconfig", admin.to_str().unwrap(), "--context", "lab"];
    assert_has(&person.kubecred(&direct).success().stdout, "User:    admin\n");
    let text = std::fs::read_to_string(&admin).unwrap();
    person.write_kubeconfig(&text.replace(lab.admin_token(), "stale"));
    assert_broken(person, "authentication", "401", "get a new one");
}

#[test]
fn a_refused_tokens_issuer_and_audience_are_named() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let Scene { person, rancher, .. } = &Scene::of(Generation::V2_8);
    let server = format!("{}/k8s/clusters/{CLUSTER}", rancher.url());
    let cluster = serde_json::json!({"server": server, "certificate-authority": rancher.ca_file()});
    for (claims, cause) in [
        (r#"{"iss":"https://id.test","aud":["billing"]}"#, r#"id.test", for audience ["billing"]"#),
        (r#"{"iss":"https://id.test"}"#, "with no audience"),
    ] {
        let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
        let config = serde_json::json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "prod",
            "clusters": [{"name": "prod", "cluster": cluster}],
            "users": [{"name": "ann", "user": {"token": token}}],
            "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "ann"}}],
        });
        person.write_kubeconfig(&config.to_string());
        assert_broken(person, "authentication", cause, "get a new one");
    }
}
