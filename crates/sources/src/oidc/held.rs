//! A person's login: a refresh token, which most issuers replace at each use.
//!
//! Once the issuer has answered a refresh, its new refresh token is the only one that works. So
//! from then on `issue` returns the successor, whatever else is wrong with the answer.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use kubecred_protocol::{Details, Kind, Lease, Login, Moment, Problem, Retirement, Secret};
use serde::{Deserialize, Serialize};

use super::issuer::{Issuer, lease_of};
use super::login::no_access_token;
use super::{Particulars, Wanted};
use crate::http::Network;
use crate::jwt::{Jwt, Keys};
use crate::oauth::{Client, Grant, random_text};
use crate::{Issued, Work};

/// The newest refresh token by login id, for a logout that began while it was being fetched.
static NEWEST: LazyLock<Mutex<HashMap<String, Secret>>> = LazyLock::new(Mutex::default);

#[derive(Serialize, Deserialize)]
pub struct Held {
    pub issuer: Issuer,
    pub uses_access_token: bool,
    client_id: String,
    /// Revoking needs it, and a logout has no order.
    client_secret: Option<Secret>,
    refresh_token: Option<Secret>,
    /// The last token that passed its checks.
    latest: Lease,
    /// Whether `latest` came with the login, and has not been a lease yet.
    is_unused: bool,
    /// The answer to the last refresh, if it has not passed its checks.
    unverified: Option<Grant>,
}

impl Held {
    pub fn begin(
        issuer: Issuer,
        client: Client,
        grant: &Grant,
        token: &Jwt<'_>,
        uses_access_token: bool,
    ) -> Result<Login, Problem> {
        let latest = lease_of(grant, uses_access_token).ok_or_else(no_access_token)?;
        let name = ["preferred_username", "email", "sub"].iter().find_map(|it| token.text(it));
        let mut login = Login {
            held: Secret::default(),
            // It outlasts refreshes: a new id would have the daemon retire the spent token.
            id: crate::token_id(&random_text()),
            identity: token.text("sub").unwrap_or_default().to_owned(),
            trust: issuer.route.trust.canonical().to_owned(),
            issued_at: grant.clock.asked_at,
            expires_at: None,
            rolling: None,
            details: Details::from([
                ("username".into(), name.unwrap_or_default().into()),
                ("client".into(), client.id.clone()),
            ]),
            note: None,
        };
        if grant.refresh_token.is_none() {
            login.expires_at = Some(latest.expires_at);
            login.note = Some(
                "the issuer gave no refresh token, so this login cannot be renewed; most give one \
                 for --oidc-extra-scope=offline_access"
                    .into(),
            );
        }
        let held = Self {
            issuer,
            uses_access_token,
            client_id: client.id,
            client_secret: client.secret,
            refresh_token: grant.refresh_token.clone(),
            latest,
            is_unused: true,
            unverified: None,
        };
        Ok(Login { held: Work::hold(&held), ..login })
    }

    /// The stored login, with the proxy and client secret of the latest caller.
    pub fn of(work: &Work) -> Result<Self, Problem> {
        let mut held: Self = work.held()?;
        if let Some(Particulars::Person(wanted)) = work.order.as_ref().map(|it| it.particulars()) {
            let network = &mut held.issuer.route.network;
            *network = network.clone().with_proxy_of(Some(&Network::of(&wanted.call)));
            held.client_secret = wanted.client_secret.clone().or(held.client_secret);
        }
        Ok(held)
    }

    fn client(&self) -> Client {
        self.issuer.client(&self.client_id, self.client_secret.clone())
    }

    /// Returns the answer, and the keys from just before it.
    async fn refresh(&mut self, name: &str, token: &Secret) -> Result<(Grant, Keys), Problem> {
        // What can fail without spending the token goes first.
        self.issuer = Issuer::discover(name, self.issuer.route.clone()).await?;
        let keys = self.issuer.keys().await?;
        // If the answer is lost, the token is sent again at the next try. The issuer may not have
        // seen it, or may allow for this, and otherwise the login is lost either way.
        Ok((self.client().refresh(token).await?, keys))
    }

