//! Credentials that a job brings in its variables. They go to the one server named with them.

use kubecred_protocol::{Call, KeyBuilder, Kind, Login, Problem, Secret, variables as names};

use super::api::Api;
use super::arguments::{Entrance, Wanted};
use super::held::Fresh;
use super::{Bearer, Server, login};
use crate::http::{Network, Route, Trust};
use crate::input::secret_variable;
use crate::{Nobody, Work};

pub enum JobSecret {
    Key(Bearer),
    Password { username: Secret, password: Secret, provider: Option<String> },
}

const OWN_SECRETS: [&str; 3] =
    [names::RANCHER_TOKEN, names::RANCHER_USERNAME, names::RANCHER_PASSWORD];
const TERRAFORM_SECRETS: [&str; 3] =
    [names::TERRAFORM_TOKEN, names::TERRAFORM_ACCESS_KEY, names::TERRAFORM_SECRET_KEY];

/// The server that the caller's variables name, if any.
pub fn named_server(call: &Call) -> Option<Server> {
    call.first_variable(&[names::RANCHER_SERVER, names::TERRAFORM_URL])?.parse().ok()
}

/// The call with no job's secret, so that it means the person's own login.
pub fn without_job(mut call: Call) -> Call {
    call.variables
        .retain(|name, _| !is_own_secret(name) && !TERRAFORM_SECRETS.contains(&name.as_str()));
    call
}

fn is_own_secret(name: &str) -> bool {
    OWN_SECRETS.contains(&name.strip_suffix("_FILE").unwrap_or(name))
}

fn names_server(call: &Call, variable: &str, server: &Server) -> bool {
    call.variable(variable).is_some_and(|named| named.parse().as_ref() == Ok(server))
}

/// The CA that the job's variables give for this server.
pub fn trust(server: &Server, call: &Call) -> Result<Option<Trust>, Problem> {
    match (call.variable(names::RANCHER_CACERTS), call.variable(names::TERRAFORM_CA)) {
        (Some(path), _) if named_server(call).as_ref() == Some(server) => {
            Trust::from_file(&call.path(path)).map(Some)
        }
        (_, Some(pem)) if names_server(call, names::TERRAFORM_URL, server) => {
            Trust::from_pem(pem, names::TERRAFORM_CA).map(Some)
        }
        _ => Ok(None),
    }
}

impl JobSecret {
    pub fn of(server: &Server, entrance: &Entrance, call: &Call) -> Result<Option<Self>, Problem> {
        let is_set = |name: &&String| is_own_secret(name) && call.variable(name).is_some();
        if let Some(variable) = call.variables.keys().find(is_set) {
            // Going on without the job's secret could hand the job a person's login.
            let named = call.variable(names::RANCHER_SERVER).ok_or_else(|| {
                Problem::lasting(format!("{variable} is set, but not the server that it is for"))
                    .hint(format!("set {} to that server's address", names::RANCHER_SERVER))
            })?;
            if named.parse::<Server>().map_err(|it| it.context(names::RANCHER_SERVER))? == *server {
                return Self::own(entrance, call).map(Some);
            }
        }
        if !names_server(call, names::TERRAFORM_URL, server) {
            return refuse_empty(server, call);
        }
        let pair = [names::TERRAFORM_ACCESS_KEY, names::TERRAFORM_SECRET_KEY];
        match (call.variable(names::TERRAFORM_TOKEN), pair.map(|name| call.variable(name))) {
            (Some(key), _) => Self::key(key, names::TERRAFORM_TOKEN).map(Some),
            (None, [Some(name), Some(secret)]) => {
                let key = Secret::from(format!("{}:{}", name.trim(), secret.trim()));
                Self::key(key.expose(), &pair.join(" with ")).map(Some)
            }
            (None, [None, None]) => refuse_empty(server, call),
            (None, _) => Err(half_a_pair(pair)),
        }
    }

