//! A real OIDC issuer: npm's `oidc-provider`, with rotating refresh tokens.
//!
//! Its clients are `kube` (public), `confidential`, and `robot` (client credentials, whose tokens
//! are for the audience `kube`). The first two take a redirect to any port of `http://localhost`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::port::Port;
use crate::{Lab, PATIENCE, Pki, holds_within, lab, node, tools, wait_until};

const PACKAGES: [&str; 2] = ["oidc-provider@9.16.1", "jose@6.3.1"];

/// The secret of `confidential` and `robot`, with characters that must be encoded.
pub const CLIENT_SECRET: &str = "s3cret+/=:%41 of-a-client";

/// Stopped on drop.
pub struct Issuer {
    server: Child,
    port: Port,
    pki: Pki,
    client: Client,
    /// The browser's, so that a second login finds the first one's session.
    cookies: Mutex<BTreeMap<String, String>>,
}

/// What the issuer has been asked for.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub logins: usize,
    /// How often a browser was shown the login form.
    pub forms: usize,
    /// How often a client broke off a TLS handshake, as one does that distrusts the certificate.
    pub failed_handshakes: usize,
    /// Every refresh token that was presented, accepted or not.
    pub refreshes: Vec<String>,
    pub revoked: usize,
    pub client_tokens: usize,
    pub job_tokens: usize,
    /// Every refresh token that was handed out.
    pub secrets: Vec<String>,
    /// When each poll for a device's login came, in milliseconds.
    pub device_polls: Vec<u64>,
    /// How often a client secret was refused for the way in which it was sent.
    pub refused_secrets: usize,
    /// The `client_secret` form field of each request for a device code.
    pub device_secrets: Vec<String>,
}

/// Installs the pinned issuer and Node if the cache lacks them. A failure is reported on stderr, and the
/// tests that need it are then skipped.
pub fn install() {
    node::install();
    if let Err(error) = try_install() {
        let _ = writeln!(io::stderr(), "could not install {} with npm: {error:#}", PACKAGES[0]);
    }
}

fn prefix() -> PathBuf {
    tools::cache_folder().join(PACKAGES[0].replace('@', "-"))
}

fn try_install() -> anyhow::Result<PathBuf> {
    tools::cached(prefix(), |prefix| node::install_packages(prefix, &PACKAGES))
}

