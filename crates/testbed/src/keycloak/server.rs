//! The one Keycloak process that all tests of a test process share.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::ensure;
use reqwest::blocking::{Client, Response};
use serde_json::Value;

use super::distribution::{self, ADMIN, DATABASE};
use crate::port::Port;
use crate::terminal::in_new_session;
use crate::{Pki, holds_within, tools};

/// A start takes a quarter of a minute on an idle machine, and far longer beside a compiler.
const START_DEADLINE: Duration = Duration::from_mins(5);

/// Nothing drops a static, so this script cleans up: its standard input closes when the test
/// process ends, however it ends. `set -m` gives `kc.sh` and its Java a process group of their own.
const SUPERVISOR: &str = r#"
set -m
folder=$1
shift
{ "$@"; : >"$folder/exited"; } </dev/null &
read -r _
[ -e "$folder/exited" ] || kill -KILL -- "-$!"
wait
rm -rf -- "$folder"
"#;

pub(super) struct Server {
    _supervisor: Child,
    port: Port,
    pub pki: Pki,
    client: Client,
}

impl Server {
    /// `None`, announced as a skip, when Keycloak or Java is missing.
    pub fn shared() -> Option<&'static Self> {
        // A failure is kept too, so that each later test does not wait for it again.
        static SERVER: OnceLock<anyhow::Result<Server>> = OnceLock::new();
        let Some(home) = distribution::find() else {
            tools::skip("Java and Keycloak");
            return None;
        };
        match SERVER.get_or_init(|| Self::start(&home)) {
            Ok(server) => Some(server),
            Err(error) => panic!("Keycloak did not start: {error:#}"),
        }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port.number())
    }

    /// Calls `/admin/realms` plus `path`, and asserts success. An empty reply is `Null`.
    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: Option<&Value>) -> Value {
        let url = format!("{}/admin/realms{path}", self.url());
        let mut request = self.client.request(method.parse().expect("an HTTP method"), url);
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.bearer_auth(self.admin_token()).send().expect("reach Keycloak");
        let (status, text) = (response.status(), response.text().expect("read Keycloak's reply"));
        assert!(status.is_success(), "{method} {path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// A token lasts a minute and knows no later realm, so each call takes a new one.
    fn admin_token(&self) -> String {
        let form = [
            ("grant_type", "password"),
            ("client_id", "admin-cli"),
            ("username", ADMIN),
            ("password", ADMIN),
        ];
        let request = self.client.post(self.url() + "/realms/master/protocol/openid-connect/token");
        let reply: Value = request.form(&form).send().and_then(Response::json).expect("log in");
        reply["access_token"].as_str().unwrap_or_else(|| panic!("no token in {reply}")).to_owned()
    }

    fn start(home: &Path) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("keycloak-").tempdir()?.keep();
        fs::copy(home.join(DATABASE), folder.join("keycloakdb.mv.db"))?;
        let (port, pki) = (Port::reserve(), Pki::generate().moved_to(&folder)?);
        let log = File::create(folder.join("log"))?;
        let database = format!("jdbc:h2:file:{}/keycloakdb;NON_KEYWORDS=VALUE", folder.display());
        let mut command = distribution::command("bash");
        command
            .args(["-c", SUPERVISOR, "keycloak"])
            .arg(&folder)
            .arg(home.join("bin/kc.sh"))
            .args(["start", "--optimized", "--cache=local"])
            .args(["--http-host=127.0.0.1", "--http-enabled=false"])
            .arg(format!("--https-port={}", port.number()))
            .arg(format!("--hostname=https://127.0.0.1:{}", port.number()))
            .env("KC_HTTPS_CERTIFICATE_FILE", pki.certificate_file())
            .env("KC_HTTPS_CERTIFICATE_KEY_FILE", pki.key_file())
            .env("KC_DB_URL", database)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log);
        // A signal to the tests' process group must leave the supervisor alive to clean up.
        in_new_session(&mut command, None);
        let server = Self { _supervisor: command.spawn()?, port, client: pki.client(), pki };

        let discovery = server.url() + "/realms/master/.well-known/openid-configuration";
        let mut is_up = false;
        holds_within(START_DEADLINE, || {
            is_up = server.client.get(&discovery).send().is_ok_and(|reply| reply.status() == 200);
            is_up || folder.join("exited").exists()
        });
        ensure!(is_up, "{}", fs::read_to_string(folder.join("log"))?);
        Ok(server)
    }
}
