//! The flags of `kubecred token`, most of which `kubecred login` shares.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use kubecred_protocol::{Error, Invocation, Result, Secret};
use serde::{Deserialize, Serialize};

use crate::flags::{parse_non_empty, value_name};
use crate::{CommonFlags, DEFAULT_ACCOUNT, parse_account, parse_flags};

#[derive(Debug, clap::Args)]
pub struct TokenFlags {
    /// The Rancher server
    #[arg(long, value_name = "HOST")]
    pub server: String,
    /// Ignored; `rancher token` uses it to name the kubeconfig entry
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Fail unless the login is that of the Rancher user with this id
    #[arg(long, value_name = "ID", value_parser = parse_non_empty)]
    pub user_id: Option<String>,
    #[command(flatten)]
    pub flags: LoginFlags,
    #[command(flatten)]
    pub provider_flags: ProviderFlags,
    // `rancher token` takes these two, so they are accepted and ignored.
    #[arg(long, hide = true)]
    debug: bool,
    #[arg(long, short, hide = true)]
    config: Option<PathBuf>,
}

/// Which login to use, for which cluster, and how to verify the server.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
pub struct LoginFlags {
    /// Limit the token to this cluster: its id, such as c-m-abc123, or its name
    #[arg(long, value_name = "ID")]
    pub cluster: Option<String>,
    /// Which of your logins to this server
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ACCOUNT, value_parser = parse_account)]
    pub account: String,
    /// A PEM file with the server's CA certificate
    #[arg(long, value_name = "FILE", alias = "cacert")]
    pub cacerts: Option<String>,
    /// Do not verify the server's certificate; anyone on the network can then take your login
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub skip_verify: Option<bool>,
}

/// How to log in, if a login is needed.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct ProviderFlags {
    /// The provider to log in with, such as local, activedirectory or oktaProvider
    #[arg(long, value_name = "PROVIDER")]
    pub auth_provider: Option<String>,
    /// How to log in [default: as last time, or auto]
    #[arg(long, value_name = "FLOW", value_enum, ignore_case = true)]
    pub auth_flow: Option<AuthFlow>,
    /// With the window flow: keep the browser's profile for the next login, until `logout`
    #[arg(long)]
    #[serde(default)]
    pub keep_browser_profile: bool,
    /// With the issuer flow: the id of a client of Rancher's OIDC provider
    #[arg(long, value_name = "ID", value_parser = parse_non_empty)]
    #[serde(default)]
    pub oidc_client_id: Option<String>,
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    #[arg(help = "That client's secret; KUBECRED_OIDC_CLIENT_SECRET[_FILE] hides it from ps")]
    #[serde(default)]
    pub oidc_client_secret: Option<Secret>,
    // `kubecred oidc` takes this. A secret that is not given is always asked for here.
    #[arg(long, hide = true)]
    #[serde(skip)]
    ask_client_secret: bool,
}

// The variants have plain comments, because clap would print doc comments as a long help.
/// How a person logs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "lower")]
pub enum AuthFlow {
    // The provider's default flow, whatever the last login used.
    Auto,
    Window,
    Issuer,
    Paste,
    // These two are Azure AD's, and are ignored at other providers.
    DeviceCode,
    AuthCode,
}

impl AuthFlow {
    /// The value of `--auth-flow`.
    pub fn name(self) -> String {
        value_name(self)
    }
}

impl TokenFlags {
    /// `None` unless the invocation is a valid `token` command.
    pub fn of(invocation: &Invocation) -> Option<Self> {
        let command = Self::augment_args(CommonFlags::augment_args(clap::Command::new("token")));
        let arguments = invocation.arguments.iter().map(Secret::expose);
        parse_flags(&command.try_get_matches_from(arguments).ok()?).ok()
    }
}

impl Default for LoginFlags {
    fn default() -> Self {
        Self { cluster: None, account: DEFAULT_ACCOUNT.into(), cacerts: None, skip_verify: None }
    }
}

impl LoginFlags {
    /// Drops empty values, checks the cluster id, and makes the CA file's path absolute.
    pub(super) fn normalize(self, invocation: &Invocation) -> Result<Self> {
        let cluster = self.cluster.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
        let is_allowed = |character: char| !character.is_control() && !"/\\:".contains(character);
        let is_valid =
            |text: &str| text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed);
        if let Some(id) = cluster.as_ref().filter(|id| !is_valid(id)) {
            return Err(Error::permanent(format!("`{id}` is not a cluster id or name")).hint(
                "--cluster takes an id such as c-m-abc123, or a name with no slash or colon",
            ));
        }
        let absolute = |path| invocation.path(path).to_string_lossy().into_owned();
        let cacerts = self.cacerts.filter(|path| !path.is_empty()).map(absolute);
        Ok(Self { cluster, cacerts, ..self })
    }
}
