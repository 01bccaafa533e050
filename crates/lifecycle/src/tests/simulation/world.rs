//! The simulation's state, its clocks and its loop. Times and spans are milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubecred_protocol::{Basis, Key, Moment, Problem, Rolling, Worker};

use super::callers::{Caller, Habit};
use super::driver::Flying;
use super::faults::{Fault, Weather};
use super::server::Server;
use crate::tests::rig::{START, key};
use crate::{JobId, Lifecycle, Outcome, Snapshot};

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const PERSON: usize = 0;
pub const JOB: usize = 1;
pub const SERVICE: usize = 2;
pub const WRAPPED: usize = 3;
pub const WRONG_PASSWORD: usize = 4;
/// The account of each lease key.
pub const SLOTS: [usize; 7] = [PERSON, PERSON, PERSON, JOB, SERVICE, WRAPPED, WRONG_PASSWORD];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    TrueExpiry,
    NothingRevoked,
    NoEarlyDeath,
    OneFlight,
    FewTokens,
    FewRequests,
    LoginLimit,
    Served,
    Quarter,
    RetryAfter,
    PasswordOnce,
}

/// A way for the driver to be wrong, which the simulation must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    OverstatesExpiry,
    IgnoresVerdicts,
    DeletesPredecessors,
    RunsJobsTwice,
    KeepsNoLease,
    NeverRests,
    DropsSessionLimit,
    WakesNobody,
    ForgetsTheStore,
    RenewsLate,
    HidesRetryAfter,
    HidesRejection,
}

#[derive(Debug)]
#[expect(dead_code, reason = "a failure prints every field")]
pub struct Breach {
    pub rule: Rule,
    seed: u64,
    second: i64,
    detail: String,
}

pub enum Event {
    Burst,
    Call(Habit),
    Look(u64),
    Overdue(u64),
    /// With no result, the caller who did the work has hung up.
    Land(JobId, Option<Box<Result<Outcome, Problem>>>),
    LogIn,
    Save,
    Fault(Fault),
}

/// What is really so for an account, to hold the lifecycle against.
#[derive(Default)]
pub struct Account {
    /// The login token that the lifecycle was last seen to hold.
    pub held: Option<String>,
    /// The true end of the last token that it held.
    pub token_end: i64,
    /// Counts logins. Flights of an earlier one may overlap those of the next.
    pub era: u32,
    pub logged_in_at: i64,
    pub until: Option<i64>,
    pub used_at: i64,
    /// It was revoked or logged out, or the clock jumped: the login may end early.
    pub doomed: bool,
    pub quiet_until: i64,
}

pub struct World {
    seed: u64,
    pub sabotage: Option<Sabotage>,
    pub random: fastrand::Rng,
    /// True time, which is also the server's.
    pub time: i64,
    /// The local clock's error.
    pub skew: i64,
    /// Time spent suspended, which the driver's timers do not count.
    pub slept: i64,
    pub oversleeps_until: i64,
    pub events: BTreeMap<(i64, u64), Event>,
    pub serial: u64,
    pub lifecycle: Lifecycle,
    pub stored: Snapshot,
    pub server: Server,
    pub weather: (Weather, i64),
    /// Before this, a fault may still have its effects.
    pub calm_from: i64,
    pub accounts: [Account; 5],
    pub callers: BTreeMap<u64, Caller>,
    pub flying: BTreeMap<JobId, Flying>,
    pub known_revoked: BTreeSet<String>,
    pub called_at: [i64; SLOTS.len()],
    /// Each key's minute, and its requests in that minute.
    pub requests: BTreeMap<Key, (i64, u32)>,
    pub password_was_rejected: bool,
    pub tally: BTreeMap<String, u64>,
    breach: Option<Breach>,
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
            weather: (Weather::Fine, 0),
            calm_from: 0,
            accounts: Default::default(),
            callers: BTreeMap::new(),
            flying: BTreeMap::new(),
            known_revoked: BTreeSet::new(),
            called_at: [0; SLOTS.len()],
            requests: BTreeMap::new(),
            password_was_rejected: false,
            tally: BTreeMap::new(),
            breach: None,
            random,
        }
    }

    pub fn run(&mut self, days: i64) -> Result<(), Breach> {
        while self.time < START.0 + days * DAY {
            let (awake, _) = *self.events.keys().next().expect("a burst is always planned");
            let alarm = self.lifecycle.next_deadline();
            match alarm.map(|at| (at.0 - self.skew).max(self.oversleeps_until)) {
                Some(alarm) if alarm <= awake + self.slept => {
                    self.time = self.time.max(alarm);
                    self.lifecycle.advance(self.now());
                    let spins = self.lifecycle.next_deadline().is_some_and(|at| at <= self.now());
                    self.require(Rule::FewRequests, !spins, "a deadline stays in the past");
                }
                _ => {
                    self.time = awake + self.slept;
                    let (_, event) = self.events.pop_first().expect("just seen");
                    self.handle(event);
                }
            }
            self.settle();
            self.breach.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Burst => self.plan_burst(),
            Event::Call(habit) => self.call(habit),
            Event::Look(caller) => self.look(caller),
            Event::Overdue(caller) => {
                let is_answered = !self.callers.contains_key(&caller);
                self.require(Rule::Served, is_answered, "a caller is still waiting");
            }
            Event::Land(id, result) => self.land(id, result.map(|result| *result)),
            Event::LogIn => self.log_in(),
            Event::Save => self.save(crate::Unsaved::Leases),
            Event::Fault(fault) => self.strike(fault),
        }
    }

    /// The local clock.
    pub fn now(&self) -> Moment {
        Moment(self.time + self.skew)
    }

    pub fn awake(&self) -> i64 {
        self.time - self.slept
    }

    /// Plans an event for some time within `delay`.
    pub fn plan(&mut self, delay: std::ops::RangeInclusive<i64>, event: Event) {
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
        match self.tally.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(self.tally.insert(what.into(), 1)),
        }
    }

    pub fn require(&mut self, rule: Rule, holds: bool, detail: impl std::fmt::Display) {
        if !holds && self.breach.is_none() {
            let second = (self.time - START.0) / SECOND;
            self.breach =
                Some(Breach { rule, seed: self.seed, second, detail: detail.to_string() });
        }
    }

    /// The limits of a login made now.
    pub fn limits(&self) -> Option<Rolling> {
        let until = Some(self.now() + span(self.server.session?));
        Some(Rolling { until, idle: self.server.idle.map(span), every: None })
    }
}

pub fn span(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

pub fn login_key(account: usize) -> Key {
    key(100 + account)
}

pub fn terms(account: usize) -> (Basis, Worker) {
    match account {
        PERSON => (Basis::Personal(login_key(account)), Worker::Daemon),
        SERVICE => (Basis::Nothing, Worker::Daemon),
        WRAPPED => (Basis::Nothing, Worker::Caller),
        _ => (Basis::Supplied(login_key(account)), Worker::Daemon),
    }
}
