//! Tokens that are served as they are: a legacy Secret's, and a file's.

use std::path::PathBuf;
use std::time::Duration;

use kubecred_protocol::{Credential, Lease, Moment, Problem, Secret, Verdict};

use super::{Access, Api, Claims, KEY, Name};
use crate::http::{Method, StatusCode};
use crate::{Work, token_id};

/// A token this close to its intended end cannot be leased until then.
const NEARLY_OVER: Duration = Duration::from_secs(5);
/// How long a projected token past its intended end is vouched for at a time.
const OVERDUE_LIFE: Duration = Duration::from_mins(1);

/// In details, where a token that kubecred did not make came from: [`FILE`] or [`SECRET`].
pub const READ_FROM: &str = "read_from";
pub const FILE: &str = "file";
pub const SECRET: &str = "secret";

pub struct FromSecret {
    pub access: Access,
    pub name: Name,
    pub life: Duration,
}

/// The order's key covers the token, so a changed file is another lease.
pub struct FromFile {
    pub path: PathBuf,
    pub token: Secret,
    pub life: Duration,
}

/// The scope, in a label, of a lease that is this Secret's token.
pub fn secret_scope(name: &Name) -> String {
    format!("Secret {name}")
}

impl FromSecret {
    pub async fn issue(&self, work: &Work) -> Result<Lease, Problem> {
        let api = self.access.open(work).await?;
        let token = token_of(&api, &self.name).await?;
        if self.is_refused(&api, &token).await? {
            let cause = format!("the cluster refuses the token in Secret {}", self.name);
            return Err(Problem::lasting(cause)
                .hint("if its signing key was removed, run `kubecred keys refresh-legacy`"));
        }
        Ok(lease(token, SECRET, Moment::now() + self.life, None))
    }

    /// A Secret's token is valid only while the Secret holds it.
    pub async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        let Some(token) = &lease.credential.token else { return Ok(Verdict::Revoked) };
        if self.is_refused(&self.access.with(Credential::default()), token).await? {
            return Ok(Verdict::Revoked);
        }
        let secret = self.access.open(work).await?.secret(&self.name).await?;
        let is_same =
            secret.is_some_and(|it| !it.is_invalidated && it.token.as_ref() == Some(token));
        Ok(if is_same { Verdict::Good } else { Verdict::Revoked })
    }

    /// Only the API server's own word counts: a proxy such as Rancher's refuses every such token.
    async fn is_refused(&self, api: &Api, token: &Secret) -> Result<bool, Problem> {
        let api = api.as_bearer(token, secret_scope(&self.name));
        let response = api.send(Method::GET, api.cluster.url("api", &[]), None).await?;
        let is_own_word =
            response.parse::<serde_json::Value>().is_some_and(|it| it["kind"] == "Status");
        Ok(response.status == StatusCode::UNAUTHORIZED && is_own_word)
    }
}

impl FromFile {
    pub fn issue(&self) -> Result<Lease, Problem> {
        let (claims, now) = (Claims::of(&self.token), Moment::now());
        if claims.expires_at.is_some_and(|end| end <= now) {
            let cause = format!("the token in {} has expired", self.path.display());
            return Err(Problem::lasting(cause)
                .hint("check whatever writes that file, and this machine's clock"));
        }
        let (intended, note) = match claims.warn_after {
            Some(end) if end <= now + NEARLY_OVER => (
                Some(now + OVERDUE_LIFE),
                Some("the kubelet should have replaced this token by now"),
            ),
            end => (end, None),
        };
        let ends = [claims.expires_at, intended].into_iter().flatten();
        Ok(lease(self.token.clone(), FILE, ends.fold(now + self.life, Moment::min), note))
    }
}

pub async fn token_of(api: &Api, name: &Name) -> Result<Secret, Problem> {
    let secret = api.secret(name).await?.ok_or_else(|| {
        Problem::lasting(format!("there is no Secret {name}"))
            .hint("check the name, the namespace and the cluster")
    })?;
    if secret.is_invalidated {
        return Err(Problem::lasting(format!("Secret {name} was invalidated for lack of use"))
            .hint(
                "remove its label kubernetes.io/legacy-token-invalid-since, or use a bound token",
            ));
    }
    secret.token.ok_or_else(|| {
        Problem::passing(format!("Secret {name} has no token yet"))
            .hint("the controller manager fills it in, if its account exists")
    })
}

fn lease(token: Secret, from: &str, expires_at: Moment, note: Option<&str>) -> Lease {
    let key = Claims::of(&token).key.map(|key| (KEY.into(), key));
    Lease {
        id: token_id(token.expose()),
        details: key.into_iter().chain([(READ_FROM.into(), from.into())]).collect(),
        credential: Credential::bearer(token),
        issued_at: Moment::now(),
        expires_at,
        note: note.map(str::to_owned),
    }
}
