//! A CI job's own identity token. The cluster checks it; kubecred only reads its expiry.

use kubecred_protocol::{Call, Key, Label, Lease, Moment, Problem, Secret, variables};
use serde::Deserialize;
use url::Url;

use super::arguments::Arguments;
use super::issuer::lease;
use super::{NAME, Particulars};
use crate::http::{Method, Network, Route, Trust};
use crate::jwt::Jwt;
use crate::oauth::Clock;
use crate::rancher::JOB_ACCOUNT;
use crate::{Order, input};

pub struct Job {
    pub call: Call,
    audience: Option<String>,
    origin: Origin,
}

enum Origin {
    /// From a variable or a file, which is read at every call.
    Given {
        token: Secret,
        from: String,
    },
    GitHub {
        url: Box<Url>,
        bearer: Secret,
        trust: Trust,
    },
}

pub fn order(flags: &Arguments, call: &Call) -> Result<Order, Problem> {
    let audience = flags.job.audience.clone().filter(|it| !it.is_empty());
    let origin = Origin::of(flags, audience.as_deref(), call)?;
    // The key covers the job's own secret, so jobs that share a daemon or a path share no token.
    let key = Key::of("oidc job").and_maybe(audience.as_ref());
    let (key, server, checkable) = match &origin {
        Origin::Given { token, .. } => (key.and(token.expose()), "ci", false),
        Origin::GitHub { url, bearer, trust } => (
            key.and(url.as_str()).and(bearer.expose()).and(trust.canonical()),
            "github-actions",
            super::check::names_cluster(call),
        ),
    };
    let label = Label {
        source: NAME.into(),
        server: server.into(),
        account: JOB_ACCOUNT.into(),
        scope: audience.clone().unwrap_or_default(),
    };
    let job = Job { call: call.clone(), audience, origin };
    let mut order = Order::new(key.finish(), label, Particulars::Job(job));
    order.checkable = checkable;
    Ok(order)
}

impl Origin {
    fn of(flags: &Arguments, audience: Option<&str>, call: &Call) -> Result<Self, Problem> {
        let given = |token: Secret, from| Self::Given { token: token.expose().trim().into(), from };
        if let Some(path) = flags.job.id_token_file.as_ref().map(|it| call.path(it)) {
            let text = input::read_file(&path, "the token file")?;
            return Ok(given(text, path.display().to_string()));
        }
        if let Some(token) = input::secret_variable(call, variables::ID_TOKEN)? {
            let suffix = if call.variable(variables::ID_TOKEN).is_some() { "" } else { "_FILE" };
            return Ok(given(token, format!("{}{suffix}", variables::ID_TOKEN)));
        }
        let address = call.variable(variables::GITHUB_REQUEST_URL);
        let Some((address, bearer)) = address.zip(call.variable(variables::GITHUB_REQUEST_TOKEN))
        else {
            return Err(Problem::lasting("this job has no identity token").hint(
                "on GitHub Actions add `permissions: id-token: write`; on GitLab put \
                 KUBECRED_ID_TOKEN under `id_tokens`; elsewhere set KUBECRED_ID_TOKEN_FILE",
            ));
        };
        let url = Url::parse(address).ok().filter(|url| url.scheme() == "https");
        let mut url = url.ok_or_else(|| {
            Problem::lasting("ACTIONS_ID_TOKEN_REQUEST_URL is not an https URL")
                .hint("leave it as the runner sets it")
        })?;
        if let Some(audience) = audience {
            url.query_pairs_mut().append_pair("audience", audience);
        }
        let trust = flags.tls.trust(call)?.unwrap_or(Trust::System);
        Ok(Self::GitHub { url: Box::new(url), bearer: bearer.trim().into(), trust })
    }
}

impl Job {
    pub async fn issue(&self) -> Result<Lease, Problem> {
        match &self.origin {
            Origin::Given { token, from } => self.adopt(token, from),
            Origin::GitHub { url, bearer, trust } => self
                .request(url, bearer, trust)
                .await
                .map_err(|it| it.context("cannot get the job's identity token from GitHub")),
        }
    }

    fn adopt(&self, token: &Secret, from: &str) -> Result<Lease, Problem> {
        let read = Jwt::parse(token).and_then(|jwt| Some((jwt.time("exp")?, jwt)));
        let (end, jwt) = read.ok_or_else(|| {
            Problem::lasting(format!("{from} does not hold a JSON Web Token with an expiry"))
                .hint("it must hold the job's identity token and nothing else")
        })?;
        let now = Moment::now();
        if end <= now {
            let ago = humantime::format_duration(now.whole_second().since(end.whole_second()));
            return Err(Problem::lasting(format!("the token in {from} expired {ago} ago")).hint(
                "kubecred cannot renew it: supply a new one, or on GitLab raise the job's timeout",
            ));
        }
        if let Some(audience) = self.audience.as_ref().filter(|it| !jwt.is_for(it)) {
            let named = &jwt.claims["aud"];
            return Err(Problem::lasting(format!(
                "the token in {from} is for audience {named}, not \"{audience}\""
            ))
            .hint("set the audience where the token is made, such as `aud` in `id_tokens`"));
        }
        Ok(lease(token, now, end))
    }

    async fn request(&self, url: &Url, bearer: &Secret, trust: &Trust) -> Result<Lease, Problem> {
        #[derive(Deserialize)]
        struct Reply {
            value: Secret,
        }
        let http = Route::new(trust.clone(), Network::of(&self.call)).open()?;
        let asked_at = Moment::now();
        let response = http.send(http.request(Method::GET, url.clone(), Some(bearer))).await?;
        if matches!(response.status.as_u16(), 401 | 403) {
            return Err(Problem::lasting(format!("it answered {}", response.status))
                .hint("the job may have ended, or may lack `permissions: id-token: write`"));
        }
        let token = response.json::<Reply>()?.value;
        let end = Jwt::parse(&token).and_then(|jwt| jwt.end(Clock::of(&response, asked_at)));
        Ok(lease(&token, asked_at, end.ok_or_else(|| response.unexpected())?))
    }
}
