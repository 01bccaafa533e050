//! The `oidc` source, against two real issuers and a real cluster.

mod cluster;
mod ended_logins;
mod export;
mod guard;
mod jobs;
mod keycloak;
mod logins;
mod other_issuers;
mod refresh;

use std::collections::BTreeSet;
use std::time::Duration;

use kubecred_testbed::oidc::{self, Issuer};
use kubecred_testbed::{Outcome, PATIENCE, Person, Pki, Terminal, wait_until};
use serde_json::Value;

use crate::support::{borrowed, files_under, person};

pub const OFFLINE: &str = "--oidc-extra-scope=offline_access";
const HOUR: u64 = 3600;
/// Long enough for a starved machine to use a token, and short enough to wait for the next.
pub const BRIEF: u64 = 12;

/// An issuer and a person. The person's daemon stops first.
struct Setting<I = Issuer> {
    person: Person,
    issuer: I,
    flags: Vec<String>,
}

impl Setting {
    /// Tokens last `life` seconds. `more` follows the flags of the public client.
    fn new(life: u64, more: &[&str]) -> Option<Self> {
        oidc::install();
        let issuer = Issuer::start(Duration::from_secs(life))?;
        let flags = flags(&issuer.url(), issuer.pki(), more);
        Some(Self { person: person(), issuer, flags })
    }

    fn logged_in(life: u64) -> Option<Self> {
        let setting = Self::new(life, &[OFFLINE])?;
        setting.log_in();
        Some(setting)
    }

    /// Returns what the terminal showed.
    fn log_in(&self) -> String {
        self.finish(&mut self.start_login(&[]))
    }

    fn finish(&self, terminal: &mut Terminal) -> String {
        self.issuer.browse(&shown_address(terminal));
        terminal.wait_success();
        terminal.transcript()
    }

    #[track_caller]
    fn assert_one_login_and_no_reuse(&self) {
        let seen = self.issuer.seen();
        assert_eq!(seen.logins, 1);
        assert_eq!(BTreeSet::from_iter(&seen.refreshes).len(), seen.refreshes.len(), "{seen:?}");
    }

    /// The names of kubecred's files that hold `secret`.
    fn files_with(&self, secret: &str) -> Vec<String> {
        let mut files = files_under(&self.person.kubecred_home());
        files.retain(|it| {
            String::from_utf8_lossy(&std::fs::read(it).unwrap_or_default()).contains(secret)
        });
        files.iter().map(|it| it.file_name().unwrap().to_string_lossy().into_owned()).collect()
    }
}

impl<I> Setting<I> {
    fn arguments<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&borrowed(&self.flags), more].concat()
    }

    fn start_login(&self, more: &[&str]) -> Terminal {
        let arguments = [&["login"], &self.arguments(more)[..]].concat();
        Terminal::start(self.person.on_terminal("kubecred", &arguments))
    }

    fn call(&self, more: &[&str]) -> Outcome {
        self.person.plugin(&self.arguments(more))
    }

    fn token(&self) -> String {
        self.call(&[]).success().token()
    }

    /// Calls until the token is another than `before`.
    fn next_token(&self, before: &str) -> String {
        let mut token = String::new();
        wait_until("a renewal", PATIENCE, || {
            token = self.token();
            token != before
        });
        token
    }

    /// Calls until one fails with `text` in its error, and returns the error.
    fn failure_with(&self, text: &str) -> String {
        let mut error = String::new();
        wait_until(text, PATIENCE, || {
            error = self.call(&[]).stderr;
            error.contains(text)
        });
        error
    }

    fn status(&self) -> Value {
        self.person.kubecred(&["status", "-o", "json"]).success().json()
    }
}

/// The arguments for the client `kube`, followed by `more`.
pub fn flags(issuer_url: &str, pki: &Pki, more: &[&str]) -> Vec<String> {
    let mut flags = vec![
        "oidc".into(),
        format!("--oidc-issuer-url={issuer_url}"),
        "--oidc-client-id=kube".into(),
        format!("--certificate-authority={}", pki.ca_file().display()),
        "--listen-address=127.0.0.1:0".into(),
    ];
    flags.extend(more.iter().map(|&flag| flag.to_owned()));
    flags
}

fn shown_address(terminal: &mut Terminal) -> String {
    terminal.expect("in a browser");
    terminal.expect("\n");
    terminal.expect("\n").trim().to_owned()
}

fn claim(token: &str, name: &str) -> Value {
    oidc::read_token(token).1[name].take()
}
