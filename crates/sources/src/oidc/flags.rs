//! The flags of `oidc`, in the forms that kubelogin takes.
//!
//! A kubelogin flag or value that kubecred does not implement must fail to parse. That is how
//! `kubeconfig convert` knows to wrap the entry instead of replacing it.

use std::net::SocketAddr;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{ArgAction, ValueEnum};
use kubecred_api::http::Trust;
use kubecred_api::oauth::normalize_issuer_url;
use kubecred_protocol::{Invocation, Result, Secret};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::flags::parse_non_empty;
use crate::{DEFAULT_ACCOUNT, input, parse_account};

/// The name of the source and of its subcommand.
pub const NAME: &str = "oidc";
/// kubelogin's default ports, for which its users have registered redirect URIs.
pub const DEFAULT_CALLBACK_PORTS: [u16; 2] = [8000, 18000];
/// The flow sets these parameters itself, and its security depends on their values.
const RESERVED_PARAMETERS: [&str; 9] = [
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "nonce",
    "redirect_uri",
    "response_type",
    "state",
];

/// Makes a flag accept `--flag` and `--flag=BOOL`, as boolean flags of Go programs do.
trait OptionalBool {
    fn optional_bool(self) -> Self;
}

impl OptionalBool for clap::Arg {
    fn optional_bool(self) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .value_parser(parse_bool)
    }
}

#[derive(Debug, clap::Args, Serialize, Deserialize)]
pub struct OidcFlags {
    /// The issuer's URL, as the API server is configured with it
    #[arg(long, value_name = "URL", value_parser = parse_issuer_url, required_unless_present = "ci")]
    pub oidc_issuer_url: Option<String>,
    /// The id of the client that is registered at the issuer
    #[arg(long, value_name = "ID", value_parser = parse_non_empty, required_unless_present = "ci")]
    pub oidc_client_id: Option<String>,
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    #[arg(help = "The client's secret; KUBECRED_OIDC_CLIENT_SECRET[_FILE] hides it from ps")]
    pub oidc_client_secret: Option<Secret>,
    /// Ask for the client secret when logging in
    #[arg(long)]
    pub ask_client_secret: bool,
    #[arg(long, value_name = "SCOPE,...", value_delimiter = ',', value_parser = parse_unquoted)]
    #[arg(help = "Scopes other than openid; most issuers need offline_access to renew a login")]
    pub oidc_extra_scope: Vec<String>,
    /// More parameters for the authorization request
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = parse_parameters)]
    pub oidc_auth_request_extra_params: Vec<ExtraParameters>,
    /// Give the cluster the access token, not the ID token
    #[arg(long, optional_bool())]
    pub oidc_use_access_token: bool,
    /// How to log in
    #[arg(long, value_name = "GRANT", value_enum, default_value_t)]
    pub grant_type: GrantType,
    /// Which of your logins to this issuer
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ACCOUNT, value_parser = parse_account)]
    pub account: String,
    /// Keep separate logins for each folder, as kubelogin does; nothing is stored there
    #[arg(long, value_name = "FOLDER")]
    pub token_cache_dir: Option<String>,
    #[command(flatten)]
    pub browser: BrowserFlags,
    #[command(flatten)]
    pub tls: TlsFlags,
    #[command(flatten)]
    pub job: JobFlags,
    #[command(flatten)]
    _ignored: IgnoredFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum GrantType {
    #[default]
    #[value(alias = "auto")]
    Authcode,
    AuthcodeKeyboard,
    DeviceCode,
    ClientCredentials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum PkceMethod {
    Auto,
    #[value(name = "S256")]
    S256,
    No,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExtraParameters(pub Vec<(String, String)>);

#[derive(Debug, clap::Args, Serialize, Deserialize)]
pub struct BrowserFlags {
    /// Where to wait for the browser, on loopback [default: 127.0.0.1:8000,127.0.0.1:18000]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', value_parser = parse_loopback)]
    pub listen_address: Vec<SocketAddr>,
    /// The client's registered redirect [default: localhost, at the port listened on]
    #[arg(long, value_name = "URL", value_parser = parse_redirect_url)]
    pub oidc_redirect_url: Option<String>,
    #[arg(long, hide = true, value_parser = parse_non_empty)]
    pub oidc_redirect_url_hostname: Option<String>,
    #[arg(long, hide = true, value_parser = parse_redirect_url)]
    pub oidc_redirect_url_authcode_keyboard: Option<String>,
    /// Whether to use PKCE; auto means S256
    #[arg(long, value_name = "METHOD", value_enum)]
    pub oidc_pkce_method: Option<PkceMethod>,
    #[arg(long, hide = true, optional_bool())]
    pub oidc_use_pkce: bool,
    /// Print the login address without opening a browser
    #[arg(long, optional_bool())]
    pub skip_open_browser: bool,
    /// How long to wait for the browser [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    pub authentication_timeout_sec: Option<u64>,
}

#[derive(Debug, clap::Args, Serialize, Deserialize)]
pub struct TlsFlags {
    /// A PEM file with the issuer's CA certificate
    #[arg(long, value_name = "FILE")]
    pub certificate_authority: Vec<String>,
    /// The issuer's CA certificate, as base64 of its PEM
    #[arg(long, value_name = "BASE64")]
    pub certificate_authority_data: Vec<String>,
    /// Do not verify the issuer's certificate; anyone on the network can then take your login
    #[arg(long, optional_bool())]
    pub insecure_skip_tls_verify: bool,
}

#[derive(Debug, clap::Args, Serialize, Deserialize)]
pub struct JobFlags {
    /// Use the CI job's identity token
    #[arg(long, conflicts_with_all = ["oidc_issuer_url", "oidc_client_id", "grant_type"])]
    pub ci: bool,
    /// With --ci: the audience that the cluster expects
    #[arg(long, value_name = "AUDIENCE", conflicts_with = "oidc_issuer_url")]
    pub audience: Option<String>,
    /// With --ci: a file that holds the token
    #[arg(long, value_name = "FILE", conflicts_with = "oidc_issuer_url")]
    pub id_token_file: Option<String>,
}

/// kubelogin's cache and log flags, which are accepted and have no effect.
#[derive(Debug, clap::Args, Serialize, Deserialize)]
struct IgnoredFlags {
    #[arg(long, hide = true, value_parser = ["auto", "disk", "keyring", "none"])]
    token_cache_storage: Option<String>,
    #[arg(short, long, hide = true)]
    v: Option<u32>,
    #[arg(long, hide = true, alias = "alsologtostderr", optional_bool())]
    logtostderr: bool,
}

impl TlsFlags {
    pub fn ca_files(&self, invocation: &Invocation) -> Vec<PathBuf> {
        let paths = self.certificate_authority.iter().filter(|path| !path.is_empty());
        paths.map(|path| invocation.path(path)).collect()
    }

    /// `None` if none of the flags is set.
    pub fn trust(&self, invocation: &Invocation) -> Result<Option<Trust>> {
        if self.insecure_skip_tls_verify {
            return Ok(Some(Trust::Unverified));
        }
        let mut bundle = String::new();
        for path in self.ca_files(invocation) {
            bundle += input::read_ca_file(&path)?.canonical();
        }
        for data in self.certificate_authority_data.iter().filter(|data| !data.is_empty()) {
            let pem =
                BASE64_STANDARD.decode(data.replace(char::is_whitespace, "")).unwrap_or_default();
            let pem = String::from_utf8_lossy(&pem);
            bundle += Trust::from_pem(&pem, "--certificate-authority-data")?.canonical();
        }
        (!bundle.is_empty())
            .then(|| Trust::from_pem(&bundle, "--certificate-authority"))
            .transpose()
    }
}

fn parse_bool(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err("write true or false"),
    }
}

fn parse_issuer_url(text: &str) -> Result<String, &'static str> {
    normalize_issuer_url(text)
        .ok_or("an issuer is an https URL with no query, such as https://id.example.com")
}

