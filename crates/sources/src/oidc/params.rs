//! The issuer, client and scopes that the flags of `oidc` name, in a normalised form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kubecred_api::http::{ConnectionConfig, HttpPool, NetworkConfig, Trust};
use kubecred_api::oauth::Issuer;
use kubecred_protocol::{ErrorKind, Invocation, Key, KeyBuilder, Label, Result, Secret};
use serde::{Deserialize, Serialize};

use super::client_secret::client_secret;
use super::flags::{GrantType, NAME, OidcFlags};
use crate::flags::value_name;
use crate::{DEFAULT_ACCOUNT, InteractiveLogin, network_config};

#[derive(Serialize, Deserialize)]
pub struct OidcParams {
    pub issuer_url: String,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    /// The scopes other than `openid`.
    pub extra_scopes: BTreeSet<String>,
    /// `None` if no flag sets it. The trust settings of the login then apply.
    pub trust: Option<Trust>,
    pub network: NetworkConfig,
    pub flags: OidcFlags,
    extra_parameters: BTreeMap<String, String>,
    ca_files: Vec<PathBuf>,
    cache_folder: Option<PathBuf>,
}

impl OidcParams {
    pub fn new(mut flags: OidcFlags, invocation: &Invocation) -> Result<Self> {
        let client_secret = client_secret(flags.oidc_client_secret.take(), invocation)?;
        let scopes = flags.oidc_extra_scope.iter().flat_map(|scopes| scopes.split_whitespace());
        let parameters =
            flags.oidc_auth_request_extra_params.iter().flat_map(|list| list.0.clone());
        let cache_folder = flags.token_cache_dir.as_ref().filter(|path| !path.is_empty());
        Ok(Self {
            issuer_url: flags.oidc_issuer_url.take().unwrap_or_default(),
            client_id: flags.oidc_client_id.take().unwrap_or_default(),
            client_secret,
            extra_scopes: scopes.filter(|scope| *scope != "openid").map(str::to_owned).collect(),
            trust: flags.tls.trust(invocation)?,
            network: network_config(invocation),
            extra_parameters: parameters.collect(),
            ca_files: flags.tls.ca_files(invocation),
            // `components` drops `.` and a trailing slash, so that one folder has one key.
            cache_folder: cache_folder.map(|folder| invocation.path(folder).components().collect()),
            flags,
        })
    }

    /// The issuer's name in labels and messages.
    pub fn issuer_name(&self) -> &str {
        self.issuer_url.trim_start_matches("https://")
    }

    pub fn label(&self) -> Label {
        Label {
            source: NAME.into(),
            server: self.issuer_name().into(),
            account: self.flags.account.clone(),
            scope: self.client_id.clone(),
        }
    }

    /// The common start of the login and lease keys: everything that decides whose token it is.
    pub fn identity_key(&self) -> KeyBuilder {
        let key = Key::builder("oidc")
            .part(&self.issuer_url)
            .part(&self.client_id)
            .part(serde_json::json!([self.extra_scopes, self.extra_parameters]).to_string())
            .part([u8::from(self.flags.oidc_use_access_token)])
            .part(&self.flags.account);
        match &self.cache_folder {
            Some(folder) => key.part("folder").part(folder.as_os_str().as_encoded_bytes()),
            None => key,
        }
    }

    /// `default_trust` applies if no flag sets the trust.
    pub async fn discover(&self, http: &HttpPool, default_trust: Trust) -> Result<Issuer> {
        let trust = self.trust.clone().unwrap_or(default_trust);
        let connection = ConnectionConfig::new(trust, self.network.clone());
        discover_issuer(http, &self.issuer_url, connection).await
    }

    /// The value of the `scope` parameter.
    pub fn scope(&self, with_openid: bool) -> String {
        let extra = self.extra_scopes.iter().map(String::as_str);
        with_openid.then_some("openid").into_iter().chain(extra).collect::<Vec<_>>().join(" ")
    }

    /// `defaults`, overridden by `--oidc-auth-request-extra-params`. Empty values are left out.
    pub fn request_parameters<'a>(
        &'a self,
        defaults: &[(&'a str, &'a str)],
    ) -> Vec<(&'a str, &'a str)> {
        let extra =
            self.extra_parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let merged: BTreeMap<_, _> = defaults.iter().copied().chain(extra).collect();
        merged.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

impl InteractiveLogin for OidcParams {
    fn to_json(&self) -> Secret {
        crate::to_json(self)
    }

    /// The equivalent command line, with absolute paths and without the client secret.
    fn login_arguments(&self) -> Vec<String> {
        let OidcFlags { browser, tls, grant_type, account, .. } = &self.flags;
        let mut arguments = vec![NAME.to_owned()];
        let mut push = |name: &str, value: &dyn ToString| {
            arguments.push(format!("--{name}={}", value.to_string()));
        };
        push("oidc-issuer-url", &self.issuer_url);
        push("oidc-client-id", &self.client_id);
        for scope in &self.extra_scopes {
            push("oidc-extra-scope", scope);
        }
        for (name, value) in &self.extra_parameters {
            push("oidc-auth-request-extra-params", &format!("{name}={value}"));
        }
        for address in &browser.listen_address {
            push("listen-address", address);
        }
        for path in &self.ca_files {
            push("certificate-authority", &path.display());
        }
        for data in &tls.certificate_authority_data {
            push("certificate-authority-data", data);
        }
        if *grant_type != GrantType::default() {
            push("grant-type", &value_name(*grant_type));
        }
        if account != DEFAULT_ACCOUNT {
            push("account", account);
        }
        let optional = [
            ("token-cache-dir", &self.cache_folder.as_ref().map(|path| path.display().to_string())),
            ("oidc-redirect-url", &browser.oidc_redirect_url),
            ("oidc-redirect-url-hostname", &browser.oidc_redirect_url_hostname),
            ("oidc-redirect-url-authcode-keyboard", &browser.oidc_redirect_url_authcode_keyboard),
            ("oidc-pkce-method", &browser.oidc_pkce_method.map(value_name)),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                push(name, value);
            }
        }
        let switches = [
            ("--oidc-use-access-token", self.flags.oidc_use_access_token),
            ("--skip-open-browser", browser.skip_open_browser),
            ("--insecure-skip-tls-verify", tls.insecure_skip_tls_verify),
            ("--ask-client-secret", self.client_secret.is_some() || self.flags.ask_client_secret),
        ];
        let enabled = switches.into_iter().filter(|(_, is_on)| *is_on);
        arguments.into_iter().chain(enabled.map(|(flag, _)| flag.into())).collect()
    }
}

/// Discovers an issuer, with hints that name this source's flags.
pub async fn discover_issuer(
    http: &HttpPool,
    url: &str,
    connection: ConnectionConfig,
) -> Result<Issuer> {
    Issuer::discover(http, url, connection).await.map_err(|error| match (error.kind, &error.hint) {
        (ErrorKind::UnknownCa, _) => error.hint("name its CA with --certificate-authority FILE"),
        (ErrorKind::Permanent, None) => error.hint("check --oidc-issuer-url"),
        (_, None) => error.hint("check --oidc-issuer-url, and that the issuer is up"),
        _ => error,
    })
}
