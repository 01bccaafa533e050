//! Clients asking for credentials, and what they may expect.

use kubecred_protocol::{Capabilities, Error, ErrorKind, LeaseSpec, Selection, Timestamp};

use super::faults::{Network, REFUSED_IN_OUTAGE};
use super::server::Token;
use super::world::{
    Event, HOUR, MINUTE, PERSON, Rule, SECOND, SLOTS, Sabotage, WRONG_PASSWORD, World, duration,
    login_key, slot_spec,
};
use crate::tests::harness::caller;
use crate::{Caller, Decision, RenewalDecision, TaskId};

/// A check, a login and a lease, from a healthy server.
const LONGEST_UNDISTURBED_WAIT: i64 = 2 * SECOND;
const LONGEST_WAIT: i64 = 3 * MINUTE;
const REVOCATION_NOTICED: i64 = 35 * SECOND;

/// How one client calls.
#[derive(Clone, Copy)]
pub struct CallPattern {
    slot: usize,
    calls_left: u32,
    longest_pause: i64,
    /// A long-running client, such as k9s, is the same parent each time.
    parent: Option<u32>,
    min_ttl: i64,
}

pub struct WaitingCaller {
    slot: usize,
    spec: LeaseSpec,
    caller: Caller,
    is_background: bool,
    /// In true time, unlike `caller.arrived_at`.
    arrived: i64,
}

impl World {
    pub fn schedule_burst(&mut self) {
        for _ in 0..self.random.u32(1..=7) {
            let life = self.server.lease_life();
            let pattern = CallPattern {
                slot: self.random.usize(..SLOTS.len()),
                calls_left: self.random.u32(1..30),
                longest_pause: [0, 4 * SECOND, 40 * SECOND, life / 2, life][self.random.usize(..5)],
                parent: self.one_in(3).then(|| self.random.u32(..)),
                min_ttl: if self.one_in(5) { life / 3 } else { 0 },
            };
            self.schedule(0..=MINUTE, Event::Call(pattern));
        }
        if self.one_in(2) {
            self.schedule_fault(5 * MINUTE);
        }
        self.schedule(MINUTE..=12 * HOUR, Event::Burst);
    }

    pub fn call(&mut self, pattern: CallPattern) {
        let CallPattern { slot, calls_left, parent, .. } = pattern;
        if calls_left > 1 {
            let next = CallPattern { calls_left: calls_left - 1, ..pattern };
            self.schedule(0..=pattern.longest_pause, Event::Call(next));
        }
        let spec = LeaseSpec { min_ttl: duration(pattern.min_ttl), ..slot_spec(slot) };
        let caller =
            Caller { capabilities: Capabilities::EXEC, parent_pid: parent, arrived_at: self.now() };
        self.called_at[slot] = self.awake();
        self.lifecycle.record_use(self.now(), &spec, &caller);
        self.verify_limits(SLOTS[slot]);
        let id = self.add_caller(WaitingCaller {
            slot,
            spec,
            caller,
            is_background: false,
            arrived: self.time,
        });
        if self.callers.contains_key(&id) {
            self.schedule(LONGEST_WAIT..=LONGEST_WAIT, Event::Overdue(id));
        }
    }

    fn add_caller(&mut self, waiting: WaitingCaller) -> u64 {
        self.serial += 1;
        let id = self.serial;
        self.callers.insert(id, waiting);
        self.decide(id);
        id
    }

    pub fn wake_callers(&mut self) {
        self.save_and_start_tasks();
        for id in self.callers.keys().copied().collect::<Vec<_>>() {
            self.decide(id);
            self.save_and_start_tasks();
        }
    }

    pub fn decide(&mut self, id: u64) {
        let Some(mut waiting) = self.callers.remove(&id) else { return };
        if waiting.is_background {
            return self.decide_in_background(id, waiting);
        }
        match self.lifecycle.decide(self.now(), &waiting.spec, &waiting.caller) {
            Decision::Serve { lease, expires_at, start_renewal } => {
                self.verify_serving(&waiting, &lease.id, expires_at);
                if self.is(Sabotage::KeepsNoLease) {
                    self.lifecycle.drop_leases(&Selection::default());
                }
                if start_renewal {
                    self.count("background renewal");
                    let (caller, arrived) = (caller(self.now()), self.time);
                    self.add_caller(WaitingCaller {
                        caller,
                        is_background: true,
                        arrived,
                        ..waiting
                    });
                }
            }
            Decision::Wait(until) => self.wait(id, waiting, until),
            Decision::HandOver => {
                let can_hand_over = waiting.caller.capabilities.can_hand_over;
                self.require(Rule::Served, can_hand_over, "nobody may run the plugin");
                waiting.caller.capabilities = Capabilities::command(false);
                self.callers.insert(id, waiting);
                self.schedule(5..=5, Event::Decide(id));
            }
            Decision::RunPlugin(task_id) => {
                self.run_plugin(task_id);
                self.callers.insert(id, waiting);
            }
            // The person waits for the outage to end. After it, the login must work with no prompt.
            Decision::LoginNeeded(Some(reason))
                if reason == REFUSED_IN_OUTAGE && waiting.arrived < self.undisturbed_from => {}
            Decision::LoginNeeded(reason) => {
                self.verify_login_end(reason.as_deref());
                self.schedule(SECOND..=20 * SECOND, Event::LogIn);
            }
            Decision::Fail(error) => self.verify_failure(&waiting, &error),
        }
    }