impl Issuer {
    /// Its tokens last `life`. `None`, announced as a skip, when it or node is missing.
    pub fn start(life: Duration) -> Option<Self> {
        let Some(node) = node::find().filter(|_| prefix().join(tools::INSTALLED).exists()) else {
            tools::skip("node and oidc-provider");
            return None;
        };
        let (port, pki) = (Port::reserve(), Pki::generate());
        let settings = json!({
            "port": port.number(),
            "certificate": pki.certificate_file(),
            "key": pki.key_file(),
            "life": life.as_secs(),
            "secret": CLIENT_SECRET,
        });
        let log = tempfile::NamedTempFile::new().expect("create a log");
        let server = Command::new(node)
            .args(["--input-type=module", "--eval", include_str!("server.mjs")])
            .env("SETTINGS", settings.to_string())
            .current_dir(prefix())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log.reopen().expect("open the log"))
            .spawn()
            .expect("start node");
        let client = Client::builder()
            .tls_certs_only([pki.root()])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .timeout(PATIENCE);
        let client = client.build().expect("build an HTTP client");
        let mut issuer = Self { server, port, pki, client, cookies: Mutex::default() };
        let mut is_up = false;
        holds_within(PATIENCE, || {
            is_up = issuer.client.get(issuer.url() + "/jwks").send().is_ok();
            is_up || !matches!(issuer.server.try_wait(), Ok(None))
        });
        assert!(
            is_up,
            "the issuer did not start:\n{}",
            fs::read_to_string(log).unwrap_or_default()
        );
        Some(issuer)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port.number())
    }

    pub fn pki(&self) -> &Pki {
        &self.pki
    }

    /// What `ACTIONS_ID_TOKEN_REQUEST_URL` would be. The request token `job-NAME` is that subject.
    pub fn job_token_url(&self) -> String {
        self.url() + "/job-token?api-version=2.0"
    }

    /// A cluster that takes this issuer's tokens for `kube`, as the user `oidc:SUBJECT`.
    pub fn lab(&self) -> Option<Lab> {
        let flags = ["client-id=kube", "username-claim=sub", "username-prefix=oidc:"];
        let flags =
            flags.map(str::to_owned).into_iter().chain([format!("issuer-url={}", self.url())]);
        let lab = Lab::start_with(lab::Options {
            api_server_flags: flags.map(|flag| format!("--oidc-{flag}")).collect(),
            oidc_ca: Some(self.pki.ca_pem().to_owned()),
            ..lab::Options::default()
        })?;
        let token = self.sign("probe", "kube", 3600);
        wait_until("the cluster to discover the issuer", PATIENCE, || {
            lab.request_as(&token, "GET", "/api", None).0 == 200
        });
        Some(lab)
    }

    pub fn seen(&self) -> Seen {
        serde_json::from_value(self.control("seen", &json!({}))).expect("read the counts")
    }

    /// A token as a CI system would sign it. A negative life has ended already.
    pub fn sign(&self, subject: &str, audience: &str, seconds: i64) -> String {
        let token =
            self.control("sign", &json!({"sub": subject, "aud": audience, "seconds": seconds}));
        token.as_str().expect("a token").to_owned()
    }

    /// Signs with a new key from now on, and returns its id.
    pub fn rotate_key(&self, keep_old: bool) -> String {
        let id = self.control("rotate", &json!({"keepOld": keep_old}));
        id.as_str().expect("a key id").to_owned()
    }

    /// From now on it offers `client_secret_post`, and refuses a secret in a header.
    pub fn take_secrets_in_form_only(&self) {
        self.control("secrets-in-form", &json!({}));
    }

    /// `keys-down`, `slow-down`; or, after a refresh token is spent, `bad-signature`,
    /// `no-id-token` or `lost-reply`. These imitate other issuers: `form-only` and `header-only`
    /// (for the client secret, whatever discovery says), `no-openid` and `leading-zero`.
    pub fn set_fault(&self, fault: Option<&str>) {
        self.control("set", &json!({"fault": fault}));
    }

    /// Answers every token request with this status and OAuth `error`, until `None` is given.
    pub fn set_refusal(&self, refusal: Option<(u16, &str)>) {
        let refusal = refusal.map(|(status, error)| json!({"status": status, "error": error}));
        self.control("set", &json!({"refusal": refusal}));
    }

    /// Makes the token endpoint answer every request with this status and body. `None` ends that.
    pub fn script_token_reply(&self, reply: Option<(u16, Value)>) {
        let reply = reply.map(|(status, body)| json!({"status": status, "body": body}));
        self.control("set", &json!({"reply": reply}));
    }

    /// Registers a confidential web client.
    pub fn add_web_client(&self, id: &str, secret: &str, redirect_uri: &str) {
        let client =
            json!({"client_id": id, "client_secret": secret, "redirect_uris": [redirect_uri]});
        self.control("add-client", &client);
    }

    /// The login form sets this cookie and reloads, until `None` is given.
    pub fn hold_at_form(&self, cookie: Option<&str>) {
        self.control("set", &json!({"formCookie": cookie}));
    }

    /// Who logs in next, in a browser with no session. At first it is `ann`.
    pub fn set_user(&self, name: &str) {
        self.cookies.lock().unwrap().clear();
        self.control("set", &json!({"user": name}));
    }

    /// Makes every existing grant somebody else's.
    pub fn reassign_grants(&self, name: &str) {
        self.control("rename", &json!({"accountId": name}));
    }

    /// Ends every session and grant, as an administrator might.
    pub fn end_grants(&self) {
        self.control("end-grants", &json!({}));
    }

    /// Whether a refresh token of the client `kube` works. It is spent if it does.
    pub fn accepts_refresh_token(&self, token: &str) -> bool {
        let form =
            [("grant_type", "refresh_token"), ("client_id", "kube"), ("refresh_token", token)];
        self.send(self.client.post(self.url() + "/token").form(&form)).status() == 200
    }

    /// Acts as the person: logs in at `address`, and follows the redirect to the callback.
    pub fn browse(&self, address: &str) {
        if let Some(callback) = self.sign_in(address) {
            assert_eq!(callback.host_str(), Some("localhost"), "{callback} is not a callback");
            self.client.get(callback).send().expect("reach the callback");
        }
    }

    /// Logs in at `address`, and returns the redirect that leaves the issuer, if there is one.
    pub fn sign_in(&self, address: &str) -> Option<Url> {
        let mut url = Url::parse(address).expect("a URL");
        let origin = Url::parse(&self.url()).expect("a URL").origin();
        assert_eq!(url.origin(), origin, "{address} is not this issuer's");
        let mut request = self.client.get(url.clone());
        loop {
            let response = self.send(request);
            if let Some(location) = response.headers().get("location") {
                url = url.join(location.to_str().expect("a location")).expect("a location");
                if url.origin() != origin {
                    return Some(url);
                }
                request = self.client.get(url.clone());
                continue;
            }
            let (status, page) = (response.status(), response.text().expect("read the page"));
            assert_eq!(status, 200, "{url}: {page}");
            // The only form is the one that confirms a device's code.
            let field =
                |name| page.split_once(&format!("\"{name}\" value=\""))?.1.split('"').next();
            let form =
                [("xsrf", field("xsrf")?), ("user_code", field("user_code")?), ("confirm", "yes")];
            request = self.client.post(self.url() + "/device").form(&form);
        }
    }

    fn send(&self, request: RequestBuilder) -> Response {
        let mut cookies = self.cookies.lock().unwrap();
        let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let response = request.header("cookie", pairs.join("; ")).send().expect("reach the issuer");
        let set = response.headers().get_all("set-cookie").iter();
        let set = set.filter_map(|it| it.to_str().ok()?.split(';').next()?.split_once('='));
        cookies.extend(set.map(|(name, value)| (name.to_owned(), value.to_owned())));
        response
    }

    fn control(&self, action: &str, body: &Value) -> Value {
        let request = self.client.post(format!("{}/test/{action}", self.url())).json(body);
        request.send().and_then(Response::json).expect("control the issuer")
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The header and the claims of a token, unchecked.
pub fn read_token(token: &str) -> (Value, Value) {
    let read = jsonwebtoken::dangerous::insecure_decode(token).expect("a JSON Web Token");
    (json!(read.header), read.claims)
}

/// How many seconds a token has left.
pub fn seconds_left(token: &str) -> i64 {
    read_token(token).1["exp"].as_i64().expect("an expiry") - jiff::Timestamp::now().as_second()
}
