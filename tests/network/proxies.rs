//! A Rancher that only a proxy can reach.

use kubecred_testbed::rancher::Cluster;
use kubecred_testbed::{ConnectProxy, Generation, Rancher, SocksProxy};

use super::{has_kubectl, kubectl_whoami};
use crate::support::{CLUSTER, Scene, assert_has, person};

const HOST: &str = "rancher.test";

fn behind_proxy() -> (Scene, ConnectProxy) {
    let (rancher, proxy) = (Rancher::start_named(Generation::V2_12, HOST), ConnectProxy::start());
    proxy.add_host(HOST, rancher.address());
    rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
    let ann = rancher.add_user("ann");
    (Scene { person: person(), rancher, ann }, proxy)
}

fn with_proxy_url(kubeconfig: &str, url: &str) -> String {
    kubeconfig.replace("    server:", &format!("    proxy-url: {url}\n    server:"))
}

#[test]
fn a_kubeconfig_with_a_socks_proxy_url_still_works_after_convert() {
    if !has_kubectl() {
        return;
    }
    let ((Scene { person, rancher, ann }, _), socks) = (&behind_proxy(), SocksProxy::start());
    socks.add_host(HOST, rancher.address());
    person.write_kubeconfig(&with_proxy_url(&rancher.kubeconfig(ann, CLUSTER), &socks.url()));
    assert_eq!(kubectl_whoami(person, &[]), ann.id);
    person.kubecred(&["kubeconfig", "convert"]).success();
    person.login(rancher, ann);
    assert_eq!(kubectl_whoami(person, &[]), ann.id);
    let report = person.kubecred(&["doctor"]).success().stdout;
    assert_has(&report, &format!("{}, from the cluster's `proxy-url`", socks.url()));
    assert!(socks.requests().iter().all(|target| *target == rancher.host()));
    person.kubecred(&["logout"]).success();
}

#[test]
fn a_caller_with_no_proxy_uses_the_logins() {
    let (mut scene, proxy) = behind_proxy();
    scene.person.set_env("https_proxy", proxy.url());
    let mut scene = scene.logged_in();
    scene.person.unset_env("https_proxy");
    scene.token(&[]);
    scene.person.kubecred(&["logout"]).success();
    assert!(scene.rancher.live_tokens().is_empty());
}

#[test]
fn a_login_outlives_a_proxy_that_is_no_longer_needed() {
    let (mut scene, proxy) = (Scene::new(), ConnectProxy::start());
    scene.person.set_env("ALL_PROXY", proxy.url());
    let mut scene = scene.logged_in();
    assert!(!proxy.requests().is_empty());
    drop(proxy);
    scene.person.unset_env("ALL_PROXY");
    scene.token(&[]);
}

#[test]
fn no_proxy_with_a_port_excepts_only_that_port() {
    let (mut scene, proxy) = (Scene::new().logged_in(), ConnectProxy::start());
    scene.person.set_env("ALL_PROXY", proxy.url());
    scene.person.set_env("NO_PROXY", scene.rancher.host());
    scene.token(&["--cluster=a"]);
    assert!(proxy.requests().is_empty());
    scene.person.set_env("NO_PROXY", "127.0.0.1:1");
    scene.token(&["--cluster=b"]);
    assert!(!proxy.requests().is_empty());
}

#[test]
fn https_proxy_is_not_used_for_loopback() {
    if !has_kubectl() {
        return;
    }
    let (mut scene, proxy) = (Scene::new(), ConnectProxy::start());
    scene.person.set_env("HTTPS_PROXY", proxy.url());
    let Scene { person, ann, .. } = &scene.logged_in();
    person.kubecred(&["kubeconfig", "sync"]).success();
    assert_eq!(kubectl_whoami(person, &[]), ann.id);
    assert_has(&person.kubecred(&["doctor"]).success().stdout, "on loopback or in NO_PROXY");
    assert!(proxy.requests().is_empty());
}

#[test]
fn the_shim_finds_a_proxy_url_that_the_login_was_not_made_with() {
    if !has_kubectl() {
        return;
    }
    let (mut scene, old_proxy) = behind_proxy();
    scene.person.set_env("HTTPS_PROXY", old_proxy.url());
    let Scene { person, rancher, ann } = &mut scene.logged_in();
    drop(old_proxy);
    let proxy = ConnectProxy::start();
    proxy.add_host(HOST, rancher.address());
    person.write_kubeconfig(&with_proxy_url(&rancher.exec_kubeconfig(CLUSTER), &proxy.url()));
    person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    assert_eq!(kubectl_whoami(person, &[]), ann.id);
}

#[test]
fn a_job_logs_in_through_the_proxy_url() {
    let (mut scene, proxy) = behind_proxy();
    let Scene { person, rancher, ann } = &mut scene;
    person.write_kubeconfig(&with_proxy_url(&rancher.exec_kubeconfig(CLUSTER), &proxy.url()));
    person.set_env("KUBECRED_RANCHER_SERVER", rancher.host());
    person.set_env("KUBECRED_RANCHER_CACERTS", rancher.ca_file());
    person.set_env("KUBECRED_RANCHER_USERNAME", &ann.name);
    person.set_env("KUBECRED_RANCHER_PASSWORD", &ann.password);
    scene.token(&[]);
}

#[test]
fn convert_and_sync_honour_the_proxy_url_of_a_file_that_only_a_flag_names() {
    if !has_kubectl() {
        return;
    }
    let (mut scene, old_proxy) = behind_proxy();
    let (Scene { person, rancher, ann }, proxy) = (&mut scene, ConnectProxy::start());
    proxy.add_host(HOST, rancher.address());
    person.write("other.yaml", with_proxy_url(&rancher.kubeconfig(ann, CLUSTER), &proxy.url()));
    let flag = "--kubeconfig=other.yaml";
    let advice = person.kubecred(&["kubeconfig", "convert", flag]).success().stderr;
    assert_has(&advice, "other.yaml for its proxy-url");
    person.set_env("HTTPS_PROXY", old_proxy.url());
    person.login(rancher, ann);
    drop(old_proxy);
    assert_eq!(kubectl_whoami(person, &[flag]), ann.id);

    rancher.add_cluster(Cluster::new("c-new", "new"));
    person.kubecred(&["kubeconfig", "sync", flag]).success();
    assert_eq!(kubectl_whoami(person, &[flag, "--context=new"]), ann.id);
}
