//! The daemon's part: running tasks over a faulty network, and saving.

use kubecred_protocol::{Error, ErrorKind, Key, Result, Validity};

use super::faults::{Fault, Network, REFUSED_IN_OUTAGE};
use super::world::{
    Event, JOB, MINUTE, PERSON, Rule, SECOND, SERVICE, SLOTS, Sabotage, WRONG_PASSWORD, World,
    duration, login_key, slot_spec,
};
use crate::tests::harness::{caller, key};
use crate::{SaveUrgency, Task, TaskId, TaskKind, TaskOutput};

/// Retries a little under a second apart, and checks.
const MOST_REQUESTS_A_MINUTE: u32 = 100;
const TIMEOUT: i64 = 30 * SECOND;

pub struct SentTask {
    task: Task,
    account: usize,
    /// No two running tasks may have the same purpose.
    purpose: (Key, u32, String),
}

impl World {
    /// What the daemon does after each call to the lifecycle.
    pub fn save_and_start_tasks(&mut self) {
        self.watch_logins();
        self.save(SaveUrgency::Now);
        if self.lifecycle.unsaved() == SaveUrgency::Soon {
            self.schedule(0..=5 * SECOND, Event::Save);
            // A crash at a random time seldom comes before a save.
            if self.one_in(10_000) {
                self.schedule(0..=0, Event::Fault(Fault::Crash));
            }
        }
        while let Some(task) = self.lifecycle.poll_task() {
            if self.is(Sabotage::RunsTasksTwice) {
                self.start(task.clone());
            }
            self.start(task);
        }
        self.lifecycle.take_notices();
    }

    pub fn save(&mut self, importance: SaveUrgency) {
        if self.lifecycle.unsaved() >= importance {
            self.stored = self.lifecycle.snapshot(self.now());
        }
    }

    fn watch_logins(&mut self) {
        for index in [PERSON, JOB] {
            let active_login =
                self.lifecycle.view().login(&login_key(index)).map(|(login, _)| login.id.clone());
            let account = &mut self.accounts[index];
            if account.active_login == active_login {
                continue;
            }
            if let Some(id) = &active_login {
                account.token_end = self.server.tokens.get(id).map_or(0, |token| token.end);
            } else {
                account.generation += 1;
                let tokens_of_account =
                    self.server.tokens.values_mut().filter(|it| it.account == index);
                tokens_of_account.for_each(|token| token.is_untracked = true);
            }
            account.active_login = active_login;
        }
    }

    pub fn start(&mut self, task: Task) {
        let account: usize = task.label.account.parse().expect("accounts are numbered");
        let slot = (0..SLOTS.len()).find(|slot| key(*slot) == task.key);
        let subject = match &task.kind {
            TaskKind::LogIn
            | TaskKind::RenewLogin
            | TaskKind::VerifyLogin
            | TaskKind::Issue { .. } => String::new(),
            TaskKind::Check(lease) => lease.id.clone(),
            TaskKind::CheckBatch(leases) => leases[0].1.id.clone(),
            TaskKind::Revoke(_) => format!("{:?}", task.id),
        };
        let purpose = (task.key, self.accounts[account].generation, subject);
        let sent = SentTask { task, account, purpose };
        self.verify_request(&sent, slot);
        let (delay, result) = self.send(&sent.task, account, slot);
        let disconnects = sent.task.runs_in_caller && self.one_in(20);
        if disconnects {
            self.count("caller disconnected");
            self.disturb(0);
            self.mark_untracked(&result);
        }
        self.schedule(
            delay,
            Event::Complete(sent.task.id, (!disconnects).then(|| Box::new(result))),
        );
        self.sent.insert(sent.task.id, sent);
        if self.one_in(400) {
            self.schedule_fault(SECOND / 5);
        }
    }

