//! The state of one login key.

use std::sync::Arc;

use kubecred_protocol::{Key, Label, Login, Moment, Problem};
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::timing::{self, REJECTION_MEMORY, SLACK, SUPPLIED_IDLE, WARNING};
use crate::{JobId, Retirement};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoginEntry {
    pub label: Label,
    /// Made from a secret that the caller sends, rather than by a person.
    pub supplied: bool,
    pub chain: String,
    pub standing: Standing,
    pub last_used: Moment,
    pub backoff: Option<Backoff>,
    /// The server asked that nothing be sent before this.
    pub quiet_until: Moment,
    pub warned: bool,
    #[serde(skip)]
    pub flight: Option<JobId>,
    /// The `last_used` that the store has.
    #[serde(skip)]
    pub saved_use: Moment,
    /// When a supplied login was made, until it has given a lease.
    #[serde(skip)]
    pub unproven_since: Option<Moment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Not established yet.
    Absent,
    Held {
        login: Arc<Login>,
        roll_at: Moment,
    },
    Ended {
        reason: String,
        identity: String,
        trust: String,
        /// A token that the server refused. It works again if its user is reactivated, so it is
        /// still to be given up.
        refused: Option<Arc<Login>>,
    },
    Rejected(Problem),
}

/// A token to give up at the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chore {
    pub key: Key,
    pub label: Label,
    pub chain: String,
    pub login: Arc<Login>,
    pub retirement: Retirement,
    pub backoff: Option<Backoff>,
    #[serde(skip)]
    pub flight: Option<JobId>,
}

pub fn new_chain(random: &mut fastrand::Rng) -> String {
    format!("{:012x}", random.u64(..1 << 48))
}

impl LoginEntry {
    pub fn new(now: Moment, label: &Label, supplied: bool, random: &mut fastrand::Rng) -> Self {
        Self {
            label: Label { scope: String::new(), ..label.clone() },
            supplied,
            chain: new_chain(random),
            standing: Standing::Absent,
            last_used: now,
            backoff: None,
            quiet_until: Moment::default(),
            warned: false,
            flight: None,
            saved_use: now,
            unproven_since: None,
        }
    }

    pub fn held(&self) -> Option<&Arc<Login>> {
        match &self.standing {
            Standing::Held { login, .. } => Some(login),
            _ => None,
        }
    }

    /// Whether `login` is the held token. Its times may differ, as the clock can be set back.
    pub fn holds(&self, login: &Login) -> bool {
        self.held().is_some_and(|held| held.id == login.id && held.held == login.held)
    }

    /// The token that a logout or a new login gives up.
    pub fn revocable(&self) -> Option<&Arc<Login>> {
        match &self.standing {
            Standing::Ended { refused, .. } => refused.as_ref(),
            _ => self.held(),
        }
    }

    pub fn hold(&mut self, now: Moment, login: Login, random: &mut fastrand::Rng) {
        let life = login.expires_at.map(|end| end.since(login.issued_at));
        let by_age = life.map(|life| login.issued_at + timing::renewal_age(life, random));
        let every = login.rolling.and_then(|rolling| rolling.every).map(|every| now + every);
        let roll_at = Moment::earliest(by_age, every).unwrap_or(Moment(i64::MAX));
        self.standing =
            Standing::Held { login: Arc::new(login), roll_at: roll_at.max(now + SLACK) };
        self.backoff = None;
    }

    /// The identity and trust settings of the login that is or was held.
    pub fn character(&self) -> Option<(&str, &str)> {
        match &self.standing {
            Standing::Held { login, .. } => Some((&login.identity, &login.trust)),
            Standing::Ended { identity, trust, .. } => Some((identity, trust)),
            Standing::Absent | Standing::Rejected(_) => None,
        }
    }

    /// When a new login will be needed, if there is no further use. `None` is never.
    pub fn ends_at(&self) -> Option<Moment> {
        let idle = self.held()?.rolling.and_then(|rolling| rolling.idle);
        Moment::earliest(self.hard_end(), idle.map(|idle| self.last_used + idle))
    }

    /// The end that no amount of use moves.
    pub fn hard_end(&self) -> Option<Moment> {
        let login = self.held()?;
        login.rolling.map_or(login.expires_at, |rolling| rolling.until)
    }

    pub fn roll_due(&self) -> Option<Moment> {
        let Standing::Held { login, roll_at } = &self.standing else { return None };
        let gains = match (self.ends_at(), login.expires_at) {
            (Some(end), Some(expiry)) => end > expiry + SLACK,
            _ => true,
        };
        let due = (*roll_at).max(self.quiet_until).max(Backoff::retry_at(self.backoff.as_ref()));
        (login.rolling.is_some() && gains && self.flight.is_none()).then_some(due)
    }

    /// When to say that the end is near, if the login is in use then.
    pub fn warning_due(&self) -> Option<Moment> {
        let (login, end) = (self.held()?, self.hard_end()?);
        let due = end - WARNING.min(end.since(login.issued_at) / 4);
        (!self.supplied && !self.warned && due <= self.last_used + SUPPLIED_IDLE).then_some(due)
    }

    /// When the held login stops, by its limits or because its token has run out.
    pub fn stops_at(&self) -> Option<Moment> {
        Moment::earliest(self.ends_at(), self.held()?.expires_at)
    }

    /// When the entry can go. A person's stays, to say why it ended.
    pub fn forgotten_at(&self) -> Option<Moment> {
        match &self.standing {
            _ if !self.supplied => None,
            Standing::Rejected(_) => Some(self.last_used + REJECTION_MEMORY),
            Standing::Held { login, .. } if login.rolling.is_some() => None,
            _ => Some(self.last_used + SUPPLIED_IDLE),
        }
    }
}
