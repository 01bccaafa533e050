//! The flags of `oidc`, in the forms that kubelogin takes.
//!
//! A flag or value whose meaning kubecred lacks must fail here, in the parser: that is how
//! `kubeconfig convert` learns to wrap an entry instead.

use std::net::SocketAddr;

use clap::{ArgAction, ValueEnum};
use kubecred_protocol::Secret;
use url::Url;

use crate::rancher::{DEFAULT_ACCOUNT, parse_account};

/// The flow sets these itself, and its checks rest on them.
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

/// A flag that is given as `--flag` or `--flag=BOOL`.
trait Switch {
    fn switch(self, is_switch: bool) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, is_switch: bool) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(is_switch)
            .required(false)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .value_parser(parse_switch)
    }
}

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The issuer, as the API server knows it
    #[arg(long, value_name = "URL", value_parser = parse_issuer, required_unless_present = "ci")]
    pub oidc_issuer_url: Option<String>,
    /// The client that is registered there
    #[arg(long, value_name = "ID", value_parser = parse_word, required_unless_present = "ci")]
    pub oidc_client_id: Option<String>,
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    #[arg(help = "Its secret; KUBECRED_OIDC_CLIENT_SECRET[_FILE] keeps it out of process lists")]
    pub oidc_client_secret: Option<Secret>,
    /// Ask for the client secret when logging in
    #[arg(long)]
    pub ask_client_secret: bool,
    #[arg(long, value_name = "SCOPE,...", value_delimiter = ',', value_parser = parse_item)]
    #[arg(help = "Scopes beside openid; most issuers need offline_access to renew a login")]
    pub oidc_extra_scope: Vec<String>,
    /// More parameters for the authorization request
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = parse_parameters)]
    pub oidc_auth_request_extra_params: Vec<Parameters>,
    /// Give the cluster the access token, not the ID token
    #[arg(long, switch = true)]
    pub oidc_use_access_token: bool,
    /// How to log in
    #[arg(long, value_name = "GRANT", value_enum, default_value_t)]
    pub grant_type: GrantType,
    /// Which of your logins to this issuer
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ACCOUNT, value_parser = parse_account)]
    pub account: String,
    /// As in kubelogin, each folder has logins of its own; nothing is stored there
    #[arg(long, value_name = "FOLDER")]
    pub token_cache_dir: Option<String>,
    #[command(flatten)]
    pub browser: Redirection,
    #[command(flatten)]
    pub tls: Tls,
    #[command(flatten)]
    pub job: Job,
    #[command(flatten)]
    _without_effect: WithoutEffect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum GrantType {
    #[default]
    #[value(alias = "auto")]
    Authcode,
    AuthcodeKeyboard,
    DeviceCode,
    ClientCredentials,
}

#[derive(Clone, Debug)]
pub struct Parameters(pub Vec<(String, String)>);

#[derive(Debug, clap::Args)]
pub struct Redirection {
    /// Where to wait for the browser, on loopback [default: 127.0.0.1:8000,127.0.0.1:18000]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', value_parser = parse_loopback)]
    pub listen_address: Vec<SocketAddr>,
    /// The client's registered redirect [default: localhost, at the port listened on]
    #[arg(long, value_name = "URL", value_parser = parse_redirect)]
    pub oidc_redirect_url: Option<String>,
    #[arg(long, hide = true, value_parser = parse_word)]
    pub oidc_redirect_url_hostname: Option<String>,
    #[arg(long, hide = true, value_parser = parse_redirect)]
    pub oidc_redirect_url_authcode_keyboard: Option<String>,
    /// Whether to use PKCE; auto does
    #[arg(long, value_name = "METHOD", value_parser = ["auto", "S256", "no"])]
    pub oidc_pkce_method: Option<String>,
    #[arg(long, hide = true, switch = true)]
    pub oidc_use_pkce: bool,
    /// Only print the address
    #[arg(long, switch = true)]
    pub skip_open_browser: bool,
    /// How long to wait for the browser [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    pub authentication_timeout_sec: Option<u64>,
}

#[derive(Debug, clap::Args)]
pub struct Tls {
    /// A PEM file with the issuer's CA certificate
    #[arg(long, value_name = "FILE")]
    pub certificate_authority: Vec<String>,
    /// The same, in base64
    #[arg(long, value_name = "BASE64")]
    pub certificate_authority_data: Vec<String>,
    /// Do not verify the issuer's certificate; anyone on the network can then take your login
    #[arg(long, switch = true)]
    pub insecure_skip_tls_verify: bool,
}

#[derive(Debug, clap::Args)]
pub struct Job {
    /// Use the CI job's own identity token
    #[arg(long, conflicts_with_all = ["oidc_issuer_url", "oidc_client_id", "grant_type"])]
    pub ci: bool,
    /// With --ci: the audience that the cluster expects
    #[arg(long, value_name = "AUDIENCE", conflicts_with = "oidc_issuer_url")]
    pub audience: Option<String>,
    /// With --ci: a file that holds the token
    #[arg(long, value_name = "FILE", conflicts_with = "oidc_issuer_url")]
    pub id_token_file: Option<String>,
}

/// kubecred has its own store and its own log.
#[derive(Debug, clap::Args)]
struct WithoutEffect {
    #[arg(long, hide = true, value_parser = ["auto", "disk", "keyring", "none"])]
    token_cache_storage: Option<String>,
    #[arg(short, long, hide = true)]
    v: Option<u32>,
    #[arg(long, hide = true, alias = "alsologtostderr", switch = true)]
    logtostderr: bool,
}

fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// The form in which issuers are compared.
pub fn parse_issuer(text: &str) -> Result<String, &'static str> {
    let is_plain = |url: &Url| {
        url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@')
    };
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https" && is_plain(url));
    let url =
        url.ok_or("an issuer is an https URL with no query, such as https://id.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn parse_word(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|it| !it.is_empty()).map(str::to_owned).ok_or("it must not be empty")
}

/// kubelogin reads its lists as CSV, in which quotes have a meaning.
fn parse_item(text: &str) -> Result<String, &'static str> {
    if text.contains('"') { Err("leave out the quotes") } else { Ok(text.to_owned()) }
}

fn parse_parameters(text: &str) -> Result<Parameters, String> {
    let text = parse_item(text)?;
    // As in kubelogin, the value of a lone pair may have commas.
    let is_list = text.matches('=').count() > 1;
    let pairs = text.split(|it| is_list && it == ',').map(|pair| match pair.split_once('=') {
        None | Some(("", _)) => Err("write NAME=VALUE".to_owned()),
        Some(pair @ (name, _))
            if RESERVED_PARAMETERS.contains(&name) || pair == ("response_mode", "form_post") =>
        {
            Err(format!("kubecred decides `{name}` itself"))
        }
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
    });
    pairs.collect::<Result<_, _>>().map(Parameters)
}

fn parse_loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse::<SocketAddr>().ok();
    address.filter(|it| it.ip().is_loopback()).ok_or("use loopback, such as 127.0.0.1:8000")
}

/// Issuers compare redirects as text, so it stays as it was written.
fn parse_redirect(text: &str) -> Result<String, &'static str> {
    Url::parse(text).map(|_| text.trim().to_owned()).map_err(|_| "it is not a URL")
}
