//! Logging in: a person in their own command, a client in the daemon.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use kubecred_protocol::{Lease, Login, Memory, Problem};
use url::Url;

use super::Wanted;
use super::arguments::{GrantType, Redirection};
use super::held::Held;
use super::issuer::{Issuer, lease_of};
use crate::Person;
use crate::http::{Network, Route, Trust};
use crate::oauth::{Authorization, Callback, Client, Grant, Visit, random_text};

/// The ports in the redirects that kubelogin's users have registered.
const DEFAULT_PORTS: [u16; 2] = [8000, 18000];
/// The redirect that has an issuer show the code.
const OUT_OF_BAND: &str = "urn:ietf:wg:oauth:2.0:oob";
/// The daemon frees a turn after half an hour.
const LONGEST_WAIT: Duration = Duration::from_mins(25);

pub async fn as_person(
    wanted: &Wanted,
    memory: &Memory,
    person: &dyn Person,
) -> Result<Login, Problem> {
    // A CA is remembered from the last login, but never the lack of verification.
    let remembered = memory.trust.clone().map(Trust::from).filter(|it| *it != Trust::Unverified);
    let issuer = discover(wanted, remembered).await?;
    let secret = match &wanted.client_secret {
        None if wanted.flags.ask_client_secret => {
            let asked = person.ask_secret(&format!("Secret of client {}", wanted.client_id));
            Some(
                asked
                    .map_err(|it| it.hint("set KUBECRED_OIDC_CLIENT_SECRET, or use a terminal"))?,
            )
        }
        secret => secret.clone(),
    };
    let client = issuer.client(&wanted.client_id, secret);
    let nonce = (wanted.flags.grant_type != GrantType::DeviceCode).then(random_text);
    let grant = authorize(wanted, &issuer, &client, nonce.as_deref(), person).await?;
    let token = issuer.verify(&grant, &client.id, nonce.as_deref(), None).await?;
    Held::begin(issuer, client, &grant, &token, wanted.flags.oidc_use_access_token)
}

/// The client-credentials grant. There is no login: the caller sends the secret each time.
pub async fn as_client(wanted: &Wanted) -> Result<Lease, Problem> {
    let issuer = discover(wanted, None).await?;
    let client = issuer.client(&wanted.client_id, wanted.client_secret.clone());
    let wants_access_token = wanted.flags.oidc_use_access_token;
    let scope = scope(wanted, !wants_access_token);
    let grant = client.by_own_secret(&parameters(wanted, [("scope", scope.as_str())])).await?;
    // Few issuers give an ID token when there is no person.
    let uses_access_token = wants_access_token || grant.id_token.is_none();
    if !uses_access_token {
        issuer.verify(&grant, &client.id, None, None).await?;
    }
    lease_of(&grant, uses_access_token).ok_or_else(no_access_token)
}

pub fn no_access_token() -> Problem {
    Problem::lasting("the issuer gave no access token").hint("leave out --oidc-use-access-token")
}

async fn discover(wanted: &Wanted, remembered: Option<Trust>) -> Result<Issuer, Problem> {
    let trust = wanted.trust.clone().or(remembered).unwrap_or(Trust::System);
    Issuer::discover(&wanted.issuer, Route::new(trust, Network::of(&wanted.call))).await
}

async fn authorize(
    wanted: &Wanted,
    issuer: &Issuer,
    client: &Client,
    nonce: Option<&str>,
    person: &dyn Person,
) -> Result<Grant, Problem> {
    let (browser, scope) = (&wanted.flags.browser, scope(wanted, true));
    let timeout = browser.authentication_timeout_sec.map(Duration::from_secs);
    let visit = Visit {
        person,
        place: wanted.place(),
        opens_browser: !browser.skip_open_browser,
        patience: timeout.unwrap_or(person.patience()).min(LONGEST_WAIT),
        advice: "try again; if the browser is on another machine, add --grant-type=device-code \
                 or --grant-type=authcode-keyboard",
    };
    let lacks = |grant: &str| {
        Problem::lasting(format!("{} does not offer the {grant} grant", wanted.place()))
            .hint("choose another --grant-type")
    };
    let Some(nonce) = nonce else {
        let endpoint = issuer.device_url.as_ref().ok_or_else(|| lacks("device-code"))?;
        let visit = Visit { advice: "try again, and open the address that is shown", ..visit };
        let parameters = parameters(wanted, [("scope", scope.as_str())]);
        return client.by_device_code(endpoint, &parameters, &visit).await;
    };
    // The standard ignores offline_access without consent. Entra ID needs none, and asking for it
    // there locks out the users of a tenant where only administrators may consent.
    let consents = wanted.scopes.contains("offline_access") && !issuer.is_entra_id;
    let own = [
        ("scope", scope.as_str()),
        ("nonce", nonce),
        ("prompt", if consents { "consent" } else { "" }),
        // Google's way to ask for a refresh token.
        ("access_type", "offline"),
    ];
    let request = Authorization {
        endpoint: issuer.authorization_url.as_ref().ok_or_else(|| lacks("authcode"))?,
        redirect: OUT_OF_BAND,
        uses_pkce: browser.oidc_use_pkce || browser.oidc_pkce_method.as_deref() != Some("no"),
        parameters: &parameters(wanted, own),
    };
    let named = browser.oidc_redirect_url.as_deref();
    if wanted.flags.grant_type == GrantType::AuthcodeKeyboard {
        let named = named.or(browser.oidc_redirect_url_authcode_keyboard.as_deref());
        let request = Authorization { redirect: named.unwrap_or(OUT_OF_BAND), ..request };
        return client.by_pasted_code(&request, &visit).await;
    }
    let callback = Callback::listen(&browser.addresses()).await.map_err(|problem| {
        problem.hint("free that port, or name another registered one with --listen-address")
    })?;
    let host = browser.oidc_redirect_url_hostname.as_deref().unwrap_or("localhost");
    let local = format!("http://{host}:{}", callback.port());
    let request = Authorization { redirect: named.unwrap_or(&local), ..request };
    client.by_callback(&request, callback, &visit).await
}

fn scope(wanted: &Wanted, with_openid: bool) -> String {
    let extra = wanted.scopes.iter().map(String::as_str);
    with_openid.then_some("openid").into_iter().chain(extra).collect::<Vec<_>>().join(" ")
}

/// The caller's parameters replace ours, and an empty one is left out.
fn parameters<'a>(
    wanted: &'a Wanted,
    own: impl Into<BTreeMap<&'a str, &'a str>>,
) -> Vec<(&'a str, &'a str)> {
    let mut all = own.into();
    all.extend(wanted.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

impl Redirection {
    fn addresses(&self) -> Vec<SocketAddr> {
        if !self.listen_address.is_empty() {
            return self.listen_address.clone();
        }
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let redirect = self.oidc_redirect_url.as_ref().and_then(|it| Url::parse(it).ok());
        let is_direct = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1"));
        match redirect.filter(is_direct).and_then(|url| url.port()) {
            Some(port) => vec![on_loopback(port)],
            None => DEFAULT_PORTS.map(on_loopback).into(),
        }
    }
}
