//! What a test can do to the double's login page and OIDC provider.

use std::collections::HashMap;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use url::Url;

use super::dashboard_state::OidcProvider;
use super::{AtLoginPage, OidcClient, Rancher, TokenInfo, User};
use crate::{PATIENCE, random_text};

impl Rancher {
    pub fn set_at_login_page(&self, action: AtLoginPage) {
        self.state().dashboard.person = action;
    }

    /// The login page sends people to this issuer. Its subject is the name of a user here.
    #[cfg(unix)]
    pub fn use_identity_provider(&self, issuer: &crate::oidc::Issuer) {
        use super::dashboard::{CLIENT_ID, CLIENT_SECRET, redirect_uri};

        issuer.add_web_client(CLIENT_ID, CLIENT_SECRET, &redirect_uri(&self.url()));
        let client = reqwest::Client::builder().tls_certs_only([issuer.pki().root()]).no_proxy();
        let client = client.pool_max_idle_per_host(0).build().expect("build an HTTP client");
        self.state().dashboard.identity_provider = Some((issuer.url(), client));
    }

    pub fn percent_encode_session_cookie(&self) {
        self.state().dashboard.encodes_cookie = true;
    }

    /// A plain logout answers 500, as when SAML single logout is forced.
    pub fn force_single_logout(&self) {
        self.state().dashboard.forces_single_logout = true;
    }

    /// The dashboard sessions that have not been deleted.
    pub fn sessions(&self) -> Vec<TokenInfo> {
        self.tokens().into_iter().filter(|it| it.kind.as_deref() == Some("session")).collect()
    }

    /// After the login the browser has its session, and waits on the page for a new password.
    pub fn require_password_change(&self, user: &User) {
        self.state().must_change_password.insert(user.id.clone());
    }

    /// Acts as the person who submits the new password.
    pub fn finish_password_change(&self, user: &User) {
        self.state().must_change_password.remove(&user.id);
    }

    /// Turns the `oidc-provider` feature on.
    pub fn enable_oidc_provider(&self) {
        let key = KeyPair::generate(KeySize::Rsa2048).expect("generate a key");
        self.state().dashboard.oidc_provider = Some(OidcProvider {
            key,
            clients: Vec::new(),
            codes: HashMap::new(),
            access_tokens: HashMap::new(),
            refresh_tokens: HashMap::new(),
        });
    }

    pub fn add_oidc_client(&self, redirect_uri: &str) -> OidcClient {
        let client = OidcClient {
            id: format!("client-{}", random_text(10)),
            secret: format!("secret-{}", random_text(56)),
            redirect_uri: redirect_uri.to_owned(),
        };
        let mut state = self.state();
        let provider = state.dashboard.oidc_provider.as_mut().expect("the feature is on");
        provider.clients.push(client.clone());
        client
    }

    /// Like [`browse`](Self::browse), in a browser that keeps the session cookie.
    pub fn browse_with_cookies(&self, url: &str) -> (u16, String) {
        let client = reqwest::blocking::Client::builder().tls_certs_only([self.pki.root()]);
        let client = client.no_proxy().redirect(reqwest::redirect::Policy::none());
        let client = client.timeout(PATIENCE).build().expect("build an HTTP client");
        let (mut url, mut cookie) = (Url::parse(url).expect("a URL"), String::new());
        loop {
            let is_local = matches!(url.host_str(), Some("127.0.0.1" | "localhost"));
            assert!(is_local, "{url} is not part of the test bed");
            let response = client.get(url.clone()).header("cookie", &cookie).send();
            let response = response.expect("open the page");
            let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok());
            if let Some(new) = header("set-cookie").and_then(|it| it.split(';').next()) {
                new.clone_into(&mut cookie);
            }
            match header("location") {
                Some(location) => url = url.join(location).expect("a location"),
                None => return (response.status().as_u16(), response.text().expect("a page")),
            }
        }
    }
}