    fn decide_in_background(&mut self, id: u64, waiting: WaitingCaller) {
        match self.lifecycle.decide_background_renewal(self.now(), &waiting.spec, &waiting.caller) {
            RenewalDecision::Wait(until) => self.wait(id, waiting, Some(until)),
            RenewalDecision::RunPlugin(task_id) => self.run_plugin(task_id),
            RenewalDecision::NotNeeded => {}
        }
    }

    fn wait(&mut self, id: u64, waiting: WaitingCaller, until: Option<Timestamp>) {
        if let Some(wait) = until.map(|until| until.0 - self.now().0) {
            self.require(Rule::Served, wait > 0, "a caller spins");
            self.schedule(wait..=wait, Event::Decide(id));
        }
        self.callers.insert(id, waiting);
    }

    fn run_plugin(&mut self, id: TaskId) {
        let task = self.lifecycle.running_tasks().find(|task| task.id == id).cloned();
        self.start(task.expect("a plugin run is a running task"));
    }

    pub fn log_in(&mut self) {
        if self.accounts[PERSON].active_login.is_none() {
            self.count("logins by the person");
            self.accounts[PERSON].throttled_until = 0;
            let login = self.new_login(Token { account: PERSON, ..Token::default() });
            self.lifecycle.log_in(self.now(), login_key(PERSON), &slot_spec(0).label, login);
            self.wake_callers();
        }
    }

    fn verify_serving(&mut self, caller: &WaitingCaller, id: &str, until: Timestamp) {
        let (time, printed) = (self.time, until.0 - self.skew);
        let Some(token) = self.server.tokens.get_mut(id) else {
            return self.require(Rule::TrueExpiry, false, "an expired token was served");
        };
        token.printed_expiry = token.printed_expiry.max(printed);
        let token = token.clone();
        self.count("served");
        self.require(Rule::TrueExpiry, time < printed && printed <= token.end, "a false expiry");
        let (left, needed) = (duration(printed - time), caller.spec.min_ttl);
        let farthest = duration(10 * MINUTE).max(needed + duration(2 * SECOND));
        self.require(Rule::TrueExpiry, (needed..=farthest).contains(&left), "expiry out of range");
        self.require(Rule::NothingRevoked, !self.known_revoked.contains(id), "known to be revoked");
        if self.network.0 == Network::Outage && time < self.network.1 {
            self.count("served in an outage");
        }
        if caller.arrived >= self.undisturbed_from {
            self.count("served undisturbed");
            self.require(
                Rule::Served,
                time - caller.arrived <= LONGEST_UNDISTURBED_WAIT,
                "a long wait",
            );
            let is_overlooked = token.revoked_at.is_some_and(|at| time > at + REVOCATION_NOTICED);
            self.require(Rule::NothingRevoked, !is_overlooked, "revoked long ago");
            let has_quarter = (token.end - time) * 4 >= token.end - token.made_at;
            let is_excused = token.is_last || token.made_at < self.undisturbed_from;
            self.require(
                Rule::QuarterOfLifeLeft,
                has_quarter || is_excused,
                "under a quarter is left",
            );
        }
    }

    fn verify_failure(&mut self, caller: &WaitingCaller, error: &Error) {
        self.count("calls failed");
        let login = self.lifecycle.view().login(&login_key(SLOTS[caller.slot]));
        let end = login.and_then(|(it, _)| it.renewal.map_or(it.expires_at, |it| it.until));
        // A lease is served for a little less than its login lasts.
        let needed = self.now() + caller.spec.min_ttl + duration(35 * SECOND);
        let ends_too_soon = !caller.spec.min_ttl.is_zero() && end.is_some_and(|end| end < needed);
        let is_excused = caller.arrived < self.undisturbed_from
            || SLOTS[caller.slot] == WRONG_PASSWORD
            || ends_too_soon && error.kind == ErrorKind::Permanent;
        self.require(Rule::Served, is_excused, format_args!("failed with no fault: {error}"));
    }

    /// A login that is still active after a call's arrival must be within its limits.
    fn verify_limits(&mut self, index: usize) {
        if self.lifecycle.view().login(&login_key(index)).is_some() {
            let account = &mut self.accounts[index];
            // A job's login counts as used by the calls that wait for it, up to a timeout later.
            let idle_end = self
                .server
                .idle
                .map(|idle| account.used_at.max(account.corrected_at) + idle + MINUTE);
            let is_within = account.until.into_iter().chain(idle_end).all(|end| self.time < end);
            account.used_at = self.time;
            self.require(Rule::LoginLimit, is_within, "a login is active past its limit");
        }
    }

    /// The person is sent to log in only for a reason.
    fn verify_login_end(&mut self, reason: Option<&str>) {
        let (account, soon) = (&self.accounts[PERSON], self.time + 10 * SECOND);
        // A crash may shorten the idle limit by a twentieth.
        let idle_end = self.server.idle.map(|idle| account.used_at + idle - idle / 20);
        let end = account.until.unwrap_or(account.token_end);
        let is_at_limit = idle_end.into_iter().chain([end]).any(|end| end < soon);
        let could_not_renew =
            account.token_end < soon && account.logged_in_at < self.undisturbed_from;
        let has_reason = is_at_limit || could_not_renew || account.may_end_early;
        self.require(Rule::LoginKept, has_reason, format_args!("a login was lost: {reason:?}"));
        if is_at_limit && reason.is_some() {
            self.count("login reached a limit");
        }
    }
}
