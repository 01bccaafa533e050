//! OAuth 2.0 grants, shared by Azure AD logins and OIDC.

mod callback;
mod code;
mod device;

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use kubecred_protocol::{Kind, Moment, Problem, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

pub use callback::Callback;
pub use code::Authorization;

use crate::Person;
use crate::http::{Method, Response, Route, StatusCode, Trust};

/// The form fields that a server's error must not be allowed to repeat.
const SECRET_FIELDS: [&str; 5] = ["code", "code_verifier", "device_code", "refresh_token", "token"];

/// One client of one authorization server.
pub struct Client {
    pub id: String,
    pub secret: Option<Secret>,
    /// For a server that does not take HTTP Basic authentication.
    pub secret_in_form: bool,
    pub token_url: Url,
    pub route: Route,
    /// Tried when the route's own trust does not know the server's authority.
    pub other_trust: Option<Trust>,
}

/// What a token endpoint gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub id_token: Option<Secret>,
    pub access_token: Option<Secret>,
    pub refresh_token: Option<Secret>,
    pub expires_in: Value,
    pub clock: Clock,
}

/// Relates the times in one reply to this machine's clock.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    pub asked_at: Moment,
    /// The local time at which the server's clock read zero.
    pub server_epoch: Moment,
}

/// A person's trip to the browser.
pub struct Visit<'a> {
    pub person: &'a dyn Person,
    /// What they log in to.
    pub place: &'a str,
    pub opens_browser: bool,
    pub patience: Duration,
    /// The next step, if they do not come back in time.
    pub advice: &'a str,
}

impl Client {
    /// A refresh token that the server will never take again is a [`Kind::LoginEnded`] problem.
    pub async fn refresh(&self, token: &Secret) -> Result<Grant, Problem> {
        let form = [("grant_type", "refresh_token"), ("refresh_token", token.expose())];
        let (response, asked_at) = self.post(&self.token_url, &form).await?;
        let said = response.message().unwrap_or_default();
        let is_spent = match error_code(&response).as_deref() {
            Some("invalid_grant") => true,
            // Dex has no better code for it.
            Some("invalid_request") => said.to_lowercase().contains("refresh token"),
            _ => false,
        };
        if is_spent {
            let reason = format!("the issuer refused its refresh token ({said})");
            return Err(Problem::new(Kind::LoginEnded, reason));
        }
        Grant::read(&response, asked_at)
    }

    pub async fn by_own_secret(&self, parameters: &[(&str, &str)]) -> Result<Grant, Problem> {
        self.redeem(&[&[("grant_type", "client_credentials")], parameters].concat()).await
    }

    pub async fn revoke(&self, url: &Url, token: &Secret, kind: &str) -> Result<(), Problem> {
        let form = [("token", token.expose()), ("token_type_hint", kind)];
        let (response, _) = self.post(url, &form).await?;
        if response.status.is_success() { Ok(()) } else { Err(refusal(&response)) }
    }

    async fn redeem(&self, form: &[(&str, &str)]) -> Result<Grant, Problem> {
        let (response, asked_at) = self.post(&self.token_url, form).await?;
        Grant::read(&response, asked_at)
    }

    /// Returns the response, and when it was asked for.
    async fn post(&self, url: &Url, form: &[(&str, &str)]) -> Result<(Response, Moment), Problem> {
        let asked_at = Moment::now();
        let mut response = match (self.send(&self.route, url, form).await, &self.other_trust) {
            (Err(Problem { kind: Kind::UnknownAuthority, .. }), Some(trust)) => {
                self.send(&Route { trust: trust.clone(), ..self.route.clone() }, url, form).await
            }
            (result, _) => result,
        }?;
        let sent = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        for secret in sent.map(|(_, value)| Secret::from(*value)).chain(self.secret.clone()) {
            response.conceal(&secret);
        }
        Ok((response, asked_at))
    }