/// Refuses quotes, because kubelogin reads lists as CSV and kubecred does not.
fn parse_unquoted(text: &str) -> Result<String, &'static str> {
    if text.contains('"') { Err("leave out the quotes") } else { Ok(text.to_owned()) }
}

fn parse_parameters(text: &str) -> Result<ExtraParameters, String> {
    let text = parse_unquoted(text)?;
    // As in kubelogin, a single NAME=VALUE may have commas in its value.
    let is_list = text.matches('=').count() > 1;
    let pairs = text.split(|character| is_list && character == ',').map(|pair| {
        match pair.split_once('=') {
            None | Some(("", _)) => Err("write NAME=VALUE".to_owned()),
            Some(pair @ (name, _))
                if RESERVED_PARAMETERS.contains(&name)
                    || pair == ("response_mode", "form_post") =>
            {
                Err(format!("kubecred decides `{name}` itself"))
            }
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        }
    });
    pairs.collect::<Result<_, _>>().map(ExtraParameters)
}

fn parse_loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse::<SocketAddr>().ok();
    address
        .filter(|address| address.ip().is_loopback())
        .ok_or("use loopback, such as 127.0.0.1:8000")
}

/// Issuers compare redirect URIs as text, so the URL is not normalised.
fn parse_redirect_url(text: &str) -> Result<String, &'static str> {
    Url::parse(text).map(|_| text.trim().to_owned()).map_err(|_| "it is not a URL")
}
