//! The simulation's state, its clocks and its loop. Times and durations are milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubecred_protocol::{
    IssuedIn, Key, Label, LeaseSpec, LoginKey, Result, RollingLimits, Timestamp,
};

use super::callers::{CallPattern, WaitingCaller};
use super::daemon::SentTask;
use super::faults::{Fault, Network};
use super::server::Server;
use crate::tests::harness::{START, key, spec};
use crate::{Lifecycle, Snapshot, TaskId, TaskOutput};

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const PERSON: usize = 0;
pub const JOB: usize = 1;
pub const SERVICE: usize = 2;
pub const WRAPPED: usize = 3;
pub const WRONG_PASSWORD: usize = 4;
/// The account of each lease key. The person has enough leases for a batch check.
pub const SLOTS: [usize; 9] =
    [PERSON, PERSON, PERSON, JOB, SERVICE, WRAPPED, WRONG_PASSWORD, PERSON, PERSON];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    TrueExpiry,
    NothingRevoked,
    NoEarlyDeath,
    OneTask,
    FewTokens,
    FewRequests,
    LoginLimit,
    Served,
    /// Neither a wrong clock nor anything else ends a login that the server accepts.
    LoginKept,
    QuarterOfLifeLeft,
    RetryAfter,
    PasswordOnce,
}

/// A way for the daemon to be wrong, which the simulation must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    OverstatesExpiry,
    IgnoresChecks,
    DeletesPredecessors,
    RunsTasksTwice,
    KeepsNoLease,
    NeverIdles,
    DropsSessionLimit,
    WakesNobody,
    ForgetsTheStore,
    RenewsLate,
    HidesRetryAfter,
    HidesRejection,
    TrustsTheClock,
    NeverTriesAgain,
}

#[derive(Debug)]
#[expect(dead_code, reason = "a failure prints every field")]
pub struct Violation {
    pub rule: Rule,
    seed: u64,
    second: i64,
    detail: String,
}

pub enum Event {
    Burst,
    Call(CallPattern),
    Decide(u64),
    Overdue(u64),
    /// With no result, the caller that ran the task has disconnected.
    Complete(TaskId, Option<Box<Result<TaskOutput>>>),
    LogIn,
    Save,
    Fault(Fault),
}

/// The true state of an account, with which the lifecycle is compared.
#[derive(Default)]
pub struct Account {
    /// The login token that the lifecycle had when last observed.
    pub active_login: Option<String>,
    /// The true expiry of the last login token that the lifecycle had.
    pub token_end: i64,
    /// Counts logins. Tasks of an earlier login may overlap those of the next.
    pub generation: u32,
    pub logged_in_at: i64,
    pub until: Option<i64>,
    pub used_at: i64,
    /// When the server last corrected the login's times, which may count as a use.
    pub corrected_at: i64,
    /// The login was revoked or logged out.
    pub may_end_early: bool,
    pub throttled_until: i64,
}

