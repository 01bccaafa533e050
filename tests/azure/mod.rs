//! Azure AD logins to Rancher, on a terminal.

use std::net::{TcpListener, TcpStream};

use kubecred_testbed::rancher::Provider;
use kubecred_testbed::{Generation, PATIENCE, Terminal, wait_until};

use crate::support::{Scene, assert_has, borrowed};

const OLD_AND_NEW: [Generation; 2] = [Generation::V2_8, Generation::V2_15];

fn scene(generation: Generation) -> Scene {
    let mut scene = Scene::of(generation);
    scene.ann = scene.rancher.add_user_with("azure-ann", "unused", Provider::AzureAd);
    scene
}

/// Starts the plugin as kubectl would, with the person at the terminal.
fn start(scene: &Scene, more: &[&str]) -> Terminal {
    let trust = format!("--cacerts={}", scene.rancher.ca_file());
    let arguments = scene.arguments(&[&[&trust, "--auth-provider=azureADProvider"], more].concat());
    Terminal::start(scene.person.on_terminal("kubecred-exec", &borrowed(&arguments)))
}

/// The address that was both shown and opened.
fn address(scene: &Scene, terminal: &mut Terminal) -> String {
    terminal.expect("with Azure AD in a browser");
    wait_until("a browser", PATIENCE, || !scene.person.opened_urls().is_empty());
    let address = scene.person.opened_urls().remove(0);
    terminal.expect(&address);
    address
}

fn finish(scene: &Scene, terminal: &mut Terminal, address: &str) {
    assert_eq!(scene.rancher.browse(address).0, 200);
    terminal.wait_success();
    let token = scene.token(&[]);
    assert_eq!(scene.rancher.token(&token).unwrap().user, scene.ann.name);
    assert!(scene.rancher.remaining_life(&token).as_secs() > 3000);
    assert_eq!(scene.rancher.login_attempts(), 1);
    let shown = terminal.transcript().replace(&token, "");
    assert!(scene.rancher.secrets().iter().all(|secret| !shown.contains(secret)), "{shown}");
}

fn callback_port(address: &str) -> u16 {
    let rest = address.split_once("localhost%3A").unwrap().1;
    rest.split('&').next().unwrap().parse().unwrap()
}

#[test]
fn a_device_code_is_the_default() {
    for scene in OLD_AND_NEW.map(scene) {
        let mut terminal = start(&scene, &[]);
        let address = address(&scene, &mut terminal);
        terminal.expect("The code to enter or confirm there is ");
        finish(&scene, &mut terminal, &address);
    }
}

#[test]
fn an_authorization_code_comes_back_to_a_port_that_then_closes() {
    for mut scene in OLD_AND_NEW.map(scene) {
        scene.person.set_env("CATTLE_OAUTH_AUTH_FLOW", "devicecode");
        let mut terminal = start(&scene, &["--auth-flow=authcode"]);
        let address = address(&scene, &mut terminal);
        let port = callback_port(&address);
        let _idle = TcpStream::connect(("127.0.0.1", port)).unwrap();
        assert_eq!(
            scene.rancher.browse(&format!("http://localhost:{port}/?code=a&state=b")).0,
            404
        );
        finish(&scene, &mut terminal, &address);
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    }
}

#[test]
fn ranchers_variables_choose_the_flow_and_the_port() {
    let mut scene = scene(Generation::V2_13);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for (flow, port, error) in [
        ("implicit", "1".into(), "set it to devicecode or authcode"),
        ("authcode", "65536".into(), "set it to a port number"),
        ("AuthCode", port.to_string(), "free that port"),
    ] {
        scene.person.set_env("CATTLE_OAUTH_AUTH_FLOW", flow);
        scene.person.set_env("CATTLE_OAUTH_CALLBACK_PORT", port);
        let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
        let login = ["login", &host, "--cacerts", &ca, "--auth-provider=azuread"];
        assert_has(&scene.person.kubecred(&login).failure().stderr, error);
    }
    drop(taken);
    let (host, ca) = (scene.rancher.host(), scene.rancher.ca_file());
    let login = ["login", &host, "--cacerts", &ca, "--auth-provider=azuread"];
    let running = scene.person.spawn("kubecred", &login);
    wait_until("a browser", PATIENCE, || !scene.person.opened_urls().is_empty());
    let address = scene.person.opened_urls().remove(0);
    assert_eq!(callback_port(&address), port);
    scene.rancher.browse(&address);
    assert_has(&running.wait().success().stderr, "Logged in to");
}

#[test]
fn an_unfinished_login_times_out_with_advice() {
    for (flow, other) in [("devicecode", "authcode"), ("authcode", "devicecode")] {
        let mut scene = scene(Generation::V2_15);
        scene.person.set_env("KUBECRED_PROMPT", "2s");
        let mut terminal = start(&scene, &["--auth-flow", flow]);
        terminal.expect("was not finished in time");
        terminal.expect(&format!("add --auth-flow {other}"));
        terminal.wait().failure();
        assert_eq!(scene.rancher.login_attempts(), 0);
    }
}

#[test]
fn skipping_ranchers_verification_does_not_skip_azures() {
    let scene = scene(Generation::V2_15);
    let login = ["login", &scene.rancher.host(), "--skip-verify", "--auth-provider=azuread"];
    let error = scene.person.kubecred(&login).failure().stderr;
    assert_has(&error, scene.rancher.azure_url().trim_start_matches("https://"));
    assert_has(&error, "unknown authority");
}
