//! One test's realm: its users, clients and sessions.

use serde_json::{Value, json};

use super::browser::Browser;
use super::server::Server;
use super::settings::{Client, Options, PASSWORD};
use crate::{Lab, Pki, lab, random_text};

/// It starts with no user or client of ours, and lasts as long as the test process.
pub struct Realm {
    server: &'static Server,
    name: String,
}

impl Realm {
    /// `None`, announced as a skip, when Keycloak or Java is missing.
    pub fn start() -> Option<Self> {
        Self::start_with(&Options::default())
    }

    pub fn start_with(options: &Options<'_>) -> Option<Self> {
        let (server, name) = (Server::shared()?, random_text(12));
        server.admin("POST", "", Some(&options.representation(&name)));
        Some(Self { server, name })
    }

    /// The issuer: `https://127.0.0.1:PORT/realms/NAME`.
    pub fn url(&self) -> String {
        format!("{}/realms/{}", self.server.url(), self.name)
    }

    pub fn pki(&self) -> &Pki {
        &self.server.pki
    }

    /// The CA's path, as text for an argument list.
    pub fn ca_file(&self) -> String {
        self.pki().ca_file().display().to_string()
    }

    /// A user with the password [`PASSWORD`], who may ask for `offline_access`.
    pub fn add_user(&self, name: &str) {
        // Keycloak asks a user who lacks a full name or an address for them at the first login.
        let user = json!({
            "username": name,
            "enabled": true,
            "firstName": name,
            "lastName": "Tester",
            "email": format!("{name}@example.test"),
            "emailVerified": true,
            "credentials": [{"type": "password", "value": PASSWORD}],
        });
        self.admin("POST", "/users", Some(&user));
    }

    pub fn add_client(&self, client: &Client) {
        self.admin("POST", "/clients", Some(&client.0));
    }

    /// A browser with no cookies, in which `user` logs in when asked to.
    pub fn browser(&self, user: &str) -> Browser {
        Browser::new(self.pki(), &self.url(), user)
    }

    /// A cluster that takes this realm's tokens for `audience`, as the user `oidc:NAME`. It finds
    /// the issuer some seconds after its start, so wait until it accepts a first token.
    pub fn lab(&self, audience: &str) -> Option<Lab> {
        Lab::start_with(lab::Options {
            api_server_flags: vec![
                format!("--oidc-issuer-url={}", self.url()),
                format!("--oidc-client-id={audience}"),
                "--oidc-username-claim=preferred_username".to_owned(),
                "--oidc-username-prefix=oidc:".to_owned(),
                "--oidc-signing-algs=RS256,PS256,ES256".to_owned(),
            ],
            oidc_ca: Some(self.pki().ca_pem().to_owned()),
            ..lab::Options::default()
        })
    }

    /// Posts a form to an endpoint such as `token`, `auth/device` or `revoke`.
    pub fn post(&self, endpoint: &str, form: &[(&str, &str)]) -> (u16, Value) {
        let url = format!("{}/protocol/openid-connect/{endpoint}", self.url());
        let response = self.pki().client().post(url).form(form).send().expect("reach Keycloak");
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    /// How many online sessions use `client`.
    pub fn online_sessions(&self, client: &str) -> usize {
        self.sessions(client, "user-sessions").len()
    }

    pub fn offline_sessions(&self, client: &str) -> usize {
        self.sessions(client, "offline-sessions").len()
    }

    /// Ends the online sessions that use `client`, as an administrator might.
    pub fn end_online_sessions(&self, client: &str) {
        for id in self.sessions(client, "user-sessions") {
            self.admin("DELETE", &format!("/sessions/{id}"), None);
        }
    }

    pub fn end_offline_sessions(&self, client: &str) {
        for id in self.sessions(client, "offline-sessions") {
            self.admin("DELETE", &format!("/sessions/{id}?isOffline=true"), None);
        }
    }

    /// Any call of the admin API below this realm, which must succeed. `PUT` to `""` changes the
    /// realm's settings.
    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: Option<&Value>) -> Value {
        self.server.admin(method, &format!("/{}{path}", self.name), body)
    }

    fn sessions(&self, client: &str, collection: &str) -> Vec<String> {
        let found = self.ids(&format!("/clients?clientId={client}"));
        let id = found.first().unwrap_or_else(|| panic!("no client {client}"));
        self.ids(&format!("/clients/{id}/{collection}"))
    }

    fn ids(&self, path: &str) -> Vec<String> {
        let list = self.admin("GET", path, None);
        let entries = list.as_array().expect("a list").iter();
        entries.map(|entry| entry["id"].as_str().expect("an id").to_owned()).collect()
    }
}