pub struct World {
    seed: u64,
    pub sabotage: Option<Sabotage>,
    pub random: fastrand::Rng,
    /// True time, which is also the server's.
    pub time: i64,
    /// The local clock's error.
    pub skew: i64,
    /// Time spent suspended, which the daemon's timers do not count.
    pub slept: i64,
    pub oversleeps_until: i64,
    pub events: BTreeMap<(i64, u64), Event>,
    pub serial: u64,
    pub lifecycle: Lifecycle,
    pub stored: Snapshot,
    pub server: Server,
    pub network: (Network, i64),
    /// Before this, a fault may still have its effects.
    pub undisturbed_from: i64,
    pub accounts: [Account; 5],
    pub callers: BTreeMap<u64, WaitingCaller>,
    pub sent: BTreeMap<TaskId, SentTask>,
    pub known_revoked: BTreeSet<String>,
    pub called_at: [i64; SLOTS.len()],
    /// Each key's minute, and its requests in that minute.
    pub requests: BTreeMap<Key, (i64, u32)>,
    pub password_was_rejected: bool,
    pub counts: BTreeMap<String, u64>,
    violation: Option<Violation>,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let server = match seed % 4 {
            0 => Server::new(MINUTE, Some(25 * MINUTE), Some(10 * MINUTE)),
            1 => Server::new(20 * MINUTE, Some(16 * HOUR), Some(6 * HOUR)),
            2 => Server::new(30 * DAY, None, None),
            _ => Server::new(4 * HOUR, Some(5 * DAY), None),
        };
        Self {
            seed,
            sabotage,
            time: START.0,
            skew: random.i64(-HOUR..HOUR),
            slept: 0,
            oversleeps_until: 0,
            events: BTreeMap::from([((START.0, 0), Event::Burst)]),
            serial: 0,
            lifecycle: Lifecycle::new(seed),
            stored: Snapshot::default(),
            server,
            network: (Network::Healthy, 0),
            undisturbed_from: 0,
            accounts: Default::default(),
            callers: BTreeMap::new(),
            sent: BTreeMap::new(),
            known_revoked: BTreeSet::new(),
            called_at: [0; SLOTS.len()],
            requests: BTreeMap::new(),
            password_was_rejected: false,
            counts: BTreeMap::new(),
            violation: None,
            random,
        }
    }

    pub fn run(&mut self, days: i64) -> Result<(), Violation> {
        while self.time < START.0 + days * DAY {
            let (awake, _) = *self.events.keys().next().expect("a burst is always scheduled");
            let alarm = self.lifecycle.next_deadline();
            match alarm.map(|at| (at.0 - self.skew).max(self.oversleeps_until)) {
                Some(alarm) if alarm <= awake + self.slept => {
                    self.time = self.time.max(alarm);
                    self.lifecycle.handle_timeout(self.now());
                    let spins = self.lifecycle.next_deadline().is_some_and(|at| at <= self.now());
                    self.require(Rule::FewRequests, !spins, "a deadline stays in the past");
                }
                _ => {
                    self.time = awake + self.slept;
                    let (_, event) = self.events.pop_first().expect("just seen");
                    self.handle(event);
                }
            }
            self.save_and_start_tasks();
            self.violation.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Burst => self.schedule_burst(),
            Event::Call(pattern) => self.call(pattern),
            Event::Decide(caller) => self.decide(caller),
            Event::Overdue(caller) => {
                let is_answered = !self.callers.contains_key(&caller);
                self.require(Rule::Served, is_answered, "a caller is still waiting");
            }
            Event::Complete(id, result) => self.complete(id, result.map(|result| *result)),
            Event::LogIn => self.log_in(),
            Event::Save => self.save(crate::SaveUrgency::Soon),
            Event::Fault(fault) => self.inject(fault),
        }
    }

    /// The local clock.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.time + self.skew)
    }

    pub fn awake(&self) -> i64 {
        self.time - self.slept
    }

    /// Schedules an event for some time within `delay`.
    pub fn schedule(&mut self, delay: std::ops::RangeInclusive<i64>, event: Event) {
        self.serial += 1;
        let at = self.awake() + self.random.i64(delay);
        self.events.insert((at, self.serial), event);
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }

    pub fn is(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    pub fn count(&mut self, what: &str) {
        match self.counts.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(self.counts.insert(what.into(), 1)),
        }
    }

    pub fn require(&mut self, rule: Rule, holds: bool, detail: impl std::fmt::Display) {
        if !holds && self.violation.is_none() {
            let second = (self.time - START.0) / SECOND;
            self.violation =
                Some(Violation { rule, seed: self.seed, second, detail: detail.to_string() });
        }
    }

    /// The limits of a login made now.
    pub fn limits(&self) -> Option<RollingLimits> {
        let until = Some(self.now() + duration(self.server.session?));
        Some(RollingLimits { until, idle_limit: self.server.idle.map(duration), interval: None })
    }
}

pub fn duration(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

pub fn login_key(account: usize) -> Key {
    key(100 + account)
}

pub fn slot_spec(slot: usize) -> LeaseSpec {
    let account = SLOTS[slot];
    let (login, issued_in) = match account {
        PERSON => (Some(LoginKey::Interactive(login_key(account))), IssuedIn::Daemon),
        SERVICE => (None, IssuedIn::Daemon),
        WRAPPED => (None, IssuedIn::Caller),
        _ => (Some(LoginKey::Unattended(login_key(account))), IssuedIn::Daemon),
    };
    let label = Label { account: account.to_string(), ..Label::default() };
    LeaseSpec {
        key: key(slot),
        label,
        login,
        issued_in,
        can_check_batch: account == PERSON,
        ..spec()
    }
}
