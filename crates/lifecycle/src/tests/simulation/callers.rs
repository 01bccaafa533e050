//! Clients asking for credentials, and what they may expect.

use kubecred_protocol::{Asker, Kind, Label, Moment, Problem, Selection};

use super::faults::Weather;
use super::server::Token;
use super::world::{
    Event, HOUR, MINUTE, PERSON, Rule, SECOND, SLOTS, Sabotage, WRONG_PASSWORD, World, login_key,
    span, terms,
};
use crate::tests::rig::{key, want};
use crate::{Decision, Want};

/// A check, a login and a lease, from a healthy server.
const LONGEST_WAIT_IN_CALM: i64 = 2 * SECOND;
const LONGEST_WAIT: i64 = 3 * MINUTE;
const REVOCATION_NOTICED: i64 = 35 * SECOND;

/// One client's way of calling.
#[derive(Clone, Copy)]
pub struct Habit {
    slot: usize,
    calls_left: u32,
    longest_pause: i64,
    /// A long-running client, such as k9s, is the same parent each time.
    parent: Option<u32>,
    min_ttl: i64,
}

pub struct Caller {
    slot: usize,
    want: Want,
    arrived: i64,
}

impl World {
    pub fn plan_burst(&mut self) {
        for _ in 0..self.random.u32(1..=5) {
            let life = self.server.lease_life();
            let habit = Habit {
                slot: self.random.usize(..SLOTS.len()),
                calls_left: self.random.u32(1..30),
                longest_pause: [0, 4 * SECOND, 40 * SECOND, life / 2, life][self.random.usize(..5)],
                parent: self.one_in(3).then(|| self.random.u32(..)),
                min_ttl: if self.one_in(5) { life / 3 } else { 0 },
            };
            self.plan(0..=MINUTE, Event::Call(habit));
        }
        if self.one_in(2) {
            self.plan_fault(5 * MINUTE);
        }
        self.plan(MINUTE..=12 * HOUR, Event::Burst);
    }

    pub fn want(&self, slot: usize) -> Want {
        let (basis, worker) = terms(SLOTS[slot]);
        let label = Label { account: SLOTS[slot].to_string(), ..Label::default() };
        Want { key: key(slot), label, basis, worker, asker: Asker::Plugin, ..want(self.now()) }
    }

    pub fn call(&mut self, habit: Habit) {
        let Habit { slot, calls_left, parent, .. } = habit;
        if calls_left > 1 {
            let next = Habit { calls_left: calls_left - 1, ..habit };
            self.plan(0..=habit.longest_pause, Event::Call(next));
        }
        let want = Want { parent, min_ttl: span(habit.min_ttl), ..self.want(slot) };
        self.called_at[slot] = self.awake();
        self.lifecycle.arrive(self.now(), &want);
        self.judge_limits(SLOTS[slot]);
        let caller = self.admit(slot, want);
        if self.callers.contains_key(&caller) {
            self.plan(LONGEST_WAIT..=LONGEST_WAIT, Event::Overdue(caller));
        }
    }

    fn admit(&mut self, slot: usize, want: Want) -> u64 {
        self.serial += 1;
        let id = self.serial;
        self.callers.insert(id, Caller { slot, want, arrived: self.time });
        self.look(id);
        id
    }

    pub fn wake_callers(&mut self) {
        self.settle();
        for id in self.callers.keys().copied().collect::<Vec<_>>() {
            self.look(id);
            self.settle();
        }
    }

    pub fn look(&mut self, id: u64) {
        let Some(mut caller) = self.callers.remove(&id) else { return };
        let is_child = caller.want.asker == Asker::Background;
        match self.lifecycle.decide(self.now(), &caller.want) {
            Decision::Serve { lease, until, renew } => {
                self.judge_serving(&caller, &lease.id, until);
                if self.is(Sabotage::KeepsNoLease) {
                    self.lifecycle.drop_leases(&Selection::default());
                }
                if renew {
                    self.count("background child");
                    self.admit(
                        caller.slot,
                        Want { asker: Asker::Background, ..self.want(caller.slot) },
                    );
                }
            }
            Decision::Wait(until) => {
                if let Some(wait) = until.map(|until| until.0 - self.now().0) {
                    self.require(Rule::Served, wait > 0, "a caller spins");
                    self.plan(wait..=wait, Event::Look(id));
                }
                self.callers.insert(id, caller);
            }
            Decision::NotForYou if is_child => {}
            Decision::NotForYou => {
                let can_do_more = caller.want.asker == Asker::Plugin;
                self.require(Rule::Served, can_do_more, "nobody may do the work");
                caller.want.asker = Asker::Unattended;
                self.callers.insert(id, caller);
                self.plan(5..=5, Event::Look(id));
            }
            Decision::Work(flight) => {
                let job = self.lifecycle.jobs_under_way().find(|job| job.id == flight).cloned();
                self.start(job.expect("work is a flight"));
                self.callers.extend((!is_child).then_some((id, caller)));
            }
            Decision::LoginNeeded(reason) => {
                self.judge_ending(reason.as_deref());
                self.plan(SECOND..=20 * SECOND, Event::LogIn);
            }
            Decision::Fail(problem) => self.judge_failure(&caller, &problem),
        }
    }