    fn own(entrance: &Entrance, call: &Call) -> Result<Self, Problem> {
        let [key, username, password] = OWN_SECRETS.map(|name| secret_variable(call, name));
        match (key?, username?, password?) {
            (Some(key), _, None) => Self::key(key.expose(), names::RANCHER_TOKEN),
            (None, Some(username), Some(password)) => {
                let provider = call.variable(names::RANCHER_PROVIDER).map(str::to_owned);
                let provider = provider.or_else(|| entrance.auth_provider.clone());
                Ok(Self::Password { username: username.expose().trim().into(), password, provider })
            }
            (Some(_), _, Some(_)) => {
                let (key, password) = (names::RANCHER_TOKEN, names::RANCHER_PASSWORD);
                Err(Problem::lasting(format!("both {key} and {password} are set"))
                    .hint("unset one of them"))
            }
            (None, ..) => Err(half_a_pair([names::RANCHER_USERNAME, names::RANCHER_PASSWORD])),
        }
    }

    fn key(text: &str, variable: &str) -> Result<Self, Problem> {
        Bearer::parse(text).map(Self::Key).map_err(|problem| problem.context(variable))
    }

    pub fn is_password(&self) -> bool {
        matches!(self, Self::Password { .. })
    }

    /// Makes a login's key the job's own.
    pub fn add_to(&self, key: KeyBuilder, trust: Option<&Trust>) -> KeyBuilder {
        let key = key.and("job").and_maybe(trust.map(Trust::canonical));
        match self {
            Self::Key(bearer) => key.and(bearer.secret().expose()),
            Self::Password { username, password, provider } => {
                key.and(username.expose()).and(password.expose()).and_maybe(provider.as_ref())
            }
        }
    }
}

/// For a call with no secret. A pipeline makes a secret that it withholds empty, and such a job
/// must not go on as the person who is logged in.
fn refuse_empty(server: &Server, call: &Call) -> Result<Option<JobSecret>, Problem> {
    let is_for_server = |name: &&String| {
        is_own_secret(name) && names_server(call, names::RANCHER_SERVER, server)
            || TERRAFORM_SECRETS.contains(&name.as_str())
                && names_server(call, names::TERRAFORM_URL, server)
    };
    call.variables.keys().find(is_for_server).map_or(Ok(None), |name| {
        Err(Problem::lasting(format!("{name} is set, but empty"))
            .hint("give the job its secret, or unset the variable"))
    })
}

fn half_a_pair([first, second]: [&str; 2]) -> Problem {
    Problem::lasting(format!("only one of {first} and {second} is set")).hint("set both")
}

pub async fn establish(work: &Work) -> Result<Login, Problem> {
    let wanted: &Wanted = work.order()?.particulars();
    let route =
        Route::new(wanted.trust.clone().unwrap_or(Trust::System), Network::of(&wanted.call));
    let api = Api::new(&wanted.server, route)?;
    let login = async {
        match wanted.job.as_ref().ok_or_else(|| Problem::lasting("the job has no secret"))? {
            JobSecret::Key(key) => {
                let adopted = login::adopt_key(&api, key, wanted).await;
                Ok(adopted.map_err(|it| it.context("the job's API key"))?.into_job_login(&api))
            }
            JobSecret::Password { username, password, provider } => {
                let choice = login::Choice {
                    named: provider.as_deref(),
                    remembered: None,
                    by_password: true,
                };
                let provider = api.providers().await?.choose(&choice, &Nobody)?;
                let token =
                    login::by_password(&api, &provider, username.expose(), password).await?;
                Fresh { token, details: provider.details() }
                    .into_login(&api, Some(&work.chain))
                    .await
            }
        }
    };
    login.await.map_err(|problem: Problem| match problem.kind {
        Kind::UnknownAuthority => {
            problem.hint(format!("set {} to the file with the server's CA", names::RANCHER_CACERTS))
        }
        Kind::PasswordRejected => problem.hint(format!(
            "correct the job's user name and password; these are not sent again until \
             `kubecred logout {}` is run with them",
            wanted.server
        )),
        _ => problem,
    })
}
