//! Which flow a login uses, and which logins need no terminal.

use std::time::Duration;

use kubecred_testbed::oidc::Issuer;
use kubecred_testbed::rancher::{ApiKey, Provider};
use kubecred_testbed::{Generation, PATIENCE, Rancher, chromium, wait_until};

use crate::support::{Scene, assert_has};

/// The person has a display, and a browser that fails at once.
fn desktop_scene() -> Scene {
    let mut scene = Scene::with_github(Generation::V2_12);
    chromium::install_script(&mut scene.person, "exit 1");
    scene.person.set_env("DISPLAY", "none");
    scene
}

/// Logs in with a pasted key, and returns what was shown before the prompt.
fn paste_key(scene: &Scene, more: &[&str]) -> String {
    let mut terminal = scene.login_on_terminal(more);
    let shown = terminal.expect("API key: ");
    terminal.send_line(&scene.rancher.create_key(&scene.ann, &ApiKey::default()).bearer);
    terminal.expect("Logged in");
    assert_eq!(scene.flow(), "paste");
    shown
}

#[test]
#[cfg(target_os = "linux")]
fn paste_says_why_it_was_chosen_and_gives_way_to_a_window_later() {
    let mut scene = desktop_scene();
    let github = ["--auth-provider=github"];
    scene.person.unset_env("DISPLAY");
    assert_has(&paste_key(&scene, &github), "and there is no display, so an API key is needed");
    assert_has(&scene.run_login(&[]).failure().stderr, "--token-stdin");

    scene.person.set_env("DISPLAY", "none");
    scene.person.set_env("KUBECRED_BROWSER", "no-such-browser");
    assert_has(&paste_key(&scene, &github), "`no-such-browser`, which is not a program");
    assert!(chromium::starts(&scene.person).is_empty());

    chromium::install_script(&mut scene.person, "exit 1");
    assert_has(&scene.run_login(&[]).failure().stderr, "stopped before it opened a window");
}

#[test]
fn a_chosen_paste_is_remembered() {
    let scene = desktop_scene();
    paste_key(&scene, &["--auth-flow=paste"]);
    assert_has(&paste_key(&scene, &[]), "Your last login was with an API key");
    assert!(chromium::starts(&scene.person).is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_named_window_is_not_replaced_by_another_flow() {
    let mut scene = Scene::with_github(Generation::V2_12);
    scene.person.unset_env("KUBECRED_BROWSER");
    let refused = scene.run_login(&["--auth-flow=window"]).failure();
    assert_has(&refused.stderr, "cannot open a window: there is no display");
}

#[test]
fn the_policy_can_forbid_the_window() {
    let mut scene = desktop_scene();
    let policy = scene.person.write("policy.toml", "allow-login-window = false");
    scene.person.set_env("KUBECRED_POLICY", policy);
    let forbidden = "this machine's policy forbids the login window";
    assert_has(&scene.run_login(&["--auth-flow=window"]).failure().stderr, forbidden);
    assert_has(&paste_key(&scene, &["--auth-provider=github"]), forbidden);
    assert!(chromium::starts(&scene.person).is_empty());
}

#[test]
fn a_plugin_call_with_nobody_to_ask_opens_nothing() {
    let scene = desktop_scene();
    let flags = ["--auth-flow=window", "--keep-browser-profile"];
    assert_has(&scene.call(&flags).failure().stderr, "--auth-flow window --keep-browser-profile`");
    let flags = ["--auth-flow=issuer", "--oidc-client-id=c", "--oidc-client-secret=hunter2"];
    let errors = scene.call(&flags).failure().stderr;
    assert!(errors.contains("--oidc-client-id c`") && !errors.contains("hunter2"), "{errors}");
    assert!(chromium::starts(&scene.person).is_empty() && scene.person.opened_urls().is_empty());
    assert!(scene.rancher.requests().is_empty());
}

#[test]
fn a_script_that_names_a_user_but_gives_no_password_fails_at_once() {
    for provider in [Provider::GitHub, Provider::Okta, Provider::AzureAd] {
        let mut scene = Scene::with_provider(Rancher::start(Generation::V2_15), provider);
        chromium::install_script(&mut scene.person, "exit 1");
        scene.person.set_env("DISPLAY", "none");
        assert_has(&scene.run_login(&["-u", "ann"]).failure().stderr, "add --password-stdin");
        assert!(chromium::starts(&scene.person).is_empty());
        assert!(scene.person.opened_urls().is_empty());
    }
}

#[test]
fn saml_and_azure_logins_need_no_terminal_and_azures_flow_is_remembered() {
    let log_in = |scene: &Scene, more: &[&str]| {
        let count = scene.person.opened_urls().len();
        let login = scene.start_login(more);
        wait_until("the page", PATIENCE, || scene.person.opened_urls().len() > count);
        scene.rancher.browse(&scene.person.opened_urls()[count]);
        assert_has(&login.wait().success().stderr, " as ann until ");
        assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, "ann");
    };
    let scene = Scene::with_provider(Rancher::start(Generation::V2_15), Provider::Okta);
    log_in(&scene, &[]);
    // With no host, `login` repeats the last login, whose user name must not ask for a password.
    let again = scene.person.spawn("kubecred", &["login"]);
    wait_until("the page", PATIENCE, || scene.person.opened_urls().len() > 1);
    scene.rancher.browse(&scene.person.opened_urls()[1]);
    again.wait().success();
    let scene = Scene::with_provider(Rancher::start(Generation::V2_15), Provider::AzureAd);
    for more in [&["--auth-flow=authcode"][..], &[]] {
        log_in(&scene, more);
        assert_eq!(scene.flow(), "authcode");
    }
}

#[test]
fn an_oidc_login_needs_no_terminal() {
    let Some(issuer) = Issuer::start(Duration::from_mins(10)) else { return };
    let person = crate::support::person();
    let url = format!("--oidc-issuer-url={}", issuer.url());
    let ca = format!("--certificate-authority={}", issuer.pki().ca_file().display());
    let flags =
        ["login", "oidc", &url, &ca, "--oidc-client-id=kube", "--listen-address=127.0.0.1:0"];
    let login = person.spawn("kubecred", &flags);
    wait_until("the page", PATIENCE, || !person.opened_urls().is_empty());
    issuer.browse(&person.opened_urls()[0]);
    assert_has(&login.wait().success().stderr, "Logged in");
}
