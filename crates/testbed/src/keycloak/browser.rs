//! Plays the person at Keycloak's login, consent and device pages.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::blocking::{Client, RequestBuilder, Response};
use url::Url;

use super::settings::PASSWORD;
use crate::{PATIENCE, Pki};

/// More pages than any login has. Keycloak answers a refused form with the same form.
const MAX_PAGES: usize = 12;

/// It keeps its cookies, so a second login finds the first one's session.
pub struct Browser {
    client: Client,
    issuer: Url,
    user: String,
    cookies: Mutex<BTreeMap<String, String>>,
    password_prompts: AtomicUsize,
}

impl Browser {
    pub(super) fn new(pki: &Pki, issuer: &str, user: &str) -> Self {
        let client = Client::builder()
            .tls_certs_only([pki.root()])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .timeout(PATIENCE);
        Self {
            client: client.build().expect("build an HTTP client"),
            issuer: Url::parse(issuer).expect("a URL"),
            user: user.to_owned(),
            cookies: Mutex::default(),
            password_prompts: AtomicUsize::new(0),
        }
    }

    /// Logs in at `address`, agrees to everything, and follows the redirect to the callback if
    /// there is one. A device's address must hold its code.
    #[track_caller]
    pub fn browse(&self, address: &str) {
        if let Some(callback) = self.sign_in(address) {
            let on_loopback = matches!(callback.host_str(), Some("127.0.0.1" | "localhost"));
            assert!(on_loopback, "{callback} is not a callback");
            self.client.get(callback).send().expect("reach the callback");
        }
    }

    /// Logs in at `address`, and returns the redirect that leaves Keycloak, if there is one.
    #[track_caller]
    pub fn sign_in(&self, address: &str) -> Option<Url> {
        self.visit(address, "", "accept")
    }

    /// Types a device's code into the page at `address`, logs in and agrees.
    #[track_caller]
    pub fn enter_device_code(&self, address: &str, user_code: &str) {
        assert_eq!(self.visit(address, user_code, "accept"), None, "not a device login");
    }

    /// Like [`sign_in`](Self::sign_in), but answers No on the consent page.
    #[track_caller]
    pub fn refuse_consent(&self, address: &str) -> Option<Url> {
        self.visit(address, "", "cancel")
    }

    /// How often the password was asked for.
    pub fn password_prompts(&self) -> usize {
        self.password_prompts.load(Ordering::Relaxed)
    }

    #[track_caller]
    fn visit(&self, address: &str, user_code: &str, consent_button: &str) -> Option<Url> {
        let mut url = Url::parse(address).expect("a URL");
        assert_eq!(url.origin(), self.issuer.origin(), "{address} is not Keycloak's");
        let mut request = self.client.get(url.clone());
        let mut page = String::new();
        for _ in 0..MAX_PAGES {
            let response = self.send(request);
            if let Some(location) = response.headers().get("location") {
                url = url.join(location.to_str().expect("a location")).expect("a location");
                if url.origin() != self.issuer.origin() {
                    return Some(url);
                }
                request = self.client.get(url.clone());
                continue;
            }
            let status = response.status();
            page = response.text().expect("read the page");
            assert_eq!(status, 200, "{url}: {page}");
            url = url.join(&attribute_after(&page, "<form", "action")?).expect("a form's action");
            let post = self.client.post(url.clone());
            request = if page.contains("name=\"password\"") {
                self.password_prompts.fetch_add(1, Ordering::Relaxed);
                post.form(&[("username", self.user.as_str()), ("password", PASSWORD)])
            } else if page.contains("name=\"device_user_code\"") {
                post.form(&[("device_user_code", user_code)])
            } else {
                let code = attribute_after(&page, "name=\"code\"", "value");
                let code = code.unwrap_or_else(|| panic!("an unknown form: {page}"));
                post.form(&[("code", code.as_str()), (consent_button, "")])
            };
        }
        panic!("the login did not end after {MAX_PAGES} pages: {page}");
    }

    fn send(&self, request: RequestBuilder) -> Response {
        let mut cookies = self.cookies.lock().unwrap();
        let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        // The device page shares its address with a JSON endpoint, and `Accept` chooses between them.
        let request = request.header("accept", "text/html");
        let response = request.header("cookie", pairs.join("; ")).send().expect("reach Keycloak");
        let set = response.headers().get_all("set-cookie").iter();
        let set = set.filter_map(|it| it.to_str().ok()?.split(';').next()?.split_once('='));
        cookies.extend(set.map(|(name, value)| (name.to_owned(), value.to_owned())));
        // Keycloak empties a cookie when it expires it.
        cookies.retain(|_, value| !value.is_empty());
        response
    }
}

/// The value of the first attribute `name` after `marker`.
fn attribute_after(page: &str, marker: &str, name: &str) -> Option<String> {
    let rest = page.split_once(marker)?.1.split_once(&format!("{name}=\""))?.1;
    Some(rest.split('"').next()?.replace("&amp;", "&"))
}