    async fn send(
        &self,
        route: &Route,
        url: &Url,
        form: &[(&str, &str)],
    ) -> Result<Response, Problem> {
        let http = route.open()?;
        let (mut request, mut form) =
            (http.request(Method::POST, url.clone(), None), form.to_vec());
        if let Some(secret) = self.secret.as_ref().filter(|_| !self.secret_in_form) {
            // RFC 6749 has both halves form-encoded first.
            let encode = |it: &str| form_urlencoded::byte_serialize(it.as_bytes()).collect();
            let (id, secret): (String, String) = (encode(&self.id), encode(secret.expose()));
            request = request.basic_auth(id, Some(secret));
        } else {
            form.retain(|(name, _)| *name != "client_id");
            form.push(("client_id", &self.id));
            form.extend(self.secret.as_ref().map(|secret| ("client_secret", secret.expose())));
        }
        http.send(request.form(&form)).await
    }
}

impl Grant {
    fn read(response: &Response, asked_at: Moment) -> Result<Self, Problem> {
        let parsed = response.json::<Self>().map_err(|_| refusal(response))?;
        let given = |token: Option<Secret>| token.filter(|it| !it.expose().is_empty());
        let grant = Self {
            id_token: given(parsed.id_token),
            access_token: given(parsed.access_token),
            refresh_token: given(parsed.refresh_token),
            expires_in: parsed.expires_in,
            clock: Clock::of(response, asked_at),
        };
        let has_token = grant.id_token.is_some() || grant.access_token.is_some();
        if has_token { Ok(grant) } else { Err(refusal(response)) }
    }

    /// The life of the access token, if the server stated it.
    pub fn life(&self) -> Option<Duration> {
        seconds(&self.expires_in)
    }
}

impl Clock {
    pub fn of(response: &Response, asked_at: Moment) -> Self {
        Self { asked_at, server_epoch: response.local_time(Timestamp::UNIX_EPOCH) }
    }
}

impl Visit<'_> {
    fn show(&self, invitation: &str, page: &Url) {
        self.person.tell(&format!("Log in to {} {invitation}:", self.place));
        self.person.tell(&format!("  {page}"));
        if self.opens_browser {
            self.person.open_browser(page.as_str());
        }
    }

    fn unfinished(&self) -> Problem {
        Problem::new(Kind::LoginNeeded, "the login in the browser was not finished in time")
            .hint(self.advice)
    }
}

/// 256 random bits, as text that is safe in a URL.
pub fn random_text() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// An address that a server named, if it is fit to open or to send a secret to.
pub fn secure_url(address: &Value) -> Option<Url> {
    Url::parse(address.as_str()?).ok().filter(|url| url.scheme() == "https")
}

/// Some servers quote their numbers.
fn seconds(value: &Value) -> Option<Duration> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).map(Duration::from_secs)
}

/// The `error` of a considered answer, as opposed to an outage.
fn error_code(response: &Response) -> Option<String> {
    let status = response.status;
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let code = response.parse::<Value>()?["error"].as_str()?.to_owned();
    (!["server_error", "temporarily_unavailable"].contains(&code.as_str())).then_some(code)
}

fn refusal(response: &Response) -> Problem {
    match error_code(response) {
        Some(code) => refused(&code, response.message().as_deref()),
        None => response.unexpected(),
    }
}

fn refused(code: &str, description: Option<&str>) -> Problem {
    let description = description.filter(|text| *text != code).map(|text| format!(" ({text})"));
    let said = format!("{code}{}", description.unwrap_or_default());
    let said: String = said.chars().take(400).collect();
    Problem::lasting(format!("the identity provider refused: {said}")).hint(match code {
        "invalid_client" => "check the client id, and the client secret if it has one",
        "invalid_scope" => "check the scopes that this client may ask for",
        "access_denied" | "invalid_grant" => "log in again; if it stays so, ask its administrator",
        _ => "check that the client is registered for this kind of login",
    })
}
