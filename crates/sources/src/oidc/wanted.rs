//! The order that the flags of `oidc` make, for a person or a client.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::ValueEnum;
use kubecred_protocol::{Basis, Call, Key, Label, Problem, Secret, variables};

use super::arguments::{Arguments, GrantType, Tls};
use super::{NAME, Particulars};
use crate::http::Trust;
use crate::rancher::DEFAULT_ACCOUNT;
use crate::{Order, input};

pub struct Wanted {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    /// Those beside `openid`.
    pub scopes: BTreeSet<String>,
    pub parameters: BTreeMap<String, String>,
    /// `None` inherits the login's.
    pub trust: Option<Trust>,
    pub min_ttl: Duration,
    pub flags: Arguments,
    pub call: Call,
}

impl Wanted {
    pub fn order(mut flags: Arguments, min_ttl: Duration, call: &Call) -> Result<Order, Problem> {
        let client_secret = match flags.oidc_client_secret.take() {
            Some(secret) if !secret.expose().is_empty() => Some(secret),
            _ => input::secret_variable(call, variables::OIDC_CLIENT_SECRET)?,
        };
        let scopes = flags.oidc_extra_scope.iter().flat_map(|it| it.split_whitespace());
        let parameters = flags.oidc_auth_request_extra_params.iter().flat_map(|it| it.0.clone());
        let wanted = Self {
            issuer: flags.oidc_issuer_url.take().unwrap_or_default(),
            client_id: flags.oidc_client_id.take().unwrap_or_default(),
            client_secret,
            scopes: scopes.filter(|scope| *scope != "openid").map(str::to_owned).collect(),
            parameters: parameters.collect(),
            trust: flags.tls.trust(call)?,
            min_ttl,
            flags,
            call: call.clone(),
        };
        let label = Label {
            source: NAME.into(),
            server: wanted.place().into(),
            account: wanted.flags.account.clone(),
            scope: wanted.client_id.clone(),
        };
        let mut identity = Key::of("oidc")
            .and(&wanted.issuer)
            .and(&wanted.client_id)
            .and(serde_json::json!([wanted.scopes, wanted.parameters]).to_string())
            .and([u8::from(wanted.flags.oidc_use_access_token)])
            .and(&label.account);
        if let Some(folder) = wanted.cache_folder() {
            identity = identity.and("folder").and(folder.as_os_str().as_encoded_bytes());
        }
        let trust = wanted.trust.as_ref().map(|trust| trust.canonical().to_owned());
        if wanted.flags.grant_type == GrantType::ClientCredentials {
            let secret = wanted.client_secret.as_ref().ok_or_else(|| {
                Problem::lasting("the client-credentials grant needs the client's secret")
                    .hint("set KUBECRED_OIDC_CLIENT_SECRET or KUBECRED_OIDC_CLIENT_SECRET_FILE")
            })?;
            let key = identity.and("client").and(secret.expose()).and_maybe(trust).finish();
            let mut order = Order::new(key, label, Particulars::Client(wanted));
            (order.guessable, order.checkable) = (true, super::check::names_cluster(call));
            return Ok(order);
        }
        // One lease to a login means one flight, so no refresh token is ever sent by two.
        let login = identity.clone().and("login").finish();
        let key = identity.and("lease").finish();
        let mut order = Order::new(key, label, Particulars::Person(wanted));
        (order.basis, order.trust) = (Basis::Personal(login), trust);
        Ok(order)
    }

    /// The issuer, as messages name it.
    pub fn place(&self) -> &str {
        self.issuer.trim_start_matches("https://")
    }

    /// `--token-cache-dir`, in one spelling.
    fn cache_folder(&self) -> Option<PathBuf> {
        let given = self.flags.token_cache_dir.as_ref().filter(|it| !it.is_empty());
        given.map(|folder| self.call.path(folder).components().collect())
    }

    /// The flags again, without the secret, and fit to be run from any folder.
    pub fn login_arguments(&self) -> Vec<String> {
        let Arguments { browser, tls, grant_type, account, .. } = &self.flags;
        let mut words = vec![NAME.to_owned()];
        let mut push = |name: &str, value: &dyn ToString| {
            words.push(format!("--{name}={}", value.to_string()));
        };
        push("oidc-issuer-url", &self.issuer);
        push("oidc-client-id", &self.client_id);
        for scope in &self.scopes {
            push("oidc-extra-scope", scope);
        }
        for (name, value) in &self.parameters {
            push("oidc-auth-request-extra-params", &format!("{name}={value}"));
        }
        for address in &browser.listen_address {
            push("listen-address", address);
        }
        for path in tls.certificate_authority.iter().filter(|it| !it.is_empty()) {
            push("certificate-authority", &self.call.path(path).display());
        }
        for data in &tls.certificate_authority_data {
            push("certificate-authority-data", data);
        }
        let grant = grant_type.to_possible_value().filter(|_| *grant_type != GrantType::default());
        let optional = [
            ("grant-type", &grant.map(|it| it.get_name().to_owned())),
            ("account", &Some(account.clone()).filter(|it| it != DEFAULT_ACCOUNT)),
            ("token-cache-dir", &self.cache_folder().map(|it| it.display().to_string())),
            ("oidc-redirect-url", &browser.oidc_redirect_url),
            ("oidc-redirect-url-hostname", &browser.oidc_redirect_url_hostname),
            ("oidc-redirect-url-authcode-keyboard", &browser.oidc_redirect_url_authcode_keyboard),
            ("oidc-pkce-method", &browser.oidc_pkce_method),
        ];
        for (name, value) in optional {
            value.as_ref().inspect(|value| push(name, value));
        }
        let switches = [
            ("--oidc-use-access-token", self.flags.oidc_use_access_token),
            ("--skip-open-browser", browser.skip_open_browser),
            ("--insecure-skip-tls-verify", tls.insecure_skip_tls_verify),
            ("--ask-client-secret", self.client_secret.is_some() || self.flags.ask_client_secret),
        ];
        words.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(it, _)| (*it).to_owned()));
        words
    }
}

