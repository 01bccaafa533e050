//! Taking in the result of a job.

use std::sync::Arc;

use kubecred_protocol::{Key, Kind, Lease, Login, Moment, Problem};

use crate::backoff::{self, Backoff};
use crate::job::Flight;
use crate::lease::Token;
use crate::login::Standing;
use crate::schedule::Subject;
use crate::timing::SLACK;
use crate::{Job, JobId, Lifecycle, Outcome, Retirement, Task, Unsaved, Verdict};

impl Lifecycle {
    /// Takes the result of a job, or of a caller's [`Decision::Work`](crate::Decision::Work).
    pub fn land(&mut self, now: Moment, id: JobId, mut result: Result<Outcome, Problem>) {
        let Some(flight) = self.flights.remove(&id) else { return };
        if let Ok(outcome) = &mut result {
            flight.correct(outcome);
        }
        let Flight { job, login_key, .. } = flight;
        self.changed(Unsaved::Times);
        let current = login_key.filter(|key| self.still_holds(*key, &job));
        if let Err(problem) = &result {
            self.keep_quiet(job.key, login_key, backoff::quiet_until(now, problem));
        }
        let ending = result.as_ref().err().filter(|problem| problem.kind == Kind::LoginEnded);
        let ending = ending.map(|problem| problem.message.clone());
        match &job.task {
            Task::Establish | Task::Roll => self.land_login(now, &job, result),
            Task::Issue(_) => self.land_lease(now, &job, login_key, result),
            Task::Check(_) => self.land_check(now, &job, &result),
            Task::Retire(_) => self.land_chore(now, id, result),
        }
        if let (Some(key), Some(reason)) = (current, ending) {
            self.end_login(now, key, reason, false);
        }
        self.after_flight(now, job.key, login_key);
    }

    /// Frees the flight of a caller who hung up, so that another can take over.
    pub fn abandon(&mut self, now: Moment, id: JobId) {
        let Some(Flight { job, login_key, .. }) = self.flights.remove(&id) else { return };
        if let Some(entry) = self.leases.get_mut(&job.key) {
            entry.live.issuing.take_if(|(flight, _)| *flight == id);
        }
        self.after_flight(now, job.key, login_key);
    }

    /// A server's `Retry-After` holds for all of a login's leases, or for a lease that has none.
    fn keep_quiet(&mut self, key: Key, login_key: Option<Key>, until: Moment) {
        let quiet_until = match login_key {
            Some(login_key) => self.logins.get_mut(&login_key).map(|it| &mut it.quiet_until),
            None => self.leases.get_mut(&key).map(|it| &mut it.quiet_until),
        };
        if let Some(quiet_until) = quiet_until {
            *quiet_until = until.max(*quiet_until);
        }
    }

