//! The variables in which a CI job supplies a Rancher secret: kubecred's, and those of Rancher's
//! Terraform provider. A secret is sent only to the server that is named along with it.

use kubecred_api::http::Trust;
use kubecred_api::rancher::{Bearer, Server};
use kubecred_protocol::{Error, Invocation, KeyBuilder, Result, Secret};

use crate::input::{read_ca_file, secret_variable};

const SERVER: &str = "KUBECRED_RANCHER_SERVER";
pub const CACERTS: &str = "KUBECRED_RANCHER_CACERTS";
pub const AUTH_PROVIDER: &str = "KUBECRED_RANCHER_AUTH_PROVIDER";
const TOKEN: &str = "KUBECRED_RANCHER_TOKEN";
const USERNAME: &str = "KUBECRED_RANCHER_USERNAME";
const PASSWORD: &str = "KUBECRED_RANCHER_PASSWORD";
/// Each of these also has a `_FILE` form.
pub const KUBECRED_SECRETS: [&str; 3] = [TOKEN, USERNAME, PASSWORD];

const TERRAFORM_URL: &str = "RANCHER_URL";
const TERRAFORM_CA: &str = "RANCHER_CA_CERTS";
const TERRAFORM_TOKEN: &str = "RANCHER_TOKEN_KEY";
const TERRAFORM_KEY_PAIR: [&str; 2] = ["RANCHER_ACCESS_KEY", "RANCHER_SECRET_KEY"];

pub enum JobSecret {
    ApiKey(Bearer),
    Password { username: Secret, password: Secret, provider: Option<String> },
}

/// The server that the caller's variables name, if any.
pub fn server_from_variables(invocation: &Invocation) -> Option<Server> {
    invocation.first_variable(&[SERVER, TERRAFORM_URL])?.parse().ok()
}

/// Whether the caller's variables supply a secret for this server.
pub fn uses_job_secret(server: &Server, invocation: &Invocation) -> Result<bool> {
    Ok(JobSecret::from_variables(server, None, invocation)?.is_some())
}

/// The variable that names the server of the caller's secret, and that server.
pub fn server_with_secret(invocation: &Invocation) -> Option<(&'static str, String)> {
    if let Ok(Some(server)) = server_of_kubecred_secret(invocation) {
        return Some((SERVER, server.to_string()));
    }
    invocation.first_variable(&[TERRAFORM_TOKEN, TERRAFORM_KEY_PAIR[1]])?;
    let server: Server = invocation.variable(TERRAFORM_URL)?.parse().ok()?;
    Some((TERRAFORM_URL, server.to_string()))
}

/// The CA that the caller's variables supply for this server.
pub fn trust_from_variables(server: &Server, invocation: &Invocation) -> Result<Option<Trust>> {
    match (invocation.variable(CACERTS), invocation.variable(TERRAFORM_CA)) {
        (Some(value), _) if server_from_variables(invocation).as_ref() == Some(server) => {
            if value.contains("-----BEGIN") {
                Trust::from_pem(value, CACERTS).map(Some)
            } else {
                read_ca_file(&invocation.path(value)).map(Some)
            }
        }
        (_, Some(pem)) if names_server(invocation, TERRAFORM_URL, server) => {
            Trust::from_pem(pem, TERRAFORM_CA).map(Some)
        }
        _ => Ok(None),
    }
}

impl JobSecret {
    /// The secret for this server, if there is one. kubecred's variables win over Terraform's.
    pub fn from_variables(
        server: &Server,
        provider_flag: Option<&str>,
        invocation: &Invocation,
    ) -> Result<Option<Self>> {
        if server_of_kubecred_secret(invocation)?.as_ref() == Some(server) {
            return Self::from_kubecred_variables(provider_flag, invocation).map(Some);
        }
        if names_server(invocation, TERRAFORM_URL, server)
            && let Some(secret) = Self::from_terraform_variables(invocation)?
        {
            return Ok(Some(secret));
        }
        refuse_empty_secret(server, invocation).map(|()| None)
    }

