//! The daemon's part: running jobs over a faulty network, and saving.

use kubecred_protocol::{Key, Kind, Lease, Login, Problem, Verdict};

use super::faults::Weather;
use super::world::{
    Event, JOB, MINUTE, PERSON, Rule, SECOND, SERVICE, SLOTS, Sabotage, WRONG_PASSWORD, World,
    login_key, span,
};
use crate::tests::rig::key;
use crate::{Job, JobId, Outcome, Task, Unsaved};

/// Retries a little under a second apart, and checks.
const MOST_REQUESTS_A_MINUTE: u32 = 100;
const TIMEOUT: i64 = 30 * SECOND;

pub struct Flying {
    job: Job,
    account: usize,
    /// Two flights with the same purpose are one too many.
    purpose: (Key, u32, String),
}

impl World {
    /// What the daemon does after each touch of the lifecycle.
    pub fn settle(&mut self) {
        self.watch_logins();
        self.save(Unsaved::Logins);
        if self.lifecycle.unsaved() == Unsaved::Leases {
            self.plan(0..=5 * SECOND, Event::Save);
        }
        while let Some(job) = self.lifecycle.next_job() {
            if self.is(Sabotage::RunsJobsTwice) {
                self.start(job.clone());
            }
            self.start(job);
        }
        self.lifecycle.take_notices();
    }

    pub fn save(&mut self, importance: Unsaved) {
        if self.lifecycle.unsaved() >= importance {
            self.stored = self.lifecycle.snapshot(self.now());
        }
    }

    fn watch_logins(&mut self) {
        for index in [PERSON, JOB] {
            let held = self.lifecycle.login(&login_key(index)).map(|(login, _)| login.id.clone());
            let account = &mut self.accounts[index];
            if account.held == held {
                continue;
            }
            if let Some(id) = &held {
                account.token_end = self.server.tokens.get(id).map_or(0, |token| token.end);
            } else {
                account.era += 1;
                let own = self.server.tokens.values_mut().filter(|it| it.account == index);
                own.for_each(|token| token.is_stray = true);
            }
            account.held = held;
        }
    }

    pub fn start(&mut self, job: Job) {
        let account: usize = job.label.account.parse().expect("accounts are numbered");
        let slot = (0..SLOTS.len()).find(|slot| key(*slot) == job.key);
        let subject = match &job.task {
            Task::Establish | Task::Roll | Task::Issue(_) => String::new(),
            Task::Check(lease) => lease.id.clone(),
            Task::Retire(_) => format!("{:?}", job.id),
        };
        let purpose = (job.key, self.accounts[account].era, subject);
        let flying = Flying { job, account, purpose };
        self.judge_request(&flying, slot);
        let (delay, result) = self.send(&flying.job, account, slot);
        let hangs_up = flying.job.is_callers && self.one_in(20);
        if hangs_up {
            self.count("caller hung up");
            self.trouble(0);
            self.stray(&result);
        }
        self.plan(delay, Event::Land(flying.job.id, (!hangs_up).then(|| Box::new(result))));
        self.flying.insert(flying.job.id, flying);
        if self.one_in(400) {
            self.plan_fault(SECOND / 5);
        }
    }

    fn judge_request(&mut self, flying: &Flying, slot: Option<usize>) {
        let Flying { job, account, purpose } = flying;
        let is_alone = self.flying.values().all(|other| other.purpose != *purpose);
        self.require(Rule::OneFlight, is_alone, format_args!("a second {:?}", job.task));
        if let (Task::Retire(_), Some(login)) = (&job.task, &job.login) {
            let mut users = self.flying.values().filter_map(|other| other.job.login.as_ref());
            let is_unused = users.all(|used| used.id != login.id);
            self.require(Rule::NoEarlyDeath, is_unused, "a login was retired under a flight");
        }
        let (minute, count) = self.requests.entry(job.key).or_default();
        *count = if *minute == self.time / MINUTE { *count + 1 } else { 1 };
        *minute = self.time / MINUTE;
        let is_modest = *count <= MOST_REQUESTS_A_MINUTE;
        self.require(Rule::FewRequests, is_modest, "a flood of requests");
        let rest_after = 2 * self.server.lease_life() + 5 * MINUTE;
        let is_wanted = slot.is_none_or(|slot| self.awake() < self.called_at[slot] + rest_after);
        self.require(Rule::FewRequests, is_wanted, "a request for an unused lease");
        let is_early = self.time < self.accounts[*account].quiet_until && !job.is_callers;
        self.require(Rule::RetryAfter, !is_early, format_args!("an early {:?}", job.task));
        let is_repeat = *account == WRONG_PASSWORD && self.password_was_rejected;
        self.require(Rule::PasswordOnce, !is_repeat, "a rejected password was sent again");
        self.count("upstream requests");
    }

