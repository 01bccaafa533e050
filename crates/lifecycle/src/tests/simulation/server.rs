//! A model of a token server, on true time, and of the source that talks to it.

use std::collections::BTreeMap;

use kubecred_protocol::{Kind, Login, Moment, Problem, Retirement, Verdict};

use super::world::{HOUR, Rule, SECOND, WRONG_PASSWORD, World, span};
use crate::tests::rig::{lease, login};
use crate::{Job, Outcome, Task};

/// A token, its predecessor, and its successor.
const MOST_LIVE_TOKENS: usize = 3;

pub struct Server {
    pub longest_life: i64,
    pub session: Option<i64>,
    pub idle: Option<i64>,
    pub tokens: BTreeMap<String, Token>,
}

#[derive(Clone, Default)]
pub struct Token {
    pub account: usize,
    /// `None` for a login.
    pub slot: Option<usize>,
    pub chain: String,
    pub made_at: i64,
    pub end: i64,
    pub revoked_at: Option<i64>,
    /// The latest expiry that was printed with it.
    pub promised: i64,
    /// A successor could not end later.
    pub is_last: bool,
    /// A fault took it from the lifecycle, so it does not count against the bound.
    pub is_stray: bool,
}

impl Server {
    pub fn new(longest_life: i64, session: Option<i64>, idle: Option<i64>) -> Self {
        Self { longest_life, session, idle, tokens: BTreeMap::new() }
    }

    pub fn lease_life(&self) -> i64 {
        self.longest_life.min(HOUR)
    }

    pub fn accepts(&self, id: &str, time: i64) -> bool {
        self.tokens.get(id).is_some_and(|token| time < token.end && token.revoked_at.is_none())
    }
}

impl World {
    pub fn perform(
        &mut self,
        job: &Job,
        account: usize,
        slot: Option<usize>,
    ) -> Result<Outcome, Problem> {
        if job.login.as_ref().is_some_and(|login| !self.server.accepts(&login.id, self.time)) {
            return Err(Problem::new(Kind::LoginEnded, "401"));
        }
        let left = job.not_after.map_or(i64::MAX, |end| end.0 - self.now().0);
        let token = Token { account, slot, chain: job.chain.clone(), ..Token::default() };
        match &job.task {
            Task::Establish if account == WRONG_PASSWORD => {
                Err(Problem::new(Kind::PasswordRejected, "401"))
            }
            Task::Establish => Ok(Outcome::Login(self.new_login(token))),
            Task::Roll => {
                self.count("login rolled");
                let (id, expires_at) = self.create(token, left);
                let before = Login::clone(job.login.as_ref().expect("a roll has a login"));
                let (issued_at, expires_at) = (self.now(), Some(expires_at));
                Ok(Outcome::Login(Login { id, issued_at, expires_at, ..before }))
            }
            Task::Issue(_) => {
                let life = self.server.lease_life();
                let token = Token { is_last: left < life + 7 * SECOND, ..token };
                let (id, expires_at) = self.create(token, life.min(left));
                Ok(Outcome::Lease(lease(&id, self.now(), expires_at), None))
            }
            Task::Check(lease) if self.server.accepts(&lease.id, self.time) => {
                Ok(Outcome::Verdict(Verdict::Good))
            }
            Task::Check(_) => Ok(Outcome::Verdict(Verdict::Revoked)),
            Task::Retire(why) => {
                let own = &job.login.as_ref().expect("a retirement has a login").id;
                if let Retirement::LoggedOut(_) = why {
                    for it in self.server.tokens.values_mut().filter(|it| it.chain == job.chain) {
                        it.revoked_at.get_or_insert(self.time);
                    }
                }
                self.delete(own);
                Ok(Outcome::Retired(1))
            }
        }
    }

    pub fn new_login(&mut self, token: Token) -> Login {
        let account = &mut self.accounts[token.account];
        account.until = self.server.session.map(|session| self.time + session);
        (account.logged_in_at, account.used_at, account.doomed) = (self.time, self.time, false);
        let (id, expires_at) = self.create(token, i64::MAX);
        login(&id, self.now(), Some(expires_at), self.limits())
    }

    /// Deletes a token on kubecred's own account.
    pub fn delete(&mut self, id: &str) {
        let Some(token) = self.server.tokens.get_mut(id) else { return };
        token.revoked_at.get_or_insert(self.time);
        let is_promised = self.time < token.promised;
        self.require(Rule::NoEarlyDeath, !is_promised, "deleted before its printed expiry");
    }

    /// Returns the id, and the end as a source tells it: by the local clock, and never too late.
    fn create(&mut self, token: Token, asked: i64) -> (String, Moment) {
        let (time, life) = (self.time, asked.min(self.server.longest_life) / SECOND * SECOND);
        let end = time / SECOND * SECOND + life;
        let is_within = self.accounts[token.account].until.is_none_or(|until| end <= until);
        self.require(Rule::LoginLimit, is_within, "a token outlives its session");
        self.server.tokens.retain(|_, it| time < it.end);
        let siblings = self.server.tokens.values().filter(|it| {
            (it.account, it.slot) == (token.account, token.slot)
                && it.revoked_at.is_none()
                && !it.is_stray
        });
        let has_room = siblings.count() < MOST_LIVE_TOKENS;
        self.require(Rule::FewTokens, has_room, format_args!("too many for {:?}", token.slot));
        self.serial += 1;
        let id = format!("token-{}", self.serial);
        self.server.tokens.insert(id.clone(), Token { made_at: time, end, ..token });
        (id, self.now() + span(life - SECOND))
    }
}
