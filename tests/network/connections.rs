//! How many connections are opened, when one is given up, and how much of a reply is read.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, Fault};
use kubecred_testbed::{ConnectProxy, Generation, Rancher, WallClock};

use crate::support::{Scene, assert_has, distinct, person};

#[test]
fn forty_new_clusters_open_at_most_sixteen_connections() {
    for offers_http2 in [false, true] {
        let scene = Scene::new();
        scene.rancher.set_http2(offers_http2);
        let scene = scene.logged_in();
        scene.rancher.set_latency(Duration::from_millis(100));
        scene.rancher.clear_requests();
        assert_eq!(distinct(&scene.crowd(40, |index| vec![format!("--cluster=c-{index}")])), 40);
        let count = scene.rancher.connections().len();
        assert!(count <= 16, "{count} connections; HTTP/2: {offers_http2}");
    }
}

#[test]
fn http2_carries_concurrent_requests_on_one_connection() {
    let scene = Scene::new();
    // The daemon connects during the login, and keeps that connection's protocol.
    scene.rancher.set_http2(true);
    let scene = scene.logged_in();
    scene.token(&[]);
    scene.rancher.set_latency(Duration::from_millis(300));
    scene.rancher.clear_requests();
    scene.crowd(8, |index| vec![format!("--cluster=c-{index}")]);
    assert_eq!(scene.rancher.connections().len(), 0);
}

/// Forwards connections, and can drop the bytes of the open ones as a gateway that forgot them does.
struct Gateway {
    address: SocketAddr,
    epoch: Arc<AtomicUsize>,
}

impl Gateway {
    fn start(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Self { address: listener.local_addr().unwrap(), epoch: Arc::default() };
        let epoch = gateway.epoch.clone();
        let forward = move |from: &TcpStream, to: &TcpStream| {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            let (opened_in, epoch, mut buffer) = (epoch.load(SeqCst), epoch.clone(), [0; 4096]);
            thread::spawn(move || {
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    if epoch.load(SeqCst) == opened_in {
                        let _ = to.write_all(&buffer[..length]);
                    }
                }
            });
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(target) else { return };
                forward(&client, &server);
                forward(&server, &client);
            }
        });
        gateway
    }

    fn forget_connections(&self) {
        self.epoch.fetch_add(1, SeqCst);
    }
}

fn http2_behind_gateway() -> (Scene, Gateway, ConnectProxy) {
    let (rancher, mut person) = (Rancher::start_named(Generation::V2_12, "rancher.test"), person());
    let (gateway, proxy) = (Gateway::start(rancher.address()), ConnectProxy::start());
    rancher.set_http2(true);
    proxy.add_host("rancher.test", gateway.address);
    person.set_env("HTTPS_PROXY", proxy.url());
    let ann = rancher.add_user("ann");
    (Scene { person, rancher, ann }, gateway, proxy)
}

#[test]
fn a_connection_from_before_a_suspend_is_not_used() {
    let Some(clock) = WallClock::new() else { return };
    let (scene, gateway, _proxy) = http2_behind_gateway();
    let _daemon = clock.start_daemon(&scene.person);
    let scene = scene.logged_in();
    scene.token(&[]);
    gateway.forget_connections();
    clock.set_offset(10);
    scene.token(&["--ttl=20m"]);
}

#[test]
fn a_read_on_a_dead_http2_connection_is_sent_again() {
    let (scene, gateway, _proxy) = http2_behind_gateway();
    let scene = scene.logged_in();
    scene.token(&[]);
    gateway.forget_connections();
    scene.person.kubecred(&["tokens", "list"]).success();
}

#[test]
fn a_huge_error_body_is_cut_short_and_keeps_its_status() {
    let scene = Scene::new().logged_in();
    scene.rancher.inject(Fault::LargeBody { status: 500, bytes: 100 << 20 });
    assert_has(&scene.call(&[]).failure().stderr, "answered 500");
}

#[test]
fn only_a_list_may_be_large() {
    let scene = Scene::new().logged_in();
    let description = "x".repeat(10_000);
    let key = ApiKey { description: &description, ..ApiKey::default() };
    scene.rancher.create_keys(&scene.ann, &key, 250);
    scene.person.kubecred(&["tokens", "list"]).success();
    scene.rancher.inject(Fault::LargeBody { status: 200, bytes: 3 << 20 });
    assert_has(&scene.call(&[]).failure().stderr, "limit of 2 MiB");
}