    fn send(
        &mut self,
        job: &Job,
        account: usize,
        slot: Option<usize>,
    ) -> (std::ops::RangeInclusive<i64>, Result<Outcome, Problem>) {
        let (quick, timed_out) = (5..=300, Err(Problem::passing("timed out")));
        let weather = if self.time < self.weather.1 { self.weather.0 } else { Weather::Fine };
        match weather {
            Weather::Outage => {
                self.count("reply failed");
                (if self.one_in(4) { TIMEOUT..=TIMEOUT } else { quick }, timed_out)
            }
            Weather::Throttling if !job.is_callers && !self.one_in(4) => {
                self.count("reply throttled");
                (quick, Err(Problem::new(Kind::Throttled(self.random.u64(0..=30)), "429")))
            }
            Weather::Lossy if self.one_in(2) => {
                self.count("reply lost");
                let lost = self.perform(job, account, slot);
                self.stray(&lost);
                (SECOND..=TIMEOUT, timed_out)
            }
            Weather::Slow => {
                self.count("reply slow");
                (SECOND..=TIMEOUT, self.perform(job, account, slot))
            }
            _ => (quick, self.perform(job, account, slot)),
        }
    }

    fn stray(&mut self, result: &Result<Outcome, Problem>) {
        let Ok(Outcome::Lease(Lease { id, .. }, _) | Outcome::Login(Login { id, .. })) = result
        else {
            return;
        };
        self.server.tokens.entry(id.clone()).and_modify(|token| token.is_stray = true);
    }

    pub fn land(&mut self, id: JobId, result: Option<Result<Outcome, Problem>>) {
        let flying = self.flying.remove(&id).expect("a restart takes landings with it");
        match result {
            Some(mut result) => {
                self.learn(&flying, &result);
                self.tamper(&flying, &mut result);
                self.lifecycle.land(self.now(), id, result);
            }
            None => self.lifecycle.abandon(self.now(), id),
        }
        if self.is(Sabotage::NeverRests) && flying.account == SERVICE {
            self.lifecycle.arrive(self.now(), &self.want(4));
            self.lifecycle.decide(self.now(), &self.want(4));
        }
        if !self.is(Sabotage::WakesNobody) {
            self.wake_callers();
        }
    }

    /// Notes what the lifecycle is about to be told, and so must act on.
    fn learn(&mut self, flying: &Flying, result: &Result<Outcome, Problem>) {
        let Flying { job, account, purpose } = flying;
        let truth = &mut self.accounts[*account];
        match (result.as_ref().map_err(|problem| problem.kind), &job.task) {
            (Ok(Outcome::Verdict(Verdict::Revoked)), Task::Check(lease)) => {
                self.known_revoked.insert(lease.id.clone());
                self.count("lease found revoked");
            }
            (Err(Kind::LoginEnded), _)
                if job.login.as_ref().map(|it| &it.id) == truth.held.as_ref() =>
            {
                self.disown_leases(*account);
                self.count("login found revoked");
            }
            (Err(Kind::Throttled(seconds)), _)
                if purpose.1 == truth.era && (truth.held.is_some() || *account != PERSON) =>
            {
                let until = self.time + i64::try_from(seconds).expect("small") * SECOND;
                truth.quiet_until = truth.quiet_until.max(until);
            }
            (Err(Kind::PasswordRejected), _) => {
                self.password_was_rejected = true;
                self.count("password rejected");
            }
            _ => {}
        }
    }

    pub fn disown_leases(&mut self, account: usize) {
        let own = self.server.tokens.iter().filter(|(_, token)| token.account == account);
        self.known_revoked.extend(own.map(|(id, _)| id.clone()));
    }

    fn tamper(&mut self, flying: &Flying, result: &mut Result<Outcome, Problem>) {
        let Some(sabotage) = self.sabotage else { return };
        match (sabotage, result) {
            (Sabotage::OverstatesExpiry, Ok(Outcome::Lease(lease, _))) => {
                lease.expires_at = lease.expires_at + span(5 * SECOND);
            }
            (Sabotage::RenewsLate, Ok(Outcome::Lease(lease, _))) => {
                lease.issued_at = lease.expires_at - span(20 * SECOND);
            }
            (Sabotage::DeletesPredecessors, Ok(Outcome::Lease(lease, _))) => {
                let tokens = self.server.tokens.iter();
                let older = tokens.filter(|(id, it)| {
                    **id != lease.id && it.slot.map(key) == Some(flying.job.key)
                });
                for id in older.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                    self.delete(&id);
                }
            }
            (Sabotage::IgnoresVerdicts, Ok(Outcome::Verdict(verdict))) => *verdict = Verdict::Good,
            (Sabotage::DropsSessionLimit, Ok(Outcome::Login(login))) => {
                login.rolling.iter_mut().for_each(|rolling| rolling.until = None);
            }
            (Sabotage::HidesRetryAfter, Err(Problem { kind: kind @ Kind::Throttled(_), .. }))
            | (
                Sabotage::HidesRejection,
                Err(Problem { kind: kind @ Kind::PasswordRejected, .. }),
            ) => {
                *kind = Kind::Passing;
            }
            _ => {}
        }
    }
}
