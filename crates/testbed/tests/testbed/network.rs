use std::time::{Duration, Instant};

use kubecred_testbed::{ConnectProxy, Generation, Pki, Rancher, SocksProxy};
use reqwest::blocking::Client;

use crate::request;

fn client_through(proxy: &str, rancher: &Rancher) -> Client {
    let ca = reqwest::Certificate::from_pem(rancher.pki().ca_pem().as_bytes()).unwrap();
    let proxy = reqwest::Proxy::all(proxy).unwrap();
    Client::builder().tls_certs_only([ca]).proxy(proxy).build().unwrap()
}

#[test]
fn latency_delays_each_request_and_each_new_connection() {
    let (rancher, proxy) = (Rancher::start(Generation::V2_12), ConnectProxy::start());
    let round_trip = Duration::from_millis(50);
    rancher.set_latency(round_trip);
    let client = client_through(&proxy.url(), &rancher);
    for (query, round_trips) in [("first", 3), ("second", 1)] {
        let began = Instant::now();
        client.get(format!("{}/cacerts?{query}", rancher.url())).send().unwrap().text().unwrap();
        assert!(began.elapsed() >= round_trip * round_trips);
    }
    let requests = rancher.requests_to("GET /cacerts");
    assert!(requests[1].arrived - requests[0].arrived >= round_trip);
    assert_eq!(rancher.request_counts(), [("GET /cacerts".to_owned(), 2)].into());
    assert_eq!(rancher.connections().len(), 1);
}

#[test]
#[cfg(unix)]
fn kubectl_speaks_http2_only_when_it_is_offered() {
    use kubecred_testbed::rancher::{Cluster, Fault};
    use kubecred_testbed::{Person, Tool, tools};

    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let rancher = Rancher::start(Generation::V2_12);
    rancher.add_cluster(Cluster::new("c-1", "prod"));
    let person = Person::new("/nonexistent");
    person.write_kubeconfig(&rancher.kubeconfig(&rancher.add_user("ann"), "c-1"));
    for offered in [false, true] {
        rancher.set_http2(offered);
        rancher.clear_requests();
        person.kubectl(&["--context", "prod", "auth", "whoami"]).success();
        assert_eq!(rancher.requests()[0].is_http2, offered);
    }
    rancher.inject(Fault::LoseReply.on("POST"));
    person.kubectl(&["--context", "prod", "auth", "whoami"]).failure();
}

#[test]
fn a_connect_proxy_reaches_a_name_once_it_is_added() {
    let rancher = Rancher::start_named(Generation::V2_12, "rancher.test");
    let proxy = ConnectProxy::start();
    let get = || client_through(&proxy.url(), &rancher).get(rancher.url() + "/cacerts").send();
    assert!(get().is_err());
    proxy.add_host("rancher.test", rancher.address());
    assert_eq!(get().unwrap().status(), 200);
    assert_eq!(proxy.requests()[1], format!("CONNECT rancher.test:{}", rancher.address().port()));
}

#[test]
fn a_socks_proxy_reaches_a_name_once_it_is_added() {
    let rancher = Rancher::start_named(Generation::V2_12, "rancher.test");
    let proxy = SocksProxy::start();
    // Unlike Go, reqwest sends the name only under this scheme.
    let client = client_through(&proxy.url().replace("socks5", "socks5h"), &rancher);
    let get = || client.get(rancher.url() + "/cacerts").send();
    assert!(get().is_err());
    proxy.add_host("rancher.test", rancher.address());
    assert_eq!(get().unwrap().status(), 200);
    assert_eq!(proxy.requests(), [rancher.host(), rancher.host()]);
}

#[test]
fn the_double_serves_the_certificate_that_it_is_given() {
    let pki = Pki::self_signed(false);
    let rancher = Rancher::start_with_pki(Generation::V2_12, pki.clone());
    let published = request(&rancher, "GET /cacerts").send().unwrap().text().unwrap();
    assert_eq!(published, std::fs::read_to_string(pki.certificate_file()).unwrap());
}
