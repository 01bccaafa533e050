//! A Rancher login as it is stored, and how it rolls.

use std::time::Duration;

use kubecred_protocol::{Details, Login, Moment, Problem, Rolling};
use serde::{Deserialize, Serialize};

use super::api::Api;
use super::arguments::Wanted;
use super::job::JobSecret;
use super::retire::insist;
use super::token_record::TokenKind;
use super::tokens::Token;
use super::{Bearer, Server};
use crate::http::{Network, Route, Trust};
use crate::{Policy, Work};

/// All that a killed job may leave behind.
pub const BRIEF: Duration = Duration::from_hours(1);
/// What a successor asks for when sessions have no limit, since 0 would mean for ever.
const UNLIMITED_STEP: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub server: Server,
    /// `None` for a job's API key, which comes with each call and is never stored.
    pub bearer: Option<Bearer>,
    /// Whether kubecred created the token, and so may delete it.
    pub ours: bool,
    /// The id of the chain's first token.
    pub first: String,
    /// The one cluster that a scoped API key works for.
    pub only_cluster: Option<String>,
    /// The life of each successor of a rotating API key.
    pub rotation: Option<Duration>,
    /// A token of ours that could not be deleted when it should have been.
    pub leftover: Option<String>,
    pub network: Network,
}

impl Held {
    pub fn new(api: &Api, token: &Token, ours: bool) -> Self {
        Self {
            server: api.server.clone(),
            bearer: Some(token.bearer.clone()),
            ours,
            first: token.record.id.clone(),
            only_cluster: token.record.cluster.clone(),
            rotation: None,
            leftover: None,
            network: api.route.network.clone(),
        }
    }

    /// The login of a job, and the API as that login.
    pub fn open(work: &Work) -> Result<(Self, Api), Problem> {
        let mut held: Self = work.held()?;
        let wanted = work.order.as_deref().map(crate::Order::particulars::<Wanted>);
        held.network = held.network.with_proxy_of(wanted.map(|it| Network::of(&it.call)).as_ref());
        let ((Some(bearer), _) | (None, Some(JobSecret::Key(bearer)))) =
            (&held.bearer, wanted.and_then(|wanted| wanted.job.as_ref()))
        else {
            return Err(Problem::lasting("the job's API key is not stored")
                .hint("run this with the job's variables set, or let its tokens expire"));
        };
        let route = Route::new(work.login()?.trust.clone().into(), held.network.clone());
        let api = Api::new(&held.server, route)?.with(bearer);
        Ok((held, api))
    }

    pub fn login(&self, api: &Api, token: &Token, details: Details) -> Login {
        Login {
            held: Work::hold(self),
            id: token.record.id.clone(),
            identity: token.record.user.clone(),
            trust: api.route.trust.canonical().into(),
            issued_at: token.issued_at,
            expires_at: token.expires_at,
            rolling: None,
            details,
            note: (api.route.trust == Trust::Unverified).then(|| UNVERIFIED.to_owned()),
        }
    }
}

/// The token that a login at a provider has just given.
pub struct Fresh {
    pub token: Token,
    pub details: Details,
}

impl Fresh {
    /// With `brief_chain`, the token is swapped for one of an hour, marked with that chain.
    pub async fn into_login(self, api: &Api, brief_chain: Option<&str>) -> Result<Login, Problem> {
        let api = api.with(&self.token.bearer);
        let login = self.limit(&api, brief_chain).await;
        if login.is_err() {
            // Nobody would hold it, and it may last a month.
            let _ = insist(|| api.delete_own_token()).await;
        }
        login
    }

    async fn limit(self, api: &Api, brief_chain: Option<&str>) -> Result<Login, Problem> {
        let Self { mut token, details } = self;
        let (session, may_roll) = (api.session_limits().await?, Policy::load()?.rolling);
        let mut held = Held::new(api, &token, true);
        let until = session.life.map(|life| token.issued_at + life);
        let mut rolling = Rolling { until, idle: session.idle, every: None };
        let mut rolls =
            token.record.ttl.is_some_and(|ttl| session.life.is_none_or(|life| ttl < life));
        if let Some(chain) = brief_chain {
            let life =
                [session.idle, session.life].into_iter().flatten().fold(BRIEF, Duration::min);
            rolling.idle = Some(life);
            rolls = true;
            if token.record.ttl.is_none_or(|ttl| ttl > BRIEF) {
                let description = TokenKind::KubecredLogin.description(&held.first, chain);
                token = api.create_token(life, None, &description).await?;
                held.bearer = Some(token.bearer.clone());
                let deleted = insist(|| api.delete_own_token()).await;
                held.leftover = deleted.err().map(|_| held.first.clone());
            }
        }
        let note = (rolls && !may_roll).then(|| FORBIDDEN.to_owned());
        let rolling = (rolls && may_roll).then_some(rolling);
        let login = held.login(api, &token, details);
        Ok(Login { rolling, note: login.note.clone().or(note), ..login })
    }
}

const UNVERIFIED: &str = "the server's certificate is not verified (--skip-verify)";
const FORBIDDEN: &str = "this machine's policy forbids renewing this login";

pub async fn roll(work: &Work) -> Result<Login, Problem> {
    let ((mut held, api), login) = (Held::open(work)?, work.login()?);
    let policy = Policy::load()?;
    if !(if held.rotation.is_some() { policy.rotation } else { policy.rolling }) {
        let expires_at = Moment::earliest(login.expires_at, work.not_after);
        return Ok(Login {
            rolling: None,
            expires_at,
            note: Some(FORBIDDEN.into()),
            ..login.clone()
        });
    }
    let left = work.not_after.map(|end| end.since(Moment::now()));
    let ttl = held.rotation.or(left).unwrap_or(UNLIMITED_STEP);
    let description = TokenKind::KubecredLogin.description(&held.first, &work.chain);
    let token = api.create_token(ttl, None, &description).await?;
    // The predecessor's retirement sees to any leftover.
    (held.bearer, held.ours, held.leftover) = (Some(token.bearer.clone()), true, None);
    Ok(Login {
        held: Work::hold(&held),
        id: token.record.id,
        issued_at: token.issued_at,
        expires_at: token.expires_at,
        ..login.clone()
    })
}
