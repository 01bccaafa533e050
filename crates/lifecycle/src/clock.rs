//! Following a wall clock that is set back, which would otherwise make tokens seem to last longer.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Lease, Login, Moment};

use crate::backoff::Backoff;
use crate::job::Flight;
use crate::lease::LeaseEntry;
use crate::login::{LoginEntry, Standing};
use crate::schedule::Subject;
use crate::{Lifecycle, Outcome, Unsaved};

impl Lifecycle {
    /// Moves every time that is held back by `by`, and sets all timers anew.
    pub fn set_clock_back(&mut self, now: Moment, by: Duration) {
        if !by.is_zero() {
            self.logins.values_mut().for_each(|entry| shift_login_entry(entry, by));
            self.leases.values_mut().for_each(|entry| shift_lease_entry(entry, by));
            for chore in self.chores.values_mut() {
                shift_backoff(&mut chore.backoff, by);
            }
            for flight in self.flights.values_mut() {
                flight.started = flight.started - by;
                flight.set_back += by;
            }
            self.prompts.values_mut().for_each(|prompts| prompts.set_clock_back(by));
            self.set_back_at = now;
            // A restart cannot tell that the times in the store are those of another clock.
            self.changed(Unsaved::Logins);
        }
        let logins = self.logins.keys().copied().map(Subject::Login);
        let leases = self.leases.keys().copied().map(Subject::Lease);
        let chores = self.chores.keys().copied().map(Subject::Chore);
        for subject in logins.chain(leases).chain(chores).collect::<Vec<_>>() {
            self.tend(now, subject);
        }
    }

    /// A waiting caller's time of arrival. One in the future was read before the clock's last step.
    pub(crate) fn arrival(&self, now: Moment, arrived: Moment) -> Moment {
        if arrived > now { self.set_back_at.min(now) } else { arrived }
    }
}

impl Flight {
    /// Corrects a result whose source may have read the clock before it was set back. In doubt, a
    /// token counts as made when the flight started.
    pub fn correct(&self, outcome: &mut Outcome) {
        match outcome {
            Outcome::Login(login) => self.correct_login(login),
            Outcome::Spent(_, login) => self.correct_login(login),
            Outcome::Lease(lease, successor) => {
                shift_lease(lease, self.excess(lease.issued_at));
                if let Some(login) = successor {
                    self.correct_login(login);
                }
            }
            Outcome::Verdict(_) | Outcome::Retired(_) => {}
        }
    }

    fn correct_login(&self, login: &mut Login) {
        // What is copied from the predecessor is always by the clock as it was.
        let excess = self.excess(login.issued_at);
        match &self.job.login {
            Some(used) if used.issued_at == login.issued_at => {
                shift_login(login, self.set_back, self.set_back);
            }
            Some(_) => shift_login(login, excess, self.set_back),
            None => shift_login(login, excess, excess),
        }
    }

    fn excess(&self, issued_at: Moment) -> Duration {
        issued_at.since(self.started).min(self.set_back)
    }
}

fn shift<'a>(times: impl IntoIterator<Item = &'a mut Moment>, by: Duration) {
    times.into_iter().for_each(|time| *time = *time - by);
}

fn shift_backoff(backoff: &mut Option<Backoff>, by: Duration) {
    shift(backoff.iter_mut().flat_map(|run| [&mut run.failed_at, &mut run.retry_at]), by);
}

fn shift_login(login: &mut Login, token_by: Duration, chain_by: Duration) {
    shift([&mut login.issued_at].into_iter().chain(&mut login.expires_at), token_by);
    shift(login.rolling.iter_mut().flat_map(|rolling| &mut rolling.until), chain_by);
}

fn shift_lease(lease: &mut Lease, by: Duration) {
    shift([&mut lease.issued_at, &mut lease.expires_at], by);
}

fn shift_login_entry(entry: &mut LoginEntry, by: Duration) {
    shift([&mut entry.last_used, &mut entry.saved_use, &mut entry.quiet_until], by);
    shift(&mut entry.unproven_since, by);
    shift_backoff(&mut entry.backoff, by);
    if let Standing::Held { login, roll_at } = &mut entry.standing {
        shift([roll_at], by);
        shift_login(Arc::make_mut(login), by, by);
    }
}

fn shift_lease_entry(entry: &mut LeaseEntry, by: Duration) {
    shift([&mut entry.last_used, &mut entry.quiet_until, &mut entry.live.child_expected_until], by);
    shift(entry.live.issuing.iter_mut().chain(&mut entry.live.checking).map(|(_, at)| at), by);
    shift_backoff(&mut entry.backoff, by);
    if let Some(token) = &mut entry.token {
        shift_lease(Arc::make_mut(&mut token.lease), by);
        shift([&mut token.received_at, &mut token.checked_at], by);
        shift([&mut token.renew_at, &mut token.fresh_until], by);
        token.promised_until = (token.promised_until - by).whole_second();
    }
}