    async fn verify(
        &self,
        grant: &Grant,
        login: &Login,
        keys: Option<Keys>,
    ) -> Result<(), Problem> {
        if self.uses_access_token && grant.id_token.is_none() {
            return Ok(());
        }
        let token = self.issuer.verify(grant, &self.client_id, None, keys).await?;
        if token.text("sub") == Some(&login.identity) {
            return Ok(());
        }
        Err(Problem::new(Kind::LoginEnded, "the issuer renewed it as somebody else"))
    }

    fn serve(mut self, lease: Lease, login: &Login) -> Issued {
        (self.latest, self.is_unused, self.unverified) = (lease.clone(), false, None);
        Issued { lease: Ok(lease), login: Some(Login { held: Work::hold(&self), ..login.clone() }) }
    }
}

pub async fn issue(work: &Work, wanted: &Wanted) -> Result<Issued, Problem> {
    let (mut held, login) = (Held::of(work)?, work.login()?);
    let latest = held.latest.clone();
    let is_young = |lease: &Lease| {
        let spare = lease.expires_at.since(lease.issued_at) / 2;
        Moment::now() + spare.max(wanted.min_ttl + spare / 8) < lease.expires_at
    };
    let renewable = held.refresh_token.clone().filter(|_| login.expires_at.is_none());
    let Some(token) = renewable.filter(|_| !(held.is_unused && is_young(&latest))) else {
        return Ok(held.serve(latest, login));
    };
    if let Some(grant) = &held.unverified
        && let Some(lease) = lease_of(grant, held.uses_access_token).filter(is_young)
    {
        held.verify(grant, login, None).await?;
        return Ok(held.serve(lease, login));
    }
    let (grant, keys) = match held.refresh(&wanted.issuer, &token).await {
        Err(problem) if problem.is_passing() && held.is_unused => {
            let is_valid = Moment::now() < latest.expires_at;
            return if is_valid { Ok(held.serve(latest, login)) } else { Err(problem) };
        }
        result => result?,
    };
    if let Some(next) = &grant.refresh_token {
        held.refresh_token = Some(next.clone());
        let mut newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        newest.insert(login.id.clone(), next.clone());
    }
    let Some(lease) = lease_of(&grant, held.uses_access_token) else {
        let note = Some("the issuer gives no such token on a refresh, so it cannot be renewed");
        let (expires_at, note) = (Some(latest.expires_at), note.map(str::to_owned));
        return Ok(held.serve(latest, &Login { expires_at, note, ..login.clone() }));
    };
    match held.verify(&grant, login, Some(keys)).await {
        Ok(()) => Ok(held.serve(lease, login)),
        Err(problem) if problem.kind == Kind::LoginEnded => Err(problem),
        Err(problem) => {
            (held.unverified, held.is_unused) = (Some(grant), false);
            Ok(Issued {
                lease: Err(problem),
                login: Some(Login { held: Work::hold(&held), ..login.clone() }),
            })
        }
    }
}

/// Only a logout revokes. A new login often shares its grant with the one that it replaces, and
/// revoking any token of a grant ends them all.
pub async fn retire(work: &Work, why: &Retirement) -> Result<usize, Problem> {
    let id = &work.login()?.id;
    let newest = || NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
    if !matches!(why, Retirement::LoggedOut(_)) {
        return Ok(0);
    }
    let held = Held::of(work)?;
    let Some(url) = &held.issuer.revocation_url else { return Ok(0) };
    let refresh_token = newest().get(id).cloned().or(held.refresh_token.clone());
    let access_token = held.latest.credential.token.clone().filter(|_| held.uses_access_token);
    let mut revoked = 0;
    if let Some(token) = &refresh_token {
        held.client().revoke(url, token, "refresh_token").await?;
        newest().remove(id);
        revoked += 1;
    }
    // Issuers need not be able to revoke access tokens.
    if let Some(token) = &access_token {
        revoked += usize::from(held.client().revoke(url, token, "access_token").await.is_ok());
    }
    Ok(revoked)
}
