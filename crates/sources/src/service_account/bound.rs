//! Leases made by `TokenRequest`.

use std::time::Duration;

use kubecred_protocol::{Credential, Kind, Lease, Problem, Verdict};

use super::access::without_impersonation;
use super::api::SHORTEST_LIFE;
use super::own::Held;
use super::{Access, Api, Claims, KEY, Name, Request, signers, unchanged};
use crate::http::{Response, StatusCode};
use crate::{Issued, Work, token_id};

/// All that a killed job may leave behind.
pub const BRIEF: Duration = Duration::from_hours(1);
/// In details, when the server that made the token refused it while it was new: it is for another
/// audience, or was made through a proxy. A later refusal then means nothing.
const USED_ELSEWHERE: &str = "used_elsewhere";

pub struct Bound {
    pub access: Access,
    /// A Secret, read through `access`, whose token makes the request.
    pub secret: Option<Name>,
    pub request: Request,
}

impl Bound {
    pub async fn issue(&self, work: &Work) -> Result<Issued, Problem> {
        let asked = self.request.life;
        let life = if work.brief { asked.min(BRIEF) } else { asked };
        let request = Request { life, ..self.request.clone() };
        let (api, response) = self.ask(work, &request).await?;
        let minted = api.read_minted(&request, &response)?;
        let mut details = signers::details(&self.access.server(), &minted.claims);
        let id = token_id(minted.token.expose());
        let credential = Credential::bearer(minted.token);
        if !matches!(self.try_token(&credential).await, Ok(Verdict::Good)) {
            details.insert(USED_ELSEWHERE.into(), "true".into());
        }
        let granted = humantime::format_duration(minted.life);
        let note = match () {
            () if life < SHORTEST_LIFE => {
                Some(format!("it lasts {granted}, the cluster's minimum"))
            }
            () if minted.life < life => Some(format!("it lasts {granted}, the cluster's maximum")),
            () => None,
        };
        let is_behind =
            work.login.as_ref().is_some_and(|it| it.details.get(KEY) != details.get(KEY));
        // If this fails, the next roll tries again.
        let login = if is_behind { super::own::roll(work).await.ok() } else { None };
        let (issued_at, expires_at) = (minted.issued_at, minted.expires_at);
        Ok(Issued {
            lease: Ok(Lease { credential, id, issued_at, expires_at, details, note }),
            login,
        })
    }

    pub async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        signers::recall(&self.access.server(), &lease.details);
        let works_here = !lease.details.contains_key(USED_ELSEWHERE);
        if works_here && self.try_token(&lease.credential).await? == Verdict::Revoked {
            return Ok(Verdict::Revoked);
        }
        let request = Request { life: SHORTEST_LIFE, ..self.request.clone() };
        let (api, response) = match self.ask(work, &request).await {
            Err(problem) if problem.kind == Kind::NeedsCaller => {
                return self.check_without_parent(lease, works_here).await;
            }
            asked => asked?,
        };
        if self.is_gone(&response) {
            return Ok(Verdict::Revoked);
        }
        let fresh = api.read_minted(&request, &response)?.claims;
        let held = lease.credential.token.as_ref().map(Claims::of).unwrap_or_default();
        Ok(match () {
            () if fresh.owners != held.owners => Verdict::Revoked,
            () if fresh.key != held.key => Verdict::Outdated,
            () => Verdict::Good,
        })
    }

    /// The API as whoever the call names, rather than as a login.
    pub async fn open(&self, work: &Work) -> Result<Api, Problem> {
        let api = self.access.open(work).await?;
        let Some(name) = &self.secret else { return Ok(api) };
        let token = unchanged::token_of(&api, name).await?;
        match Claims::of(&token).account {
            Some(owner) if owner != self.request.account => Err(Problem::lasting(format!(
                "Secret {name} belongs to {owner}, not to {}",
                self.request.account
            ))
            .hint("an account can only start from a Secret of its own")),
            _ => Ok(api.as_bearer(&token, format!("the token in Secret {name}"))),
        }
    }

    async fn ask(&self, work: &Work, request: &Request) -> Result<(Api, Response), Problem> {
        if work.login.is_some() {
            return Held::ask(work, request).await;
        }
        let api = self.open(work).await?;
        let response = api.ask(request).await?;
        Ok((api, response))
    }

    async fn try_token(&self, credential: &Credential) -> Result<Verdict, Problem> {
        without_impersonation(&self.access.cluster).check(credential).await
    }

    /// Whether the account or the bound object no longer exists.
    fn is_gone(&self, response: &Response) -> bool {
        let names_uid = self.request.object.as_ref().is_some_and(|it| it.uid.is_some());
        response.is_definitely(StatusCode::NOT_FOUND)
            || names_uid && response.is_definitely(StatusCode::CONFLICT)
    }

    /// Only a caller can fetch the parent's credential, so no token can be made to see the signer.
    /// That is worth a caller's time only while the cluster accepts some other key.
    async fn check_without_parent(
        &self,
        lease: &Lease,
        works_here: bool,
    ) -> Result<Verdict, Problem> {
        let (true, Some(token)) = (works_here, &lease.credential.token) else {
            return Ok(Verdict::Outdated);
        };
        let api = self.access.with(Credential::default()).as_bearer(token, "the lease".into());
        Ok(match api.accepted_keys().await?.as_deref() {
            Some([only]) if Some(only) == lease.details.get(KEY) => Verdict::Good,
            _ => Verdict::Outdated,
        })
    }
}
