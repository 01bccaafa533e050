//! Logins that need a browser.

use kubecred_testbed::rancher::{ApiKey, Provider};
use kubecred_testbed::{Generation, PATIENCE, Terminal, wait_until};

use super::prompts::call_on_terminal;
use crate::support::{CLUSTER, Scene, assert_has};

const OLD_AND_NEW: [Generation; 2] = [Generation::V2_8, Generation::V2_15];

fn shown_address(terminal: &mut Terminal) -> String {
    terminal.expect("  https://");
    format!(
        "https://{}",
        terminal.expect("\n").lines().last().unwrap().rsplit("https://").next().unwrap()
    )
}

#[test]
fn each_saml_provider_hands_the_token_over() {
    for generation in OLD_AND_NEW {
        for provider in Provider::SAML {
            let scene = Scene::of(generation);
            let bob = scene.rancher.add_user_with("bob", "", provider);
            let mut terminal = call_on_terminal(
                &scene,
                &["--auth-provider", provider.type_name(), "--cluster", CLUSTER],
            );
            let address = shown_address(&mut terminal);
            wait_until("the browser", PATIENCE, || scene.person.opened_urls() == [address.clone()]);
            assert_eq!(scene.rancher.browse(&address).0, 200);
            let lease = scene.rancher.token(&terminal.wait_success().token()).unwrap();
            assert_eq!((lease.user, lease.cluster.as_deref()), (bob.name, Some(CLUSTER)));
            assert_eq!(scene.rancher.browser_results(), 0);
            assert_status_names_bob(&scene);
        }
    }
}

#[track_caller]
fn assert_status_names_bob(scene: &Scene) {
    let status = scene.person.kubecred(&["status"]).success().stdout;
    assert_has(&status, "  default  bob  ");
}

#[test]
fn over_ssh_the_printed_address_is_enough() {
    let mut scene = Scene::new();
    scene.person.unset_env("BROWSER");
    scene.rancher.add_user_with("bob", "", Provider::Okta);
    let mut terminal = call_on_terminal(&scene, &["--auth-provider=okta"]);
    scene.rancher.browse(&shown_address(&mut terminal));
    terminal.wait_success().token();
}

#[test]
fn an_abandoned_login_times_out_and_opens_no_more_tabs() {
    let mut scene = Scene::new();
    scene.rancher.add_user_with("bob", "", Provider::Okta);
    scene.person.set_env("KUBECRED_PROMPT", "2s");
    let outcome = call_on_terminal(&scene, &["--auth-provider=okta"]).wait().failure();
    assert_has(&outcome.stderr, "not finished in time");
    // As Lens would call, and then as k9s would before it takes the screen.
    let call =
        format!("kubecred-exec {} --auth-provider=okta 2>&1", scene.arguments(&[]).join(" "));
    let attended = format!("for i in 1 2 3 4 5; do sh -c '{call}; :'; done");
    let mut terminal = Terminal::start(scene.person.on_terminal("sh", &["-c", &attended]));
    terminal.wait_success();
    assert_eq!(terminal.transcript().matches("run `kubecred login").count(), 5);
    let unattended =
        scene.person.spawn("sh", &["-c", &format!("for i in $(seq 500); do {call}; done")]);
    assert_eq!(
        unattended.wait_for(PATIENCE * 4).stdout.matches("run `kubecred login").count(),
        500
    );
    assert_eq!(scene.person.opened_urls().len(), 1);
}

#[test]
fn providers_with_no_terminal_login_take_an_api_key() {
    for generation in OLD_AND_NEW {
        for provider in Provider::BROWSER_ONLY {
            let scene = Scene::of(generation);
            let bob = scene.rancher.add_user_with("bob", "", provider);
            let key = scene.rancher.create_key(&bob, &ApiKey::default());
            let mut terminal = call_on_terminal(&scene, &["--auth-provider", &provider.id()]);
            terminal.expect("no terminal login");
            terminal.expect("API key: ");
            terminal.send_line(&key.bearer);
            assert_eq!(
                scene.rancher.token(&terminal.wait_success().token()).unwrap().user,
                bob.name
            );
            assert!(!terminal.transcript().contains(&key.bearer));
            wait_until("the key page", PATIENCE, || {
                scene.person.opened_urls().concat().ends_with("/create-key")
            });
            assert_eq!(scene.rancher.login_attempts(), 0);
        }
    }
}
