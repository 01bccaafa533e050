//! Private CAs and proxies.

use kubecred_testbed::{ConnectProxy, Pki, Terminal};

use crate::support::{Scene, assert_has};

#[test]
fn a_login_is_used_only_with_the_trust_it_was_made_with() {
    let (scene, other) = (Scene::new().logged_in(), Pki::generate());
    let token = scene.token(&[]);
    scene.person.write(
        "certs/ca.pem",
        format!("\u{feff}{}", scene.rancher.pki().ca_pem().replace('\n', "\r\n")),
    );
    for same in ["--cacerts=certs/ca.pem", "--cacerts=~/certs/ca.pem", "--skip-verify=false"] {
        assert_eq!(scene.token(&[same]), token);
    }
    for flag in ["--skip-verify".to_owned(), format!("--cacerts={}", other.ca_file().display())] {
        let outcome = scene.call(&[&flag]).failure();
        assert_has(&outcome.stderr, "other TLS trust settings");
    }
}

#[test]
fn an_unknown_ca_is_trusted_only_by_fingerprint_or_consent() {
    let Scene { person, rancher, ann } = &Scene::new();
    let pinned = |fingerprint: &str| {
        let arguments = [
            "login",
            &rancher.host(),
            "-u",
            "ann",
            "--password-stdin",
            "--ca-fingerprint",
            fingerprint,
        ];
        person.kubecred_with_stdin(&arguments, &ann.password)
    };
    assert_has(
        &pinned(Pki::generate().ca_fingerprint()).failure().stderr,
        "does not have the fingerprint",
    );
    let answer = |reply: &str| {
        let mut terminal =
            Terminal::start(person.on_terminal("kubecred", &["login", &rancher.host()]));
        let shown = terminal.expect("Trust this CA").replace(':', "").to_lowercase();
        assert_has(&shown, &rancher.pki().ca_fingerprint().replace(':', "").to_lowercase());
        terminal.send_line(reply);
        terminal
    };
    answer("").wait().failure();
    assert_eq!(rancher.login_attempts(), 0);
    let mut trusting = answer("y");
    trusting.expect("Username");
    trusting.send_ctrl_c();
    trusting.wait();
    pinned(rancher.pki().ca_fingerprint()).success();
}

#[test]
fn the_callers_cert_file_stands_in_for_the_systems_roots() {
    let mut scene = Scene::new();
    scene.person.kubecred(&["daemon", "start"]).success();
    scene.person.set_env("SSL_CERT_FILE", scene.rancher.ca_file());
    let arguments = ["login", &scene.rancher.host(), "-u", "ann", "--password-stdin"];
    scene.person.kubecred_with_stdin(&arguments, &scene.ann.password).success();
    scene.token(&[]);
}

#[test]
fn the_proxy_is_the_callers_not_the_daemons() {
    let (mut scene, proxy) = (Scene::new().logged_in(), ConnectProxy::start());
    scene.person.set_env("all_proxy", proxy.url());
    scene.person.set_env("NO_PROXY", "example.test, 127.0.0.1");
    scene.token(&["--cluster=a"]);
    assert!(proxy.requests().is_empty());
    scene.person.unset_env("NO_PROXY");
    scene.token(&["--cluster=b"]);
    assert_has(&proxy.requests()[0], &scene.rancher.host());

    let address = proxy.url().replace("://", "://ann:hunter2@");
    drop(proxy);
    scene.person.set_env("all_proxy", address);
    let complaint = scene.call(&["--cluster=c"]).failure().stderr;
    assert!(complaint.contains("proxy") && !complaint.contains("hunter2"), "{complaint}");
    scene.person.set_env("NO_PROXY", "127.0.0.1");
    scene.rancher.stop();
    assert!(!scene.call(&["--cluster=d"]).failure().stderr.contains("proxy"));
    scene.rancher.resume();
    scene.person.kubecred(&["logout"]).success();
}

#[test]
fn an_unverified_login_says_so() {
    let scene = Scene::new();
    let arguments =
        ["login", &scene.rancher.host(), "-u", "ann", "--password-stdin", "--skip-verify"];
    scene.person.kubecred_with_stdin(&arguments, &scene.ann.password).success();
    assert_has(&scene.person.kubecred(&["status"]).success().stdout, "not verified");
}
