//! Which certificates and cookies a login window accepts, and which proxy it uses.

use std::fs;
use std::time::Duration;

use kubecred_testbed::oidc::Issuer;
use kubecred_testbed::process::Signal;
use kubecred_testbed::rancher::{ApiKey, Fault, Provider};
use kubecred_testbed::{ConnectProxy, Generation, PATIENCE, Pki, Rancher, TlsServer, wait_until};

use super::window_scene::one_browser_at_a_time;
use crate::support::{CLUSTER, Scene};

/// A browser that had accepted a certificate would send its request within this time.
const TIME_TO_SEND_A_REQUEST: Duration = Duration::from_secs(2);

/// A Rancher at `localhost`, so that other test servers, at `127.0.0.1`, are on another host.
fn scene_at_localhost() -> Scene {
    Scene::with_provider(Rancher::start_named(Generation::V2_12, "localhost"), Provider::GitHub)
}

#[test]
fn a_session_cookie_of_another_host_is_not_taken() {
    let _lock = one_browser_at_a_time();
    let mut scene = scene_at_localhost();
    let Some(issuer) = scene.add_identity_provider() else { return };
    let other = scene.rancher.create_key(&scene.rancher.add_user("bob"), &ApiKey::default());
    issuer.hold_at_form(Some(&format!("R_SESS={}; Path=/; HttpOnly; Secure", other.bearer)));
    let login = scene.start_login(&[]);
    wait_until("the form's reloads", PATIENCE, || issuer.seen().forms >= 3);
    issuer.hold_at_form(None);
    login.wait().success();
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, "ann");
    assert!(!scene.rancher.requests().iter().any(|it| it.token.as_ref() == Some(&other.name)));
    scene.assert_nothing_is_left();
}

#[test]
fn no_other_server_gains_from_ranchers_certificate() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = scene_at_localhost().with_chromium() else { return };
    let (ranchers, other) = (scene.rancher.pki(), Pki::generate());
    let read = |path| fs::read_to_string(path).unwrap();
    let chain = read(other.certificate_file()) + &read(ranchers.certificate_file());
    let appended = Pki::from_pem(other.ca_pem(), &chain, &read(other.key_file()));
    // Another CA; Rancher's certificate appended to another; and Rancher's own, on another host.
    for (pki, host) in [(&other, "localhost"), (&appended, "localhost"), (ranchers, "127.0.0.1")] {
        let (sender, requests) = std::sync::mpsc::channel();
        let record = move || async move { sender.send(()).unwrap() };
        let server = TlsServer::start(pki, |_| axum::Router::new().fallback(record));
        let url = format!("https://{host}:{}", server.port());
        scene.rancher.inject(Fault::Redirect(url).on("GET /dashboard"));
        let mut login = scene.start_login(&["--auth-flow=window"]);
        wait_until("the redirect", PATIENCE, || !server.connections().is_empty());
        assert!(requests.recv_timeout(TIME_TO_SEND_A_REQUEST).is_err(), "{host}");
        login.signal(Signal::TERM);
        login.wait();
        scene.rancher.clear_faults();
    }
    scene.assert_nothing_is_left();
}

#[test]
fn skip_verify_does_not_apply_to_the_identity_provider() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    let host = scene.rancher.host();
    scene.person.kubecred(&["login", &host, "--skip-verify"]).success();

    let Some(issuer) = Issuer::start(PATIENCE) else { return };
    scene.rancher.use_identity_provider(&issuer);
    scene.rancher.clear_requests();
    let mut login = scene.person.spawn("kubecred", &["login", &host, "--skip-verify"]);
    wait_until("the browser's visit", PATIENCE, || issuer.seen().failed_handshakes > 0);
    std::thread::sleep(TIME_TO_SEND_A_REQUEST);
    assert_eq!(issuer.seen().forms, 0);
    login.signal(Signal::TERM);
    login.wait();
    scene.assert_nothing_is_left();
}

#[test]
fn the_window_takes_a_longer_chain_and_a_self_signed_certificate() {
    let _lock = one_browser_at_a_time();
    let (pki, read) = (Pki::generate(), |path| fs::read_to_string(path).unwrap());
    let chain = read(pki.certificate_file()) + pki.ca_pem();
    for pki in [Pki::from_pem(pki.ca_pem(), &chain, &read(pki.key_file())), Pki::self_signed(true)]
    {
        let rancher = Rancher::start_with_pki(Generation::V2_12, pki);
        let Some(scene) = Scene::with_provider(rancher, Provider::GitHub).with_chromium() else {
            return;
        };
        scene.run_login(&[]).success();
        assert_eq!(scene.flow(), "window");
    }
}

#[test]
fn the_window_uses_the_proxy_that_reached_rancher() {
    let _lock = one_browser_at_a_time();
    let rancher = Rancher::start_named(Generation::V2_12, "rancher.test");
    let Some(mut scene) = Scene::with_provider(rancher, Provider::GitHub).with_chromium() else {
        return;
    };
    let proxy = ConnectProxy::start();
    proxy.add_host("rancher.test", scene.rancher.address());
    // Only the kubeconfig names the proxy, so the browser cannot find it by itself.
    let proxy_url = format!("    proxy-url: {}\n    server:", proxy.url());
    let kubeconfig = scene.rancher.exec_kubeconfig(CLUSTER);
    scene.person.write_kubeconfig(&kubeconfig.replace("    server:", &proxy_url));
    scene.person.set_env("KUBECRED_PROMPT", "1m");
    scene.run_login(&[]).success();
    scene.assert_nothing_is_left();
}
