//! A server's authentication providers, and logging in at one.

use std::time::Duration;

use jiff::Timestamp;
use kubecred_protocol::{Details, Kind, Moment, Problem, Secret};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Person;
use crate::http::{self, Response, StatusCode};
use crate::rancher::api::Api;
use crate::rancher::tokens::Token;
use crate::rancher::{Bearer, TokenKind, TokenRecord};

/// Rancher 2.13 added the first; from 2.14 the second can be turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PublicApi {
    #[default]
    V1,
    V3,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Provider {
    pub id: String,
    /// Such as `localProvider`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The rest of its entry, which for Azure AD says where to log in.
    #[serde(flatten)]
    pub entry: Value,
    #[serde(skip)]
    pub public_api: PublicApi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Password,
    Saml,
    Azure,
    /// Rancher has no terminal login for it.
    ApiKey,
}

pub struct Providers(Vec<Provider>);

pub struct Choice<'a> {
    pub named: Option<&'a str>,
    /// The last one used, and whether to take it without asking.
    pub remembered: Option<(&'a str, bool)>,
    /// Whether a password is already at hand.
    pub by_password: bool,
}

impl Provider {
    pub fn method(&self) -> Method {
        match short_name(&self.kind).as_str() {
            "local" | "activedirectory" | "openldap" | "freeipa" => Method::Password,
            "ping" | "adfs" | "keycloak" | "okta" | "shibboleth" => Method::Saml,
            "azuread" => Method::Azure,
            _ => Method::ApiKey,
        }
    }

    pub fn details(&self) -> Details {
        Details::from([(super::PROVIDER.into(), self.kind.clone())])
    }

    fn is_called(&self, name: &str) -> bool {
        short_name(name) == short_name(&self.kind)
    }
}

/// `activeDirectoryProvider` and `activedirectory` name the same one.
fn short_name(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.strip_suffix("provider").unwrap_or(&name).to_owned()
}

impl Providers {
    /// Never falls back to another provider than the one asked for without saying so.
    pub fn choose(self, choice: &Choice<'_>, person: &dyn Person) -> Result<Provider, Problem> {
        let ids = |all: &[Provider]| all.iter().map(|it| it.id.clone()).collect::<Vec<_>>();
        let enabled = ids(&self.0).join(", ");
        let mut fitting = self.0;
        if let Some(name) = choice.named {
            fitting.retain(|provider| provider.is_called(name));
            if fitting.is_empty() {
                return Err(Problem::lasting(format!(
                    "provider `{name}` is not enabled on this server"
                ))
                .hint(format!("the enabled ones are: {enabled}")));
            }
        }
        fitting.retain(|provider| !choice.by_password || provider.method() == Method::Password);
        let remembered = choice.remembered.filter(|_| choice.named.is_none());
        let last =
            remembered.and_then(|(name, _)| fitting.iter().position(|it| it.is_called(name)));
        if let (Some((name, _)), None, false) = (remembered, last, choice.by_password) {
            person.tell(&format!(
                "The provider you used last, {}, is no longer enabled.",
                short_name(name)
            ));
        }
        let index = match (fitting.len(), last) {
            (0, _) => {
                let name = choice.named.unwrap_or(&enabled);
                return Err(Problem::lasting(format!(
                    "no password login is possible with: {name}"
                ))
                .hint("log in on a terminal without a password, or use an API key"));
            }
            (1, _) => 0,
            (_, Some(last)) if choice.by_password || remembered.is_some_and(|(_, sure)| sure) => {
                last
            }
            _ if person.is_present() => {
                person.choose("Log in with", &ids(&fitting), last.unwrap_or(0))?
            }
            _ => {
                let names = ids(&fitting).join(", ");
                return Err(Problem::lasting(format!(
                    "this server has several providers: {names}"
                ))
                .hint(
                    "name one with --auth-provider, or for a job KUBECRED_RANCHER_AUTH_PROVIDER",
                ));
            }
        };
        Ok(fitting.swap_remove(index))
    }
}

impl Api {
    pub(in crate::rancher) async fn providers(&self) -> Result<Providers, Problem> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Provider>,
        }
        let (mut public_api, mut response) =
            (PublicApi::V1, self.get("/v1-public/authproviders", &[]).await?);
        if response.status == StatusCode::NOT_FOUND {
            (public_api, response) =
                (PublicApi::V3, self.get("/v3-public/authProviders", &[]).await?);
        }
        if response.status == StatusCode::NOT_FOUND && !response.text().starts_with('<') {
            let problem =
                Problem::passing(format!("{} has no Rancher login API (404)", self.server));
            return Err(problem.hint("check that this is a Rancher server, and that it is up"));
        }
        let providers = response.json::<List>()?.data.into_iter();
        Ok(Providers(providers.map(|provider| Provider { public_api, ..provider }).collect()))
    }

    /// Logs in with the fields of `proof`, of which `secret` is the one to keep out of errors.
    pub(super) async fn log_in(
        &self,
        provider: &Provider,
        mut proof: Value,
        secret: &Secret,
    ) -> Result<Token, Problem> {
        proof["type"] = json!(provider.kind);
        proof["responseType"] = json!("kubeconfig");
        let mut url = self.server.url("/v1-public/login", &[]);
        if provider.public_api == PublicApi::V3 {
            url = self.server.url("/v3-public", &[&format!("{}s", provider.kind), &provider.id]);
            url.set_query(Some("action=login"));
        }
        let asked_at = Moment::now();
        let mut response = self.send(http::Method::POST, url, Some(&proof)).await?;
        response.conceal(secret);
        if response.is_definitely(StatusCode::UNAUTHORIZED) {
            let message = format!("{} rejected the login (authentication failed)", self.server);
            return Err(Problem::new(Kind::PasswordRejected, message));
        }
        if response.is_definitely(StatusCode::FORBIDDEN) {
            let message = format!(
                "{} denied the login: the user is deactivated or not allowed in",
                self.server
            );
            return Err(Problem::lasting(message).hint("ask a Rancher administrator"));
        }
        let body: Value = response.json().map_err(|it| it.context("cannot log in"))?;
        let result = if body["token"].is_string() { &body } else { &body["status"] };
        let bearer = result["token"].as_str().or(result["bearerToken"].as_str());
        let bearer =
            Bearer::parse(bearer.unwrap_or_default()).map_err(|_| response.unexpected())?;
        Ok(self.describe_new_token(bearer, result, &response, asked_at).await)
    }

    /// `result` is the login's reply, which from 2.13 gives only an expiry. The token's own record
    /// is better, as its ttl needs no agreement between clocks, but v3 tokens may be unreadable.
    pub(super) async fn describe_new_token(
        &self,
        bearer: Bearer,
        result: &Value,
        response: &Response,
        asked_at: Moment,
    ) -> Token {
        if let Ok(Some((record, _))) = self.with(&bearer).read_token(bearer.id()).await {
            return Token::fresh(bearer, record, asked_at);
        }
        let expiry = result["expiresAt"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let ttl =
            expiry.map(|time| response.local_time(time).since(asked_at) + Duration::from_secs(1));
        // Such a token is named kubeconfig-<user id><five letters>.
        let name = bearer.id().strip_prefix("kubeconfig-").unwrap_or(bearer.id());
        let record = TokenRecord {
            user: name[..name.len().saturating_sub(5)].to_owned(),
            ttl,
            ..TokenRecord::unread(bearer.id(), TokenKind::Kubeconfig)
        };
        Token::fresh(bearer, record, asked_at)
    }
}
