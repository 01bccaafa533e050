//! The "Log in" button of a notification, for a client that has no terminal.

use std::fs;
use std::time::Duration;

use kubecred_testbed::chromium;
use kubecred_testbed::dunst::Dunst;
use kubecred_testbed::oidc::{self, Issuer};
use kubecred_testbed::rancher::{ApiKey, AtLoginPage, Provider};
use kubecred_testbed::{PATIENCE, Person, Running, Terminal, wait_until};

use crate::clients::{back, download_kubeconfig};
use crate::login_flows::window_scene::one_browser_at_a_time;
use crate::oidc::{BRIEF, OFFLINE, flags};
use crate::support::{Scene, assert_has, borrowed, person};

/// Waits until the person's browser has been sent to this many addresses, and returns the last.
fn opened_address(person: &Person, count: usize) -> String {
    wait_until("the browser", PATIENCE, || person.opened_urls().len() == count);
    person.opened_urls().remove(count - 1)
}

#[test]
fn a_click_opens_the_login_window_for_a_password_and_kubectl_recovers() {
    let mut scene = Scene::new();
    let Some(_lab) = back(&scene, &[]) else { return };
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    let _lock = one_browser_at_a_time();
    let display = scene.person.environment()["DISPLAY"].clone();
    let setup = chromium::Setup { display: display.to_str(), trusts: None };
    let Some(_) = chromium::install(&mut scene.person, setup) else { return };
    // Cron starts the daemon, with no display and with a bus on which nothing listens.
    let mut start = scene.person.command("kubecred");
    start
        .args(["daemon", "start"])
        .env_remove("DISPLAY")
        .env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null");
    Running::start(&mut start).wait().success();
    scene.person.try_login(&scene.rancher, &scene.ann, &["--for=2h"]).success();
    download_kubeconfig(&scene, &[]);
    scene.rancher.live_tokens().iter().for_each(|token| scene.rancher.delete_token(&token.name));

    let whoami = || scene.person.kubectl(&["--context=prod", "auth", "whoami"]);
    for _ in 0..3 {
        whoami().failure();
    }
    assert_has(&dunst.wait_for(1), "is needed");
    dunst.screenshot("desktop-log-in");
    assert_eq!(chromium::starts(&scene.person), []);

    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    dunst.choose("Log in");
    wait_until("kubectl to recover", PATIENCE, || whoami().stdout.contains(&scene.ann.id));
    dunst.wait_until_shown(0);
    assert_eq!((dunst.notifications().len(), chromium::starts(&scene.person).len()), (1, 1));

    let login = &scene.status()["logins"][0];
    assert_eq!(login["details"]["limit_seconds"], "7200", "{login}");

    // Nobody chose the window, so a terminal still gets the prompts of a password login.
    let login = scene.person.on_terminal("kubecred", &["login"]);
    Terminal::start(login).expect("Username");
}

#[test]
fn a_failure_after_the_click_is_shown_and_a_terminal_login_removes_it() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    scene.call(&["--cacerts", &scene.rancher.ca_file()]).failure();
    dunst.wait_for(1);
    dunst.choose("Log in");
    let failure = dunst.wait_for(2);
    assert_has(&failure, "`no-test-browser`, which is not a program");
    assert_has(&failure, "On a terminal: kubecred login");
    dunst.screenshot("desktop-failure");

    scene.person.login(&scene.rancher, &scene.ann);
    dunst.wait_until_shown(0);
}

#[test]
fn the_button_of_an_ending_login_uses_the_saved_options_and_ca() {
    let mut scene = Scene::new();
    let Some(dunst) = Dunst::start(&mut scene.person) else { return };
    let bob = scene.rancher.add_user_with("bob", "", Provider::Okta);
    scene.rancher.add_provider(Provider::Ping);
    // The daemon always has `KUBECRED_HOME`, which must not move this file.
    scene.person.unset_env("KUBECRED_HOME");
    let host = scene.rancher.host();
    let config = format!("[servers.'{host}']\nauth-provider = 'okta'\n");
    scene.person.write(".config/kubecred/config.toml", config);
    let key = ApiKey { ttl: Some(Duration::from_hours(1)), ..ApiKey::default() };
    let key = scene.rancher.create_key(&bob, &key);
    scene.rancher.advance_clock(Duration::from_mins(55));
    let ca = scene.person.write("ca.pem", scene.rancher.pki().ca_pem());
    let login = ["login", &host, "--token-stdin", "--cacerts=ca.pem"];
    scene.person.kubecred_with_stdin(&login, &key.bearer).success();
    fs::remove_file(ca).unwrap();

    assert_has(&dunst.wait_for(1), "ends in");
    dunst.choose("Log in");
    let address = opened_address(&scene.person, 1);
    assert_has(&dunst.wait_for(2), "request id");
    scene.rancher.browse(&address);
    dunst.wait_until_shown(0);
    assert_has(&scene.status()["logins"][0]["details"].to_string(), "okta");
    assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, bob.name);
}

#[test]
fn a_click_logs_in_to_an_oidc_issuer_but_not_as_another_user() {
    oidc::install();
    let Some(issuer) = Issuer::start(Duration::from_secs(BRIEF)) else { return };
    let mut person = person();
    let Some(dunst) = Dunst::start(&mut person) else { return };
    let flags = flags(&issuer.url(), issuer.pki(), &[OFFLINE, "--skip-open-browser"]);
    let call = || person.plugin(&borrowed(&flags));
    call().failure();
    assert_has(&dunst.wait_for(1), "is needed");
    assert_eq!(person.opened_urls(), [""; 0]);
    dunst.choose("Log in");
    issuer.browse(&opened_address(&person, 1));
    wait_until("the client to recover", PATIENCE, || call().code == 0);

    issuer.end_grants();
    wait_until("the login's end", PATIENCE, || call().code != 0 && dunst.notifications().len() > 1);
    dunst.wait_for(2);
    issuer.set_user("mallory");
    dunst.choose("Log in");
    issuer.browse(&opened_address(&person, 2));
    assert_has(&dunst.wait_for(3), "but this account is that of");
    call().failure();
}