    fn after_flight(&mut self, now: Moment, key: Key, login_key: Option<Key>) {
        self.tend(now, Subject::Lease(key));
        let Some(login_key) = login_key else { return };
        self.tend(now, Subject::Login(login_key));
        let chores = self.chores.iter().filter(|(_, chore)| chore.key == login_key);
        for id in chores.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.tend(now, Subject::Chore(id));
        }
    }

    /// Whether the token that a job used is still the login's.
    fn still_holds(&self, key: Key, job: &Job) -> bool {
        self.logins.get(&key).zip(job.login.as_ref()).is_some_and(|(entry, used)| entry.holds(used))
    }

    fn land_login(&mut self, now: Moment, job: &Job, result: Result<Outcome, Problem>) {
        let entry = self.logins.get_mut(&job.key).filter(|entry| entry.flight == Some(job.id));
        match (entry, result) {
            (Some(entry), Ok(Outcome::Login(login))) => {
                entry.flight = None;
                if matches!(job.task, Task::Establish) {
                    entry.unproven_since = Some(now);
                }
                self.replace_token(now, job.key, login, Retirement::Rolled);
            }
            (None, Ok(Outcome::Login(orphan))) => self.retire_orphan(now, job.key, job, orphan),
            (Some(entry), Err(problem)) => {
                entry.flight = None;
                if problem.kind == Kind::PasswordRejected {
                    entry.standing = Standing::Rejected(problem);
                    self.drop_leases_of(job.key);
                    self.changed(Unsaved::Logins);
                } else {
                    let expiry = entry.held().and_then(|login| login.expires_at);
                    Backoff::extend(&mut entry.backoff, now, problem, expiry, &mut self.random);
                }
            }
            _ => {}
        }
    }

    fn land_lease(
        &mut self,
        now: Moment,
        job: &Job,
        login_key: Option<Key>,
        result: Result<Outcome, Problem>,
    ) {
        let current = login_key.filter(|key| self.still_holds(*key, job));
        let result = match result {
            Ok(Outcome::Lease(lease, successor)) => {
                match (current, successor) {
                    (Some(key), Some(it)) => self.replace_token(now, key, *it, Retirement::Rolled),
                    (None, Some(it)) => {
                        self.retire_orphan(now, login_key.unwrap_or(job.key), job, *it);
                    }
                    (_, None) => {}
                }
                if let Some(entry) = current.and_then(|key| self.logins.get_mut(&key)) {
                    entry.unproven_since = None;
                }
                self.revoke_if_logged_out(job, &lease);
                Ok(lease)
            }
            Ok(_) => Err(Problem::lasting("the source gave no credential")),
            Err(problem) => Err(problem),
        };
        let Some(entry) = self.leases.get_mut(&job.key) else { return };
        if entry.live.issuing.take_if(|(flight, _)| *flight == job.id).is_none() {
            return;
        }
        let before = entry.token.as_ref().map(|token| token.lease.expires_at);
        match result.and_then(|lease| accept(now, lease, before, &mut self.random)) {
            Ok(token) => {
                entry.token = Some(token);
                entry.backoff = None;
                entry.live.checking = None;
                entry.live.handed_out = false;
                entry.live.bereft = false;
                entry.live.predates_login = false;
                entry.live.child_expected_until = Moment::default();
                self.changed(Unsaved::Leases);
            }
            // The refused token has been replaced since, so the next try can go at once.
            Err(problem)
                if problem.kind == Kind::LoginEnded && job.login.is_some() && current.is_none() => {
            }
            Err(problem) => {
                Backoff::extend(&mut entry.backoff, now, problem, before, &mut self.random);
                entry.live.child_expected_until = Moment::default();
            }
        }
    }

    fn land_check(&mut self, now: Moment, job: &Job, result: &Result<Outcome, Problem>) {
        let Some(entry) = self.leases.get_mut(&job.key) else { return };
        if entry.live.checking.take_if(|(flight, _)| *flight == job.id).is_none() {
            return;
        }
        match (result, &mut entry.token) {
            (Ok(Outcome::Verdict(Verdict::Revoked)), token) => {
                *token = None;
                entry.live.bereft = true;
                self.changed(Unsaved::Leases);
            }
            (Ok(Outcome::Verdict(Verdict::Outdated)), Some(token)) => {
                token.renew_at = token.renew_at.min(now);
                token.fresh_until = token.fresh_until.min(now);
                entry.live.handed_out = true;
            }
            // Only a definite refusal evicts.
            _ => {}
        }
    }

    fn land_chore(&mut self, now: Moment, id: JobId, result: Result<Outcome, Problem>) {
        let Some(chore) = self.chores.get_mut(&id) else { return };
        chore.flight = None;
        match result {
            Err(problem) if problem.is_passing() || problem.kind == Kind::UnknownAuthority => {
                Backoff::extend(&mut chore.backoff, now, problem, None, &mut self.random);
            }
            _ => {
                self.chores.remove(&id);
                self.changed(Unsaved::Logins);
            }
        }
    }

    /// Adds a lease that arrived after its logout to what that logout revokes.
    fn revoke_if_logged_out(&mut self, job: &Job, lease: &Lease) {
        for chore in self.chores.values_mut().filter(|chore| chore.chain == job.chain) {
            if let Retirement::LoggedOut(leases) = &mut chore.retirement {
                leases.push(lease.id.clone());
                self.unsaved = Unsaved::Logins;
            }
        }
    }

    /// Gives up a login that arrived after its key was logged out or logged in anew.
    fn retire_orphan(&mut self, now: Moment, key: Key, job: &Job, orphan: Login) {
        if self.login(&key).is_some_and(|(held, _)| held.id == orphan.id) {
            return;
        }
        let (label, chain) = (job.label.clone(), job.chain.clone());
        self.add_chore(now, key, label, chain, Arc::new(orphan), Retirement::Superseded);
    }
}

fn accept(
    now: Moment,
    mut lease: Lease,
    predecessor_expiry: Option<Moment>,
    random: &mut fastrand::Rng,
) -> Result<Token, Problem> {
    // A source with its own cache hands the same token back. Counting its life from now spaces
    // out further tries.
    if predecessor_expiry.is_some_and(|expiry| lease.expires_at <= expiry + SLACK) {
        lease.issued_at = now;
    }
    let token = Token::new(now, lease, random);
    if token.promised_until <= now {
        let problem = Problem::passing("the new credential has already expired");
        return Err(problem.hint("check this machine's clock"));
    }
    Ok(token)
}
