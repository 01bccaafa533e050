//! Logging a person in. This runs in the command that they typed, which has their terminal.

mod api_key;
mod authority;
mod azure;
mod cli2;
mod password;
mod providers;
mod saml;

use kubecred_protocol::{Login, Memory, Problem, Secret};

pub(super) use api_key::adopt_key;
pub(super) use password::by_password;
pub(super) use providers::Choice;

use super::Bearer;
use super::api::Api;
use super::arguments::Wanted;
use super::held::Fresh;
use crate::{Order, Person, Policy};
use providers::{Method, Provider};

/// The names under which a login's details are shown and remembered.
const PROVIDER: &str = "provider";
const USERNAME: &str = "username";

/// A secret that came on standard input.
pub enum Given {
    Password(Secret),
    Key(Bearer),
}

pub struct LoginPlan<'a> {
    wanted: &'a Wanted,
    pub username: Option<String>,
    pub given: Option<Given>,
    pub ca_fingerprint: Option<String>,
    /// Replace the API key before it expires.
    pub rotate: bool,
    /// Use the last provider and user name without asking.
    pub as_before: bool,
}

impl<'a> LoginPlan<'a> {
    /// The plan for the login that a `token` order needs.
    pub fn new(order: &'a Order) -> Self {
        let wanted = order.particulars();
        Self {
            wanted,
            username: None,
            given: None,
            ca_fingerprint: None,
            rotate: false,
            as_before: false,
        }
    }

    pub async fn log_in(&self, memory: &Memory, person: &dyn Person) -> Result<Login, Problem> {
        if self.rotate && !Policy::load()?.rotation {
            return Err(Problem::lasting("this machine's policy forbids --rotate")
                .hint("log in without it, or ask the machine's administrator"));
        }
        // Rotating the Rancher CLI's key would delete it.
        let is_new = memory.details.is_empty() && self.username.is_none() && !self.rotate;
        let is_open = self.given.is_none() && self.wanted.entrance.auth_provider.is_none();
        if is_new
            && is_open
            && let Some(login) = cli2::offer(self, memory, person).await?
        {
            return Ok(login);
        }
        let (api, providers) = authority::connect(self, None, memory, person).await?;
        if let Some(Given::Key(key)) = &self.given {
            return self.with_key(&api, key, None).await;
        }
        if self.rotate {
            let key = api_key::ask_for_key(&api, None, person)?;
            return self.with_key(&api, &key, None).await;
        }
        let remembered = memory.details.get(PROVIDER).map(String::as_str);
        let choice = Choice {
            named: self.wanted.entrance.auth_provider.as_deref(),
            remembered: remembered.map(|kind| (kind, self.as_before)),
            by_password: self.given.is_some(),
        };
        let provider = providers.choose(&choice, person)?;
        let mut details = provider.details();
        let token = match provider.method() {
            Method::Password => {
                let before =
                    memory.details.get(USERNAME).filter(|_| remembered == Some(&provider.kind));
                let (username, token) =
                    password::converse(self, &api, &provider, before, person).await?;
                details.insert(USERNAME.into(), username);
                token
            }
            Method::Saml => saml::log_in(&api, &provider, person).await?,
            Method::Azure => azure::log_in(&api, &provider, self.wanted, person).await?,
            Method::ApiKey => {
                let key = api_key::ask_for_key(&api, Some(&provider), person)?;
                return self.with_key(&api, &key, Some(&provider)).await;
            }
        };
        // Under `kubecred run` there is one login, and its logout deletes this token by name.
        let brief = kubecred_protocol::Places::is_in_job().then_some("run");
        Fresh { token, details }.into_login(&api, brief).await
    }

    async fn with_key(
        &self,
        api: &Api,
        key: &Bearer,
        provider: Option<&Provider>,
    ) -> Result<Login, Problem> {
        let mut login = adopt_key(api, key, self.wanted).await?.into_login(api, self.rotate)?;
        login.details.extend(provider.into_iter().flat_map(Provider::details));
        Ok(login)
    }
}