    /// Adds the secret and the trust settings to a login's key, so that only callers with the same
    /// secret share the login.
    pub fn add_to_key(&self, key: KeyBuilder, trust: Option<&Trust>) -> KeyBuilder {
        let key = key.part("job").optional_part(trust.map(Trust::canonical));
        match self {
            Self::ApiKey(bearer) => key.part(bearer.secret().expose()),
            Self::Password { username, password, provider } => {
                key.part(username.expose()).part(password.expose()).optional_part(provider.as_ref())
            }
        }
    }

    fn from_kubecred_variables(
        provider_flag: Option<&str>,
        invocation: &Invocation,
    ) -> Result<Self> {
        let [key, username, password] =
            KUBECRED_SECRETS.map(|name| secret_variable(invocation, name));
        match (key?, username?, password?) {
            (Some(key), _, None) => Self::api_key(key.expose(), TOKEN),
            (None, Some(username), Some(password)) => {
                let provider =
                    invocation.variable(AUTH_PROVIDER).or(provider_flag).map(str::to_owned);
                Ok(Self::Password { username: username.expose().trim().into(), password, provider })
            }
            (Some(_), _, Some(_)) => {
                Err(Error::permanent(format!("both {TOKEN} and {PASSWORD} are set"))
                    .hint("unset one of them"))
            }
            (None, ..) => Err(incomplete_pair([USERNAME, PASSWORD])),
        }
    }

    fn from_terraform_variables(invocation: &Invocation) -> Result<Option<Self>> {
        let pair = TERRAFORM_KEY_PAIR.map(|name| invocation.variable(name));
        match (invocation.variable(TERRAFORM_TOKEN), pair) {
            (Some(key), _) => Self::api_key(key, TERRAFORM_TOKEN).map(Some),
            (None, [Some(id), Some(secret)]) => {
                let key = Secret::from(format!("{}:{}", id.trim(), secret.trim()));
                Self::api_key(key.expose(), &TERRAFORM_KEY_PAIR.join(" with ")).map(Some)
            }
            (None, [None, None]) => Ok(None),
            (None, _) => Err(incomplete_pair(TERRAFORM_KEY_PAIR)),
        }
    }

    fn api_key(text: &str, variable: &str) -> Result<Self> {
        Bearer::parse(text).map(Self::ApiKey).map_err(|error| error.context(variable))
    }
}

/// The server that a secret in kubecred's variables is for. `None` if no such secret is set.
fn server_of_kubecred_secret(invocation: &Invocation) -> Result<Option<Server>> {
    let is_set = |name: &&String| is_kubecred_secret(name) && invocation.variable(name).is_some();
    let Some(variable) = invocation.variables.keys().find(is_set) else { return Ok(None) };
    // Ignoring the secret could give the job a person's login.
    let server = invocation.variable(SERVER).ok_or_else(|| {
        Error::permanent(format!("{variable} is set, but not the server that it is for"))
            .hint(format!("set {SERVER} to that server's address"))
    })?;
    server.parse().map(Some).map_err(|error: Error| error.context(SERVER))
}

/// A CI system sets a secret that it withholds to an empty value. Such a job must fail, and not
/// use the login of a person on the same machine.
fn refuse_empty_secret(server: &Server, invocation: &Invocation) -> Result<()> {
    let is_terraform_secret = |name| name == TERRAFORM_TOKEN || TERRAFORM_KEY_PAIR.contains(&name);
    let empty = invocation.variables.keys().find(|name| {
        is_kubecred_secret(name) && names_server(invocation, SERVER, server)
            || is_terraform_secret(name.as_str()) && names_server(invocation, TERRAFORM_URL, server)
    });
    empty.map_or(Ok(()), |name| {
        Err(Error::permanent(format!("{name} is set, but empty"))
            .hint("give the job its secret, or unset the variable"))
    })
}

fn is_kubecred_secret(name: &str) -> bool {
    KUBECRED_SECRETS.contains(&name.strip_suffix("_FILE").unwrap_or(name))
}

fn names_server(invocation: &Invocation, variable: &str, server: &Server) -> bool {
    invocation.variable(variable).is_some_and(|address| address.parse().as_ref() == Ok(server))
}

fn incomplete_pair([first, second]: [&str; 2]) -> Error {
    Error::permanent(format!("only one of {first} and {second} is set")).hint("set both")
}