impl Tls {
    pub fn trust(&self, call: &Call) -> Result<Option<Trust>, Problem> {
        if self.insecure_skip_tls_verify {
            return Ok(Some(Trust::Unverified));
        }
        let files = self.certificate_authority.iter().filter(|it| !it.is_empty());
        let inline = self.certificate_authority_data.iter().filter(|it| !it.is_empty()).map(|it| {
            let pem = BASE64_STANDARD.decode(it.replace(char::is_whitespace, ""));
            let pem = pem.unwrap_or_default();
            Trust::from_pem(&String::from_utf8_lossy(&pem), "--certificate-authority-data")
        });
        let all = files.map(|path| Trust::from_file(&call.path(path))).chain(inline);
        let pem = all.map(|trust| trust.map(String::from)).collect::<Result<String, _>>()?;
        (!pem.is_empty()).then(|| Trust::from_pem(&pem, "--certificate-authority")).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Placed;

    const BASE: &str = "oidc --oidc-issuer-url=https://id.example.com/a --oidc-client-id=kube";

    fn read(line: &str) -> Option<Placed> {
        let arguments = line.split_whitespace().map(Secret::from).collect();
        Placed::read(&Call { arguments, ..Call::default() }).map(Result::unwrap)
    }

    fn key(more: &str) -> Key {
        read(&format!("{BASE} {more}")).unwrap_or_else(|| panic!("{more}")).order.key
    }

    #[test]
    fn what_does_not_decide_the_identity_shares_a_login() {
        for more in [
            "--oidc-issuer-url HTTPS://ID.example.com:443/a/",
            "--oidc-use-pkce --oidc-pkce-method=S256 --skip-open-browser=T",
            "--oidc-use-access-token --oidc-use-access-token=false",
            "--grant-type=auto --grant-type device-code --oidc-client-secret -s",
            "--listen-address=localhost:1,[::1]:2 --listen-address 127.0.0.1:3",
            "--token-cache-dir= --token-cache-storage=keyring -v1 --v=2 -v 3 --logtostderr",
            "--oidc-extra-scope=openid --oidc-extra-scope= --certificate-authority=",
            "--authentication-timeout-sec=60 --ttl=10m --oidc-client-secret=",
        ] {
            assert_eq!(key(more), key(""), "{more}");
        }
        assert_eq!(key("--oidc-extra-scope=a,b"), key("--oidc-extra-scope b --oidc-extra-scope a"));
        assert_eq!(key("--token-cache-dir=/a/b"), key("--token-cache-dir=/a/./b/"));
    }

    #[test]
    fn what_decides_the_identity_does_not() {
        let keys = [
            "",
            "--account=admin",
            "--token-cache-dir=/ann",
            "--token-cache-dir=/admin",
            "--oidc-client-id=other",
            "--oidc-issuer-url=https://id.example.com/b",
            "--oidc-extra-scope=groups",
            "--oidc-use-access-token",
            "--oidc-auth-request-extra-params=login_hint=ann",
            "--grant-type=client-credentials --oidc-client-secret=a",
            "--grant-type=client-credentials --oidc-client-secret=b",
            "--grant-type=client-credentials --oidc-client-secret=b --insecure-skip-tls-verify",
        ]
        .map(key);
        assert_eq!(BTreeSet::from(keys).len(), keys.len());
    }

    #[test]
    fn a_meaning_that_we_lack_does_not_parse() {
        for more in [
            "--grant-type=password",
            "--username=ann",
            "--force-refresh",
            "--browser-command=firefox",
            "--local-server-cert=a.crt",
            "--oidc-request-header=Origin=localhost",
            "--listen-address=0.0.0.0:8000",
            "--listen-address=:8000",
            "--oidc-pkce-method=plain",
            "--oidc-issuer-url=http://id.example.com",
            "--oidc-auth-request-extra-params=a=b,state=c",
            "--oidc-auth-request-extra-params=response_mode=form_post",
            "--oidc-extra-scope=\"a,b\"",
            "--audience=kube",
            "--ci",
        ] {
            assert!(read(&format!("{BASE} {more}")).is_none(), "{more}");
        }
    }

    #[test]
    fn the_login_command_makes_the_same_login_and_holds_no_secret() {
        let placed = read(&format!(
            "{BASE} --oidc-client-secret=hunter2 --oidc-extra-scope=a,b --account=admin \
             --oidc-auth-request-extra-params=x=1,y=2 --oidc-auth-request-extra-params=z=3,4 \
             --oidc-use-access-token --insecure-skip-tls-verify --grant-type=device-code \
             --token-cache-dir=cache"
        ));
        let placed = placed.unwrap();
        let command = placed.login_command(&kubecred_protocol::Memory::default());
        assert!(!command.contains("hunter2") && command.contains("--ask-client-secret"));
        assert!(command.contains("=z=3,4 ") && command.contains("=device-code"), "{command}");
        let again = read(command.strip_prefix("kubecred login ").unwrap()).unwrap();
        assert_eq!(
            (again.order.basis, &again.order.trust),
            (placed.order.basis, &placed.order.trust)
        );
    }
}
