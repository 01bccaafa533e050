//! Logins in a window of the real Chromium.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use kubecred_testbed::chromium::{self, Setup, Xvfb};
use kubecred_testbed::rancher::{AtLoginPage, Cluster, Provider, Switch, settings};
use kubecred_testbed::terminal::Wiring;
use kubecred_testbed::{Generation, Lab, PATIENCE, Rancher, Terminal, Tool, tools, wait_until};

use super::window_scene::one_browser_at_a_time;
use crate::support::{CLUSTER, Scene, assert_has, borrowed, distinct};

#[test]
fn a_login_through_the_identity_provider_ends_with_a_working_kubectl() {
    let (Some(lab), Some(_)) = (Lab::start(), tools::require(Tool::Kubectl)) else { return };
    let _lock = one_browser_at_a_time();
    let mut scene = Scene::with_github(Generation::V2_12);
    let Some(issuer) = scene.add_identity_provider() else { return };
    scene.rancher.add_cluster(Cluster::new(CLUSTER, "prod").backed_by(&lab));

    let login = scene.run_login(&[]).success();
    assert_has(&login.stderr, "Logged in to");
    assert_eq!(issuer.seen().logins, 1);
    scene.assert_nothing_is_left();
    let [token] = &scene.rancher.tokens()[..] else { panic!("{:?}", scene.rancher.tokens()) };
    assert_eq!(token.ttl, Some(Duration::from_hours(30 * 24)));
    assert!(token.description.contains(", first login itself, "), "{token:?}");
    let [(_, arguments)] = &chromium::starts(&scene.person)[..] else { panic!("not one browser") };
    assert!(!arguments.contains("debugging-port") && !arguments.contains("ignore-cert"));

    scene.person.kubecred(&["kubeconfig", "sync"]).success();
    let whoami = ["--context=prod", "auth", "whoami", "-o=jsonpath={.status.userInfo.username}"];
    assert_eq!(scene.person.kubectl(&whoami).success().stdout, scene.ann.id);
    assert_has(&scene.person.kubecred(&["doctor", "--context=prod"]).stdout, ", window flow, ");
    let status = scene.person.kubecred(&["status"]).success().stdout;
    assert!(status.contains("  FLOW  ") && status.contains("  window  "), "{status}");
    let printed = [login.stderr, status, scene.log()].concat();
    assert!(!scene.rancher.secrets().iter().any(|secret| printed.contains(secret)));

    scene.person.kubecred(&["logout"]).success();
    assert!(scene.rancher.tokens().is_empty(), "{:?}", scene.rancher.tokens());
}

