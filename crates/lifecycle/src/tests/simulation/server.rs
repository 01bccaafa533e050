//! A model of a token server, on true time, and of the source that talks to it.

use std::collections::BTreeMap;

use kubecred_protocol::{
    BatchValidity, Error, ErrorKind, Login, Result, Revocation, RevocationReason, Timestamp,
    Validity,
};

use super::world::{HOUR, Rule, SECOND, Sabotage, WRONG_PASSWORD, World, duration};
use crate::tests::harness::{issued, lease, login};
use crate::{Task, TaskKind, TaskOutput};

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
    pub chain_id: String,
    pub made_at: i64,
    pub end: i64,
    pub revoked_at: Option<i64>,
    /// The latest expiry that was printed with it.
    pub printed_expiry: i64,
    /// A successor could not end later.
    pub is_last: bool,
    /// A fault made the lifecycle lose it, so it does not count towards [`MOST_LIVE_TOKENS`].
    pub is_untracked: bool,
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
        task: &Task,
        account: usize,
        slot: Option<usize>,
    ) -> Result<TaskOutput> {
        if task.login.as_ref().is_some_and(|login| !self.server.accepts(&login.id, self.time)) {
            return Err(Error::new(ErrorKind::LoginEnded, "401"));
        }
        let left = task.login_ends_at.map_or(i64::MAX, |end| end.0 - self.now().0);
        let token = Token { account, slot, chain_id: task.chain_id.clone(), ..Token::default() };
        match &task.kind {
            TaskKind::LogIn if account == WRONG_PASSWORD => {
                Err(Error::new(ErrorKind::PasswordRejected, "401"))
            }
            TaskKind::LogIn => Ok(TaskOutput::Login(self.new_login(token).into())),
            TaskKind::RenewLogin => {
                self.count("login renewed");
                let (id, expires_at) = self.create(token, left);
                let before = Login::clone(task.login.as_ref().expect("a renewal has a login"));
                let (issued_at, expires_at) = (self.now(), Some(expires_at));
                Ok(TaskOutput::Login(Login { id, issued_at, expires_at, ..before }.into()))
            }
            TaskKind::VerifyLogin => {
                let login = task.login.as_ref().expect("the task has a login");
                let issued_at = Timestamp(self.server.tokens[&login.id].made_at + self.skew);
                if self.is(Sabotage::TrustsTheClock) {
                    return Ok(TaskOutput::Verified(Some(login.issued_at)));
                } else if issued_at != login.issued_at {
                    self.count("login corrected");
                    self.accounts[account].corrected_at = self.time;
                }
                Ok(TaskOutput::Verified(Some(issued_at)))
            }
            TaskKind::Issue { .. } => {
                let life = self.server.lease_life();
                let token = Token { is_last: left < life + 7 * SECOND, ..token };
                let (id, expires_at) = self.create(token, life.min(left));
                Ok(issued(lease(&id, self.now(), expires_at), None))
            }
            TaskKind::Check(lease) => Ok(TaskOutput::Checked(self.validity(&lease.id))),
            TaskKind::CheckBatch(leases) => {
                self.count("batch checked");
                let validities = leases.iter().map(|(_, it)| self.validity(&it.id)).collect();
                Ok(TaskOutput::CheckedBatch(BatchValidity {
                    validities,
                    was_costly: self.one_in(3),
                }))
            }
            TaskKind::Revoke(why) => {
                let login_id = &task.login.as_ref().expect("a revocation has a login").id;
                if why.reason == RevocationReason::LoggedOut {
                    for it in
                        self.server.tokens.values_mut().filter(|it| it.chain_id == task.chain_id)
                    {
                        it.revoked_at.get_or_insert(self.time);
                    }
                }
                self.delete(login_id);
                Ok(TaskOutput::Revoked(Revocation::Revoked(1)))
            }
        }
    }

    fn validity(&self, id: &str) -> Validity {
        if self.server.accepts(id, self.time) { Validity::Valid } else { Validity::Revoked }
    }

    pub fn new_login(&mut self, token: Token) -> Login {
        let account = &mut self.accounts[token.account];
        account.until = self.server.session.map(|session| self.time + session);
        (account.logged_in_at, account.used_at, account.may_end_early) =
            (self.time, self.time, false);
        let (id, expires_at) = self.create(token, i64::MAX);
        login(&id, self.now(), Some(expires_at), self.limits())
    }

    /// Deletes a token at kubecred's request.
    pub fn delete(&mut self, id: &str) {
        let Some(token) = self.server.tokens.get_mut(id) else { return };
        token.revoked_at.get_or_insert(self.time);
        let is_early = self.time < token.printed_expiry;
        self.require(Rule::NoEarlyDeath, !is_early, "deleted before its printed expiry");
    }

    /// Returns the id, and the expiry as a source reports it: by the local clock, never too late.
    fn create(&mut self, token: Token, asked: i64) -> (String, Timestamp) {
        let (time, life) = (self.time, asked.min(self.server.longest_life) / SECOND * SECOND);
        let end = time / SECOND * SECOND + life;
        let is_within = self.accounts[token.account].until.is_none_or(|until| end <= until);
        self.require(Rule::LoginLimit, is_within, "a token outlives its session");
        self.server.tokens.retain(|_, it| time < it.end);
        let siblings = self.server.tokens.values().filter(|it| {
            (it.account, it.slot) == (token.account, token.slot)
                && it.revoked_at.is_none()
                && !it.is_untracked
        });
        let has_room = siblings.count() < MOST_LIVE_TOKENS;
        self.require(Rule::FewTokens, has_room, format_args!("too many for {:?}", token.slot));
        self.serial += 1;
        let id = format!("token-{}", self.serial);
        self.server.tokens.insert(id.clone(), Token { made_at: time, end, ..token });
        (id, self.now() + duration(life - SECOND))
    }
}
