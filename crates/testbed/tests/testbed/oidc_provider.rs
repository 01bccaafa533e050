use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kubecred_testbed::rancher::{ApiKey, OidcClient, Switch};
use kubecred_testbed::{Generation, Rancher};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{call, request, send, text};

struct Scene {
    rancher: Rancher,
    client: OidcClient,
    session: String,
}

impl Scene {
    fn new(generation: Generation) -> Self {
        let rancher = Rancher::start(generation);
        rancher.enable_oidc_provider();
        // The redirect leads back to the double, so that the browser's last address has the code.
        let client = rancher.add_oidc_client(&(rancher.url() + "/ping"));
        let session = ApiKey { kind: Some("session"), ..ApiKey::default() };
        let session = rancher.create_key(&rancher.add_user("ann"), &session).bearer;
        Self { rancher, client, session }
    }

    fn authorize(&self, client_id: &str, session: &str) -> (Url, String) {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest("verifier"));
        let line = format!(
            "GET /oidc/authorize?response_type=code&scope=openid&client_id={client_id}\
             &redirect_uri={}&code_challenge_method=S256&code_challenge={challenge}",
            self.client.redirect_uri,
        );
        let request = request(&self.rancher, &line).header("cookie", format!("R_SESS={session}"));
        let response = request.send().unwrap();
        (response.url().clone(), response.text().unwrap())
    }

    fn code(&self) -> String {
        let (url, _) = self.authorize(&self.client.id, &self.session);
        url.query_pairs().find(|(name, _)| name == "code").unwrap().1.into_owned()
    }

    fn redeem(&self, code: &str, secret: &str) -> Value {
        let form =
            [("grant_type", "authorization_code"), ("code", code), ("code_verifier", "verifier")];
        let request = request(&self.rancher, "POST /oidc/token").form(&form);
        send(request.basic_auth(&self.client.id, Some(secret))).1
    }
}

#[test]
fn the_client_is_checked_only_once_the_browser_has_a_session() {
    let scene = Scene::new(Generation::V2_15);
    assert_eq!(scene.authorize("nosuch", "").0.path(), "/dashboard/auth/login");
    let page: Value = scene.authorize("nosuch", &scene.session).1.parse().unwrap();
    assert_eq!(page["error_description"], "OIDC client \"nosuch\" not found");
}

#[test]
fn from_2_15_a_wrong_secret_spends_the_code() {
    for (generation, is_spent) in [(Generation::V2_14, false), (Generation::V2_15, true)] {
        let scene = Scene::new(generation);
        let code = scene.code();
        assert_eq!(scene.redeem(&code, "wrong")["error_description"], "invalid client_secret");
        let second = scene.redeem(&code, &scene.client.secret);
        assert_eq!(second["error_description"] == "invalid code", is_spent, "{second}");
    }
}

#[test]
fn token_hashing_breaks_access_tokens() {
    let scene = Scene::new(Generation::V2_15);
    let tokens = scene.redeem(&scene.code(), &scene.client.secret);
    let status = |line| call(&scene.rancher, line, text(&tokens["access_token"])).0;
    assert_eq!((status("GET /v3/principals"), status("GET /v3/tokens")), (200, 401));
    scene.rancher.switch_on(Switch::TokenHashing);
    assert_eq!(status("GET /v3/principals"), 401);
}