    fn verify_request(&mut self, sent: &SentTask, slot: Option<usize>) {
        let SentTask { task, account, purpose } = sent;
        let is_only_one = self.sent.values().all(|other| other.purpose != *purpose);
        self.require(Rule::OneTask, is_only_one, format_args!("a second {:?}", task.kind));
        if let (TaskKind::Revoke(_), Some(login)) = (&task.kind, &task.login) {
            let mut users = self.sent.values().filter_map(|other| other.task.login.as_ref());
            let is_unused = users.all(|used| used.id != login.id);
            self.require(Rule::NoEarlyDeath, is_unused, "a login was revoked during a task");
        }
        let (minute, count) = self.requests.entry(task.key).or_default();
        *count = if *minute == self.time / MINUTE { *count + 1 } else { 1 };
        *minute = self.time / MINUTE;
        let is_modest = *count <= MOST_REQUESTS_A_MINUTE;
        self.require(Rule::FewRequests, is_modest, "a flood of requests");
        let idle_after = 2 * self.server.lease_life() + 5 * MINUTE;
        let is_in_use = slot.is_none_or(|slot| self.awake() < self.called_at[slot] + idle_after);
        self.require(Rule::FewRequests, is_in_use, "a request for an unused lease");
        let ignores_retry_after =
            self.time < self.accounts[*account].throttled_until && !task.runs_in_caller;
        self.require(
            Rule::RetryAfter,
            !ignores_retry_after,
            format_args!("an early {:?}", task.kind),
        );
        let is_repeat = *account == WRONG_PASSWORD && self.password_was_rejected;
        self.require(Rule::PasswordOnce, !is_repeat, "a rejected password was sent again");
        self.count("upstream requests");
    }

    fn send(
        &mut self,
        task: &Task,
        account: usize,
        slot: Option<usize>,
    ) -> (std::ops::RangeInclusive<i64>, Result<TaskOutput>) {
        let (quick, timed_out) = (5..=300, Err(Error::transient("timed out")));
        let network = if self.time < self.network.1 { self.network.0 } else { Network::Healthy };
        match network {
            Network::Outage => {
                self.count("reply failed");
                (if self.one_in(4) { TIMEOUT..=TIMEOUT } else { quick }, timed_out)
            }
            Network::Throttling if !task.runs_in_caller && !self.one_in(4) => {
                self.count("reply throttled");
                (quick, Err(Error::new(ErrorKind::Throttled(self.random.u64(0..=30)), "429")))
            }
            Network::Refusing if account == PERSON => {
                self.count("valid token refused");
                // A refusal confirms what a wrong clock says, and cannot be told from an expiry.
                let expiry = task.login.as_ref().and_then(|login| login.expires_at);
                let seems_expired = expiry.is_some_and(|at| at <= self.now() + duration(SECOND));
                self.accounts[PERSON].may_end_early |= seems_expired;
                (quick, Err(Error::new(ErrorKind::LoginEnded, REFUSED_IN_OUTAGE)))
            }
            Network::Lossy if self.one_in(2) => {
                self.count("reply lost");
                let lost = self.perform(task, account, slot);
                self.mark_untracked(&lost);
                (SECOND..=TIMEOUT, timed_out)
            }
            Network::Slow => {
                self.count("reply slow");
                (SECOND..=TIMEOUT, self.perform(task, account, slot))
            }
            _ => (quick, self.perform(task, account, slot)),
        }
    }

    fn mark_untracked(&mut self, result: &Result<TaskOutput>) {
        let id = match result {
            Ok(TaskOutput::Issued(issued)) => &issued.lease.as_ref().expect("a lease").id,
            Ok(TaskOutput::Login(login)) => &login.id,
            _ => return,
        };
        self.server.tokens.entry(id.clone()).and_modify(|token| token.is_untracked = true);
    }

    pub fn complete(&mut self, id: TaskId, result: Option<Result<TaskOutput>>) {
        let sent = self.sent.remove(&id).expect("a restart cancels completions");
        match result {
            Some(mut result) => {
                self.record_result(&sent, &result);
                self.tamper(&sent, &mut result);
                self.lifecycle.complete(self.now(), id, result);
            }
            None => self.lifecycle.abandon(self.now(), id),
        }
        if self.is(Sabotage::NeverIdles) && sent.account == SERVICE {
            let (spec, caller) = (slot_spec(4), caller(self.now()));
            self.lifecycle.record_use(self.now(), &spec, &caller);
            self.lifecycle.decide(self.now(), &spec, &caller);
        }
        if !self.is(Sabotage::WakesNobody) {
            self.wake_callers();
        }
    }

