//! Logins through Rancher's own OIDC provider.

use std::time::Duration;

use kubecred_testbed::rancher::{OidcClient, Switch};
use kubecred_testbed::{Generation, Outcome, PATIENCE, Port, Running, wait_until};

use crate::support::{CLUSTER, Scene, assert_has};

/// A scene whose Rancher has a client, registered for the port that the person listens on.
struct IssuerScene {
    scene: Scene,
    client: OidcClient,
    _port: Port,
}

impl IssuerScene {
    fn new(generation: Generation) -> Self {
        let (mut scene, port) = (Scene::with_github(generation), Port::reserve());
        scene.rancher.enable_oidc_provider();
        let client = scene.rancher.add_oidc_client(&format!("http://localhost:{}", port.number()));
        scene.person.set_env("CATTLE_OAUTH_CALLBACK_PORT", port.number().to_string());
        scene.person.set_env("KUBECRED_OIDC_CLIENT_SECRET", &client.secret);
        Self { scene, client, _port: port }
    }

    fn start_login(&self) -> Running {
        self.scene.start_login(&["--auth-flow=issuer", "--oidc-client-id", &self.client.id])
    }

    /// Waits for page number `index` to be opened, and follows it to its end.
    fn browse(&self, index: usize) -> String {
        let Scene { person, rancher, .. } = &self.scene;
        wait_until("the page", PATIENCE, || person.opened_urls().len() > index);
        rancher.browse_with_cookies(&person.opened_urls()[index]).1
    }

    fn log_in(&self) -> Outcome {
        let login = self.start_login();
        self.browse(0);
        login.wait()
    }
}

#[test]
fn the_login_is_an_ext_token_that_outlives_the_browsers_session() {
    for generation in [Generation::V2_14, Generation::V2_15] {
        let test = IssuerScene::new(generation);
        let (login, scene) = (test.log_in().success(), &test.scene);
        let [session, token] = &scene.rancher.tokens()[..] else { panic!("not two tokens") };
        assert!(session.live, "the person's own session is left alone");
        assert!(token.ext && token.ttl == Some(Duration::from_hours(30 * 24)), "{token:?}");
        assert_eq!(scene.flow(), "issuer");
        assert_has(&login.stderr, " as ann until ");

        scene.rancher.delete_token(&session.name);
        let lease = scene.rancher.token(&scene.token(&["--cluster", CLUSTER])).unwrap();
        assert_eq!((&*lease.user, lease.cluster.as_deref()), ("ann", Some(CLUSTER)));
        let store = std::fs::read_to_string(scene.person.kubecred_home().join("store/store.json"));
        let written = [login.stderr, scene.log(), store.unwrap()].concat();
        assert!(!written.contains(&test.client.secret) && !written.contains("eyJhbGci"));

        scene.person.kubecred(&["logout"]).success();
        assert!(scene.rancher.tokens().is_empty(), "{:?}", scene.rancher.tokens());
    }
}

#[test]
fn the_flow_and_the_client_are_remembered_and_a_missing_secret_is_asked_for() {
    let mut test = IssuerScene::new(Generation::V2_14);
    test.log_in().success();
    test.scene.person.kubecred(&["logout"]).success();
    test.scene.person.unset_env("KUBECRED_OIDC_CLIENT_SECRET");
    assert_has(&test.scene.run_login(&[]).failure().stderr, "set KUBECRED_OIDC_CLIENT_SECRET");

    let mut terminal = test.scene.login_on_terminal(&[]);
    terminal.expect(&format!("Secret of client {}: ", test.client.id));
    terminal.send_line(&test.client.secret);
    test.browse(1);
    assert!(!terminal.expect("Logged in").contains(&test.client.secret));
}

#[test]
fn a_teams_config_file_can_name_the_flow_and_the_client() {
    let test = IssuerScene::new(Generation::V2_14);
    let (host, id) = (test.scene.rancher.host(), &test.client.id);
    let config = format!("[servers.\"{host}\"]\nauth-flow = 'issuer'\noidc-client-id = '{id}'\n");
    test.scene.person.write(".kubecred/config/config.toml", config);
    let login = test.scene.start_login(&[]);
    test.browse(0);
    login.wait().success();
    assert_eq!(test.scene.flow(), "issuer");
}

#[test]
fn a_server_that_cannot_offer_the_flow_says_why_before_any_browser_opens() {
    let error = |scene: &Scene| {
        let refused = scene.run_login(&["--auth-flow=issuer", "--oidc-client-id=other"]).failure();
        assert!(scene.person.opened_urls().is_empty());
        refused.stderr
    };
    let old = IssuerScene::new(Generation::V2_13);
    assert_has(&error(&old.scene), "needs Rancher 2.14 or later");
    let scene = Scene::with_github(Generation::V2_14);
    assert_has(&error(&scene), "the `oidc-provider` feature is off");
    scene.rancher.enable_oidc_provider();
    assert_has(&error(&scene), "has no OIDC clients");
    assert_has(&scene.run_login(&["--auth-flow=issuer"]).failure().stderr, "add --oidc-client-id");
}

#[test]
fn an_unregistered_redirect_is_explained() {
    let advice = "to the client's redirectURIs";
    let mut test = IssuerScene::new(Generation::V2_14);
    test.scene.person.set_env("CATTLE_OAUTH_CALLBACK_PORT", "0");
    test.scene.person.set_env("KUBECRED_PROMPT", "2s");
    let login = test.start_login();
    let page = test.browse(0);
    let errors = login.wait().failure().stderr;
    let quoted = "redirect_uri is not registered";
    assert!(page.contains(quoted) && errors.contains(quoted), "{page}\n{errors}");
    assert!(errors.trim_end().ends_with(advice), "{errors}");
}

#[test]
fn an_unknown_client_is_explained_while_the_browser_shows_the_error() {
    let mut test = IssuerScene::new(Generation::V2_15);
    test.client.id = "kubecred".into();
    test.scene.person.set_env("KUBECRED_PROMPT", "2s");
    let login = test.start_login();
    assert_has(&test.browse(0), r#"OIDC client \"kubecred\" not found"#);
    let errors = login.wait().failure().stderr;
    let advice = r#"`OIDC client "kubecred" not found`, give the client's `status.clientID`"#;
    let (while_waiting, at_the_end) = errors.split_once("not finished in time").unwrap();
    assert_has(while_waiting, advice);
    assert_has(at_the_end, advice);
    assert_eq!(test.scene.rancher.requests_to("GET /oidc/authorize").len(), 2, "the browser's own");
}

#[test]
fn a_wrong_secret_is_named_and_creates_no_token() {
    for generation in [Generation::V2_14, Generation::V2_15] {
        let mut test = IssuerScene::new(generation);
        test.scene.person.set_env("KUBECRED_OIDC_CLIENT_SECRET", "not-the-one");
        let errors = test.log_in().failure().stderr;
        assert_has(&errors, "refused the client's id or secret");
        assert_has(&errors, "invalid client_secret");
        assert_eq!(test.scene.rancher.tokens().len(), test.scene.rancher.sessions().len());
    }
}

#[test]
fn token_hashing_is_named_as_the_cause_with_the_flows_that_work() {
    let test = IssuerScene::new(Generation::V2_15);
    test.scene.rancher.switch_on(Switch::TokenHashing);
    let errors = test.log_in().failure().stderr;
    assert_has(&errors, "once the `token-hashing` feature is on");
    assert_has(&errors, "hint: use `--auth-flow window` or `--auth-flow paste`");
    assert!(!errors.contains("try again"), "{errors}");
}