#[test]
fn the_first_kubectl_opens_a_real_window_of_the_installed_browser() {
    let Some(_) = tools::require(Tool::Kubectl) else { return };
    let _lock = one_browser_at_a_time();
    let mut scene = Scene::with_github(Generation::V2_15);
    let Some(screen) = Xvfb::start(&scene.person) else { return };
    let setup = Setup { display: Some(&screen.display), trusts: None };
    let Some(wrapper) = chromium::install(&mut scene.person, setup) else { return };
    // The first name that kubecred looks for, in the first folder on PATH.
    std::fs::rename(wrapper, scene.person.bin().join("google-chrome")).unwrap();
    scene.person.unset_env("KUBECRED_BROWSER");
    scene.person.set_env("SSL_CERT_FILE", scene.rancher.ca_file());
    scene.person.kubecred(&["shim", "install", "--dir", "bin"]).success();
    scene.person.write_kubeconfig(&scene.rancher.exec_kubeconfig(CLUSTER));
    scene.rancher.set_at_login_page(AtLoginPage::Waits);

    let command = scene.person.on_terminal("kubectl", &["--context=prod", "get", "--raw=/version"]);
    let mut terminal = Terminal::start(command);
    terminal.expect("Log in with");
    terminal.send_line("github");
    wait_until("the window", PATIENCE, || screen.windows(&scene.person).contains("Rancher - "));
    let profile = scene.profiles().into_iter().find(|path| path.is_dir()).unwrap();
    assert_eq!(profile.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    terminal.wait_success();
    assert_eq!(scene.rancher.token(&scene.rancher.last_cluster_token()).unwrap().user, "ann");
    assert!(!screen.windows(&scene.person).contains("Rancher - "));
    scene.assert_nothing_is_left();
}

#[test]
fn the_window_is_the_default_for_each_provider_with_no_terminal_login() {
    let _lock = one_browser_at_a_time();
    for (provider, generation) in Provider::BROWSER_ONLY.into_iter().zip(Generation::ALL.repeat(2))
    {
        let scene = Scene::with_provider(Rancher::start(generation), provider);
        let Some(scene) = scene.with_chromium() else { return };
        if generation == Generation::V2_15 {
            scene.rancher.switch_on(Switch::NoV3Tokens);
        }
        scene.run_login(&[]).success();
        assert_eq!(scene.flow(), "window", "{provider:?}");
        assert_eq!(scene.rancher.token(&scene.token(&[])).unwrap().user, "ann");
        scene.assert_nothing_is_left();
    }
}

#[test]
fn a_saml_user_can_choose_the_window_and_a_forced_single_logout_leaves_no_session() {
    let _lock = one_browser_at_a_time();
    let scene = Scene::with_provider(Rancher::start(Generation::V2_13), Provider::Okta);
    let Some(scene) = scene.with_chromium() else { return };
    scene.rancher.force_single_logout();
    scene.rancher.percent_encode_session_cookie();
    let login = scene.run_login(&["--auth-flow=window"]).success();
    assert!(!login.stderr.contains("warning"), "{login}");
    scene.assert_nothing_is_left();

    scene.person.kubecred(&["logout"]).success();
    scene.run_login(&[]).success();
    assert_eq!(chromium::starts(&scene.person).len(), 2, "the flow is remembered");

    let login = scene.start_login(&["--auth-flow=auto"]);
    wait_until("the SAML page", PATIENCE, || !scene.person.opened_urls().is_empty());
    scene.rancher.browse(&scene.person.opened_urls()[0]);
    login.wait().success();
    assert!(scene.flow().is_null());
}

#[test]
fn the_login_lasts_and_rolls_as_a_password_login_does() {
    let _lock = one_browser_at_a_time();
    for (kubeconfig, max, minutes, rolls) in
        [(60, 129_600, 60, true), (43_200, 2000, 2000, false), (0, 100_000, 100_000, false)]
    {
        let Some(scene) = Scene::with_github(Generation::V2_13).with_chromium() else { return };
        scene.rancher.set_setting(settings::KUBECONFIG_TTL, kubeconfig);
        scene.rancher.set_setting(settings::MAX_TTL, max);
        scene.run_login(&[]).success();
        assert_eq!(scene.rancher.tokens()[0].ttl, Some(Duration::from_mins(minutes)));
        let login = &scene.status()["logins"][0];
        assert_eq!(login["rolling"], rolls);
        let left = login["seconds_left"].as_u64().unwrap();
        assert!(left.abs_diff(60 * if rolls { 960 } else { minutes }) < 300, "{login}");
    }
}

#[test]
fn a_kept_profile_skips_the_identity_providers_form_until_logout() {
    let _lock = one_browser_at_a_time();
    let mut scene = Scene::with_github(Generation::V2_12);
    let Some(issuer) = scene.add_identity_provider() else { return };
    scene.run_login(&["--keep-browser-profile"]).success();
    assert_eq!((issuer.seen().forms, scene.profiles().len()), (1, 1));

    // The page waits at first, so that kubecred sees the cookie of the last session.
    scene.rancher.set_at_login_page(AtLoginPage::Waits);
    scene.rancher.clear_requests();
    let login = scene.start_login(&[]);
    let has_tried_old_session = || !scene.rancher.requests_to("GET /v3/settings").is_empty();
    wait_until("the old session's refusal", PATIENCE, has_tried_old_session);
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    login.wait().success();
    assert_eq!((issuer.seen().logins, issuer.seen().forms), (2, 1));

    scene.run_login(&["--account=second"]).success();
    assert_eq!(issuer.seen().forms, 2, "another account has another profile");
    scene.person.kubecred(&["logout", "--account=second"]).success();
    assert_eq!(scene.profiles().len(), 1);
    let logout = scene.person.kubecred(&["logout"]).success();
    assert_has(&logout.stderr, "Removed 1 kept browser profile.");
    scene.assert_nothing_is_left();
}

#[test]
fn the_window_stays_open_until_a_forced_password_change_is_finished() {
    let _lock = one_browser_at_a_time();
    let scene = Scene::with_provider(Rancher::start(Generation::V2_15), Provider::Local);
    let Some(mut scene) = scene.with_chromium() else { return };
    scene.rancher.require_password_change(&scene.ann);
    let login = scene.start_login(&["--auth-flow=window"]);
    let has_asked_again = || scene.rancher.requests_to("GET /v3/users").len() > 1;
    wait_until("the second question about the password", PATIENCE, has_asked_again);
    let [session] = &scene.rancher.tokens()[..] else { panic!("{:?}", scene.rancher.tokens()) };
    assert_eq!(session.kind.as_deref(), Some("session"));
    scene.rancher.finish_password_change(&scene.ann);
    assert_has(&login.wait().success().stderr, "Rancher asks for a new password");
    scene.assert_nothing_is_left();

    scene.person.kubecred(&["logout"]).success();
    scene.rancher.require_password_change(&scene.ann);
    scene.person.set_env("KUBECRED_PROMPT", "6s");
    assert_has(&scene.run_login(&[]).failure().stderr, "not finished in time");
    assert!(scene.rancher.tokens().is_empty(), "{:?}", scene.rancher.tokens());
}

#[test]
fn twenty_callers_at_once_open_one_window() {
    let _lock = one_browser_at_a_time();
    let Some(scene) = Scene::with_github(Generation::V2_12).with_chromium() else { return };
    scene.rancher.set_at_login_page(AtLoginPage::Waits);
    let arguments =
        scene.arguments(&["--auth-provider=github", "--cacerts", &scene.rancher.ca_file()]);
    let start = |_| {
        let command = scene.person.on_terminal("kubecred-exec", &borrowed(&arguments));
        let wiring = Wiring { pipe_stdout: true, ..Default::default() };
        Terminal::start_with(command, wiring)
    };
    let mut callers: Vec<_> = (0..20).map(start).collect();
    let is_waiting = |caller: &&Terminal| caller.transcript().contains("in another terminal");
    wait_until("19 callers", PATIENCE, || callers.iter().filter(is_waiting).count() == 19);
    scene.rancher.set_at_login_page(AtLoginPage::LogsIn);
    let tokens: Vec<_> = callers.iter_mut().map(|caller| caller.wait_success().token()).collect();
    assert_eq!((distinct(&tokens), chromium::starts(&scene.person).len()), (1, 1));
    scene.assert_nothing_is_left();
}