    pub fn log_in(&mut self) {
        if self.accounts[PERSON].held.is_none() {
            self.count("logins by the person");
            let login = self.new_login(Token { account: PERSON, ..Token::default() });
            self.lifecycle.log_in(self.now(), login_key(PERSON), &self.want(0).label, login);
            self.wake_callers();
        }
    }

    fn judge_serving(&mut self, caller: &Caller, id: &str, until: Moment) {
        let (time, printed) = (self.time, until.0 - self.skew);
        let Some(token) = self.server.tokens.get_mut(id) else {
            return self.require(Rule::TrueExpiry, false, "an expired token was served");
        };
        token.promised = token.promised.max(printed);
        let token = token.clone();
        self.count("served");
        self.require(Rule::TrueExpiry, time < printed && printed <= token.end, "a false expiry");
        let (left, needed) = (span(printed - time), caller.want.min_ttl);
        let farthest = span(10 * MINUTE).max(needed + span(2 * SECOND));
        self.require(Rule::TrueExpiry, (needed..=farthest).contains(&left), "expiry out of range");
        self.require(Rule::NothingRevoked, !self.known_revoked.contains(id), "known to be revoked");
        if self.weather.0 == Weather::Outage && time < self.weather.1 {
            self.count("served in an outage");
        }
        if caller.arrived >= self.calm_from {
            self.count("served in calm");
            self.require(
                Rule::Served,
                time - caller.arrived <= LONGEST_WAIT_IN_CALM,
                "a long wait",
            );
            let is_overlooked = token.revoked_at.is_some_and(|at| time > at + REVOCATION_NOTICED);
            self.require(Rule::NothingRevoked, !is_overlooked, "revoked long ago");
            let has_quarter = (token.end - time) * 4 >= token.end - token.made_at;
            let is_excused = token.is_last || token.made_at < self.calm_from;
            self.require(Rule::Quarter, has_quarter || is_excused, "under a quarter is left");
        }
    }

    fn judge_failure(&mut self, caller: &Caller, problem: &Problem) {
        self.count("calls failed");
        let login = self.lifecycle.login(&login_key(SLOTS[caller.slot]));
        let end = login.and_then(|(it, _)| it.rolling.map_or(it.expires_at, |it| it.until));
        // A lease is promised for a little less than its login lasts.
        let needed = self.now() + caller.want.min_ttl + span(35 * SECOND);
        let ends_too_soon = !caller.want.min_ttl.is_zero() && end.is_some_and(|end| end < needed);
        let is_excused = caller.arrived < self.calm_from
            || SLOTS[caller.slot] == WRONG_PASSWORD
            || ends_too_soon && problem.kind == Kind::Lasting;
        self.require(Rule::Served, is_excused, format_args!("failed in calm: {problem}"));
    }

    /// A login that is still held after a call's arrival must be within its limits.
    fn judge_limits(&mut self, index: usize) {
        if self.lifecycle.login(&login_key(index)).is_some() {
            let account = &mut self.accounts[index];
            // A job's login counts as used by the calls that wait for it, up to a timeout later.
            let idle_end = self.server.idle.map(|idle| account.used_at + idle + MINUTE);
            let is_within = account.until.into_iter().chain(idle_end).all(|end| self.time < end);
            account.used_at = self.time;
            self.require(Rule::LoginLimit, is_within, "a login is held past its limit");
        }
    }

    /// The person is sent to log in only for a reason.
    fn judge_ending(&mut self, reason: Option<&str>) {
        let (account, soon) = (&self.accounts[PERSON], self.time + 10 * SECOND);
        // A crash may shorten the idle limit by a twentieth.
        let idle_end = self.server.idle.map(|idle| account.used_at + idle - idle / 20);
        let end = account.until.unwrap_or(account.token_end);
        let is_at_limit = idle_end.into_iter().chain([end]).any(|end| end < soon);
        let could_not_roll = account.token_end < soon && account.logged_in_at < self.calm_from;
        let has_reason = is_at_limit || could_not_roll || account.doomed;
        self.require(Rule::Served, has_reason, format_args!("a login was lost: {reason:?}"));
        if is_at_limit && reason.is_some() {
            self.count("login reached a limit");
        }
    }
}
