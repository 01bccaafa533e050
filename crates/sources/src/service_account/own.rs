//! An account that renews itself. Its login is a bound token that makes its own successor, so it
//! outlives the token that it started from.

use std::time::Duration;

use kubecred_protocol::{Credential, Kind, Login, Problem, Rolling, Secret};
use serde::{Deserialize, Serialize};

use super::access::{server_of, without_impersonation};
use super::arguments::Wanted;
use super::bound::{BRIEF, Bound};
use super::{Api, Minted, Name, Request, signers};
use crate::http::{Response, StatusCode};
use crate::{ClusterApi, Policy, Work, token_id};

/// An account that misses the overlap of two keys is locked out, so it looks this often.
const ROLL_EVERY: Duration = Duration::from_mins(4);
/// How long the machine may be off. The starting token may be dead by then.
const LOGIN_LIFE: Duration = Duration::from_hours(7 * 24);
/// An API server that cannot look an account up says 401 too, and an ended login may be lost for
/// good. So a refusal counts only when it is repeated after this long.
const SECOND_OPINION: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Held {
    cluster: ClusterApi,
    account: Name,
    token: Secret,
}

pub async fn establish(work: &Work, bound: &Bound) -> Result<Login, Problem> {
    let (api, request) = (bound.open(work).await?, request(work, bound.request.account.clone()));
    Ok(login(work, &api, &request, api.mint(&request).await?))
}

pub async fn roll(work: &Work) -> Result<Login, Problem> {
    if !Policy::load()?.rolling {
        let note = Some("this machine's policy forbids renewing this login".into());
        return Ok(Login { rolling: None, note, ..work.login()?.clone() });
    }
    let request = request(work, work.held::<Held>()?.account);
    let (api, response) = Held::ask(work, &request).await?;
    Ok(login(work, &api, &request, api.read_minted(&request, &response)?))
}

impl Held {
    /// Makes a `TokenRequest` with the login's token.
    pub async fn ask(work: &Work, request: &Request) -> Result<(Api, Response), Problem> {
        let Self { mut cluster, account, token } = work.held()?;
        signers::recall(&server_of(&cluster), &work.login()?.details);
        if let Some(Wanted::Bound(bound)) = work.order.as_deref().map(crate::Order::particulars) {
            let caller = &bound.access.cluster.route.network;
            cluster.route.network = cluster.route.network.with_proxy_of(Some(caller));
        }
        let origin = format!("the account {account}");
        let api = Api { cluster, credential: Credential::bearer(token), origin };
        let mut response = api.ask(request).await?;
        if response.is_definitely(StatusCode::UNAUTHORIZED) {
            tokio::time::sleep(SECOND_OPINION).await;
            response = api.ask(request).await?;
        }
        if response.is_definitely(StatusCode::UNAUTHORIZED) {
            let cause = "the cluster refuses its token: the account or its signing key is gone";
            return Err(Problem::new(Kind::LoginEnded, cause));
        }
        Ok((api, response))
    }
}

fn request(work: &Work, account: Name) -> Request {
    Request { life: if work.brief { BRIEF } else { LOGIN_LIFE }, ..Request::plain(account) }
}

fn login(work: &Work, api: &Api, request: &Request, minted: Minted) -> Login {
    let cluster = without_impersonation(&api.cluster);
    let mut details = signers::details(&server_of(&cluster), &minted.claims);
    details.insert("username".into(), request.account.to_string());
    let (id, trust) = (token_id(minted.token.expose()), cluster.route.trust.canonical().into());
    let idle = work.brief.then_some(BRIEF);
    Login {
        held: Work::hold(&Held { cluster, account: request.account.clone(), token: minted.token }),
        id,
        identity: request.account.to_string(),
        trust,
        issued_at: minted.issued_at,
        expires_at: Some(minted.expires_at),
        rolling: Some(Rolling { until: None, idle, every: Some(ROLL_EVERY) }),
        details,
        note: None,
    }
}
