//! A real Keycloak, with a realm for each test.

use std::sync::Mutex;
use std::time::Duration;

use kubecred_testbed::keycloak::{self, Browser, CLIENT_SECRET, Client, Options, Realm};
use kubecred_testbed::{PATIENCE, wait_until};

use super::{BRIEF, OFFLINE, Setting, claim, shown_address};
use crate::support::{assert_has, person};

impl Setting<Realm> {
    /// A realm with the user `ann` and `client`, whose id must be `kube`.
    fn keycloak(options: &Options<'_>, client: &Client, more: &[&str]) -> Option<Self> {
        // A Keycloak that has just started can time out if it makes several realms at once.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        keycloak::install();
        let realm = Realm::start_with(options)?;
        realm.add_user("ann");
        realm.add_client(client);
        let flags = super::flags(&realm.url(), realm.pki(), more);
        Some(Self { person: person(), issuer: realm, flags })
    }

    /// Returns what the terminal showed, whether or not the login worked.
    fn try_login(&self, browser: &Browser) -> String {
        let mut terminal = self.start_login(&[]);
        browser.browse(&shown_address(&mut terminal));
        terminal.wait();
        terminal.transcript()
    }

    fn log_in_with(&self, browser: &Browser) {
        assert_has(&self.try_login(browser), "as ann");
    }
}

fn brief_tokens() -> Options<'static> {
    let token_life = Some(Duration::from_secs(BRIEF));
    Options { token_life, revoke_refresh_token: true, ..Options::default() }
}

#[test]
fn a_device_logs_in_to_a_confidential_client_that_requires_pkce() {
    let client = Client::confidential("kube").with_device_flow().requiring_pkce();
    let flags = ["--grant-type=device-code", &format!("--oidc-client-secret={CLIENT_SECRET}")];
    let Some(setting) = Setting::keycloak(&brief_tokens(), &client, &flags) else { return };
    setting.log_in_with(&setting.issuer.browser("ann"));
    assert_eq!(claim(&setting.next_token(&setting.token()), "preferred_username"), "ann");
}

#[test]
fn logout_ends_the_offline_sessions_of_earlier_logins_too() {
    let client = Client::public("kube");
    let Some(setting) = Setting::keycloak(&Options::default(), &client, &[OFFLINE]) else { return };
    for _ in 0..3 {
        setting.log_in_with(&setting.issuer.browser("ann"));
        setting.person.kubecred(&["daemon", "stop"]).success();
    }
    assert_eq!(setting.issuer.offline_sessions("kube"), 3);
    assert!(setting.status()["logins"][0]["ends_at"].is_null());
    assert_has(&setting.person.kubecred(&["logout"]).success().stderr, "revoked 3 tokens");
    assert_eq!(setting.issuer.offline_sessions("kube"), 0);
}

#[test]
fn a_second_login_that_shares_the_firsts_session_keeps_working() {
    let Some(setting) = Setting::keycloak(&brief_tokens(), &Client::public("kube"), &[]) else {
        return;
    };
    let browser = setting.issuer.browser("ann");
    setting.log_in_with(&browser);
    setting.log_in_with(&browser);
    assert_eq!((browser.password_prompts(), setting.issuer.online_sessions("kube")), (1, 1));
    setting.next_token(&setting.token());
    setting.person.kubecred(&["logout"]).success();
    assert_eq!(setting.issuer.online_sessions("kube"), 0);
}

#[test]
fn use_extends_a_session_and_status_shows_its_end() {
    // The session would end with its first token if that were not refreshed.
    let options = Options { session_idle: Some(Duration::from_secs(BRIEF)), ..brief_tokens() };
    let Some(setting) = Setting::keycloak(&options, &Client::public("kube"), &[]) else { return };
    setting.log_in_with(&setting.issuer.browser("ann"));
    let login = || setting.status()["logins"][0].take();
    let first = login();
    assert!(first["seconds_left"].as_u64().unwrap() <= BRIEF, "{first}");
    setting.next_token(&setting.token());
    assert!(login()["ends_at"].as_str() > first["ends_at"].as_str());
    wait_until("status to show the end", PATIENCE, || login()["state"] == "ended");
    // `status` counts the idle time from when the daemon sent its last refresh, so it can show the
    // end before Keycloak reaches it. A call in that gap would extend the session.
    wait_until("Keycloak to end the session", PATIENCE, || {
        setting.issuer.online_sessions("kube") == 0
    });
    let error = setting.call(&[]).failure().stderr;
    assert_has(&error, "has ended");
    assert_has(&error, "run `kubecred login oidc --");
}

#[test]
fn a_wrong_client_secret_is_named() {
    let (client, flags) = (Client::confidential("kube"), ["--oidc-client-secret=mistyped"]);
    let Some(setting) = Setting::keycloak(&Options::default(), &client, &flags) else { return };
    let cause = "refused the client's id or secret";
    assert_has(&setting.try_login(&setting.issuer.browser("ann")), cause);
    assert_has(&setting.call(&["--grant-type=client-credentials"]).failure().stderr, cause);
    // Keycloak gives the same code when the secret is right and the client lacks the grant.
    let secret = format!("--oidc-client-secret={CLIENT_SECRET}");
    let error = setting.call(&["--grant-type=client-credentials", &secret]).failure().stderr;
    assert_has(&error, "registered for this kind of login");
}

#[test]
fn an_unsupported_algorithm_is_named() {
    let client = Client::public("kube").signing_with("ES512");
    let Some(setting) = Setting::keycloak(&Options::default(), &client, &[]) else { return };
    let shown = setting.try_login(&setting.issuer.browser("ann"));
    assert_has(&shown, "not signed with a supported algorithm, but with \"ES512\"");
}

#[test]
fn an_access_token_for_keycloaks_default_audience_is_named() {
    let (client, flags) = (Client::public("kube"), ["--oidc-use-access-token"]);
    let Some(mut setting) = Setting::keycloak(&Options::default(), &client, &flags) else { return };
    let browser = setting.issuer.browser("ann");
    assert_has(&setting.try_login(&browser), "only audience is \"account\"");
    setting.issuer.add_client(&Client::public("mapped").with_audience("cluster"));
    setting.flags.push("--oidc-client-id=mapped".into());
    setting.person.kubecred(&["logout"]).success();
    let shown = setting.try_login(&browser);
    assert!(shown.contains("as ann") && !shown.contains("only audience"), "{shown}");
}
