//! A CI job's identity token. The cluster verifies it; kubecred only reads its claims.

use std::sync::Arc;

use async_trait::async_trait;
use kubecred_api::http::{ConnectionConfig, Trust};
use kubecred_api::oauth::jwt::Jwt;
use kubecred_api::oauth::{github_actions, https_url};
use kubecred_protocol::{Error, Invocation, Issued, Key, Label, Lease, Result, Secret, Timestamp};
use url::Url;

use super::flags::{NAME, OidcFlags};
use super::lease::bearer_lease;
use crate::{
    CredentialRequest, IssueLease, IssueMethod, JOB_ACCOUNT, TaskContext, input, network_config,
};

const ID_TOKEN_VARIABLE: &str = "KUBECRED_ID_TOKEN";
const GITHUB_URL_VARIABLE: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const GITHUB_BEARER_VARIABLE: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";

pub struct JobToken {
    audience: Option<String>,
    provider: TokenProvider,
}

enum TokenProvider {
    /// The token is in the variable or file that `location` names, which is read at every call.
    Supplied {
        token: Secret,
        location: String,
    },
    GitHub {
        url: Url,
        bearer: Secret,
        connection: Box<ConnectionConfig>,
    },
}

impl JobToken {
    /// Tries `--id-token-file`, then `KUBECRED_ID_TOKEN`, then the variables of GitHub Actions.
    pub fn find(flags: &OidcFlags, invocation: &Invocation) -> Result<Self> {
        let audience = flags.job.audience.clone().filter(|name| !name.is_empty());
        let provider = if let Some(path) = &flags.job.id_token_file {
            let path = invocation.path(path);
            let token = input::read_file(&path, "the token file")?;
            TokenProvider::supplied(&token, path.display().to_string())
        } else if let Some(token) = input::secret_variable(invocation, ID_TOKEN_VARIABLE)? {
            let is_from_file = invocation.variable(ID_TOKEN_VARIABLE).is_none();
            let suffix = if is_from_file { "_FILE" } else { "" };
            TokenProvider::supplied(&token, format!("{ID_TOKEN_VARIABLE}{suffix}"))
        } else {
            TokenProvider::github(flags, audience.as_deref(), invocation)?
        };
        Ok(Self { audience, provider })
    }

    /// Whether kubecred can get a new token if the cluster rejects this one.
    pub fn is_renewable(&self) -> bool {
        matches!(self.provider, TokenProvider::GitHub { .. })
    }

    pub fn into_request(self) -> CredentialRequest {
        // The key covers the job's secret, so jobs that share a daemon or a path share no token.
        let key = Key::builder("oidc job").optional_part(self.audience.as_ref());
        let (key, server) = match &self.provider {
            TokenProvider::Supplied { token, .. } => (key.part(token.expose()), "ci"),
            TokenProvider::GitHub { url, bearer, connection } => (
                key.part(url.as_str()).part(bearer.expose()).part(connection.trust.canonical()),
                "github-actions",
            ),
        };
        let label = Label {
            source: NAME.into(),
            server: server.into(),
            account: JOB_ACCOUNT.into(),
            scope: self.audience.clone().unwrap_or_default(),
        };
        let is_supplied = !self.is_renewable();
        let request =
            CredentialRequest::new(key.finish(), label, IssueMethod::InDaemon(Arc::new(self)));
        if is_supplied { request.memory_only() } else { request }
    }

    fn lease_from_supplied(&self, token: &Secret, location: &str) -> Result<Lease> {
        let parsed = Jwt::parse(token).and_then(|jwt| Some((jwt.time_claim("exp")?, jwt)));
        let (expires_at, jwt) = parsed.ok_or_else(|| {
            Error::permanent(format!("{location} does not hold a JSON Web Token with an expiry"))
                .hint("it must hold the job's identity token and nothing else")
        })?;
        let now = Timestamp::now();
        if expires_at <= now {
            let ago = humantime::format_duration(
                now.floor_to_second().since(expires_at.floor_to_second()),
            );
            return Err(Error::permanent(format!("the token in {location} expired {ago} ago")).hint(
                "kubecred cannot renew it: supply a new one, or on GitLab raise the job's timeout",
            ));
        }
        if let Some(expected) = self.audience.as_ref().filter(|name| !jwt.has_audience(name)) {
            let actual = &jwt.claims["aud"];
            let message =
                format!("the token in {location} is for audience {actual}, not \"{expected}\"");
            return Err(Error::permanent(message)
                .hint("set the audience where the token is made, such as `aud` in `id_tokens`"));
        }
        Ok(bearer_lease(token, now, expires_at))
    }
}

#[async_trait]
impl IssueLease for JobToken {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        match &self.provider {
            TokenProvider::Supplied { token, location } => {
                self.lease_from_supplied(token, location).map(Issued::from)
            }
            TokenProvider::GitHub { url, bearer, connection } => {
                let http = context.http.client(connection)?;
                let issued_at = Timestamp::now();
                let (token, expires_at) =
                    github_actions::request_id_token(&http, url, bearer).await.map_err(
                        |error| error.context("cannot get the job's identity token from GitHub"),
                    )?;
                Ok(bearer_lease(&token, issued_at, expires_at).into())
            }
        }
    }
}

impl TokenProvider {
    fn supplied(token: &Secret, location: String) -> Self {
        Self::Supplied { token: token.expose().trim().into(), location }
    }

    fn github(flags: &OidcFlags, audience: Option<&str>, invocation: &Invocation) -> Result<Self> {
        let url = invocation.variable(GITHUB_URL_VARIABLE);
        let Some((url, bearer)) = url.zip(invocation.variable(GITHUB_BEARER_VARIABLE)) else {
            return Err(Error::permanent("this job has no identity token").hint(
                "on GitHub Actions add `permissions: id-token: write`; on GitLab put \
                 KUBECRED_ID_TOKEN under `id_tokens`; elsewhere set KUBECRED_ID_TOKEN_FILE",
            ));
        };
        let mut url = https_url(url).ok_or_else(|| {
            Error::permanent(format!("{GITHUB_URL_VARIABLE} is not an https URL"))
                .hint("leave it as the runner sets it")
        })?;
        if let Some(audience) = audience {
            url.query_pairs_mut().append_pair("audience", audience);
        }
        let trust = flags.tls.trust(invocation)?.unwrap_or(Trust::System);
        let connection = Box::new(ConnectionConfig::new(trust, network_config(invocation)));
        Ok(Self::GitHub { url, bearer: bearer.trim().into(), connection })
    }
}