    /// Notes what the lifecycle is about to be told, and must therefore act on.
    fn record_result(&mut self, sent: &SentTask, result: &Result<TaskOutput>) {
        let SentTask { task, account, purpose } = sent;
        // A pause may end when three quarters of the time to a token's printed expiry have passed.
        let tokens = self.server.tokens.values().filter(|it| it.account == *account);
        // After a step forward, the login's token seems to expire sooner than it does.
        let apparent_end = task.login.as_ref().and_then(|it| Some(it.expires_at?.0 - self.skew));
        let ends = tokens.map(|token| token.end).chain(apparent_end);
        let first_end = ends.filter(|end| self.time < *end).min();
        let longest_pause = first_end.map_or(0, |end| (end - self.time - MINUTE) * 3 / 4);
        let truth = &mut self.accounts[*account];
        match (result.as_ref().map_err(|error| error.kind), &task.kind) {
            (Ok(TaskOutput::Checked(Validity::Revoked)), TaskKind::Check(lease)) => {
                self.known_revoked.insert(lease.id.clone());
                self.count("lease found revoked");
            }
            (Err(ErrorKind::LoginEnded), _)
                if task.login.as_ref().map(|it| &it.id) == truth.active_login.as_ref() =>
            {
                self.expect_leases_unserved(*account);
                self.count("login found revoked");
            }
            (Err(ErrorKind::Throttled(seconds)), _)
                if purpose.1 == truth.generation
                    && (truth.active_login.is_some() || *account != PERSON) =>
            {
                let pause = i64::try_from(seconds).expect("small") * SECOND;
                let until = self.time + pause.min(longest_pause);
                truth.throttled_until = truth.throttled_until.max(until);
            }
            (Err(ErrorKind::PasswordRejected), _) => {
                self.password_was_rejected = true;
                self.count("password rejected");
            }
            _ => {}
        }
    }

    pub fn expect_leases_unserved(&mut self, account: usize) {
        let tokens_of_account =
            self.server.tokens.iter().filter(|(_, token)| token.account == account);
        self.known_revoked.extend(tokens_of_account.map(|(id, _)| id.clone()));
    }

    fn tamper(&mut self, sent: &SentTask, result: &mut Result<TaskOutput>) {
        let Some(sabotage) = self.sabotage else { return };
        match (sabotage, result) {
            (Sabotage::OverstatesExpiry, Ok(TaskOutput::Issued(issued))) => {
                let lease = issued.lease.as_mut().expect("a lease");
                lease.expires_at = lease.expires_at + duration(5 * SECOND);
            }
            (Sabotage::RenewsLate, Ok(TaskOutput::Issued(issued))) => {
                let lease = issued.lease.as_mut().expect("a lease");
                lease.issued_at = lease.expires_at - duration(20 * SECOND);
            }
            (Sabotage::DeletesPredecessors, Ok(TaskOutput::Issued(issued))) => {
                let lease = issued.lease.as_mut().expect("a lease");
                let tokens = self.server.tokens.iter();
                let older = tokens
                    .filter(|(id, it)| **id != lease.id && it.slot.map(key) == Some(sent.task.key));
                for id in older.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                    self.delete(&id);
                }
            }
            (Sabotage::NeverTriesAgain, Ok(output @ TaskOutput::Verified(_)))
                if self.network.0 == Network::Refusing =>
            {
                *output = TaskOutput::CannotVerify;
            }
            (Sabotage::IgnoresChecks, Ok(TaskOutput::Checked(validity))) => {
                *validity = Validity::Valid;
            }
            (Sabotage::IgnoresChecks, Ok(TaskOutput::CheckedBatch(batch))) => {
                batch.validities.fill(Validity::Valid);
            }
            (Sabotage::DropsSessionLimit, Ok(TaskOutput::Login(login))) => {
                login.renewal.iter_mut().for_each(|renewal| renewal.until = None);
            }
            (
                Sabotage::HidesRetryAfter,
                Err(Error { kind: kind @ ErrorKind::Throttled(_), .. }),
            )
            | (
                Sabotage::HidesRejection,
                Err(Error { kind: kind @ ErrorKind::PasswordRejected, .. }),
            ) => {
                *kind = ErrorKind::Transient;
            }
            _ => {}
        }
    }
}
