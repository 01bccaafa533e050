//! What to do for a caller who wants a credential.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Asker, Basis, Key, Kind, Label, Lease, Moment, Problem, Worker};

use crate::backoff::Backoff;
use crate::lease::LeaseEntry;
use crate::login::Standing;
use crate::schedule::Subject;
use crate::timing::{
    BACKGROUND_TRIES, CHECK_STALE, CHECK_WAIT, CHILD_START, LEAST_RENEWAL_WAIT, RENEWAL_WAIT,
    REPEAT_CHECK_EVERY,
};
use crate::{JobId, Lifecycle, Unsaved};

/// One caller's wish. Pass it to [`Lifecycle::arrive`] once, then to [`Lifecycle::decide`] until
/// the decision is not to wait.
#[derive(Clone, Debug)]
pub struct Want {
    pub key: Key,
    pub label: Label,
    pub basis: Basis,
    pub worker: Worker,
    /// Whether the source can tell if a lease still works.
    pub checkable: bool,
    /// Trust settings that the caller insists on.
    pub trust: Option<String>,
    pub min_ttl: Duration,
    pub asker: Asker,
    pub parent: Option<u32>,
    pub arrived: Moment,
}

#[derive(Debug)]
pub enum Decision {
    /// With `renew`, the caller should start a background renewal.
    Serve {
        lease: Arc<Lease>,
        until: Moment,
        renew: bool,
    },
    /// Decide again when a job lands, or at this time.
    Wait(Option<Moment>),
    /// With the reason, if there was a login before.
    LoginNeeded(Option<String>),
    /// The caller makes the lease, and lands this flight.
    Work(JobId),
    /// There is work, but not for this caller.
    NotForYou,
    Fail(Problem),
}

impl Lifecycle {
    /// Counts a call as use.
    pub fn arrive(&mut self, now: Moment, want: &Want) {
        if want.asker == Asker::Background || self.use_login(now, want).is_err() {
            return;
        }
        let quiet_until = self.quiet_for_lease(want.key);
        let entry = self.lease_entry(now, want);
        entry.last_used = now;
        let token = entry.token.as_ref().filter(|token| token.lasts(now, want.min_ttl));
        let suspicious = token.is_some_and(|token| {
            want.parent.is_some_and(|parent| token.parents.contains(&parent))
                && now >= token.checked_at + REPEAT_CHECK_EVERY
        });
        let stale = token.is_some_and(|token| now > token.checked_at + CHECK_STALE);
        if (stale || suspicious) && entry.can_check() && now >= quiet_until {
            self.start_check(now, want.key, stale);
        }
        self.tend(now, Subject::Lease(want.key));
    }

    pub fn decide(&mut self, now: Moment, want: &Want) -> Decision {
        let arrived = self.arrival(now, want.arrived);
        if arrived != want.arrived {
            return self.decide(now, &Want { arrived, ..want.clone() });
        }
        if let Err(decision) = self.login_for(now, want) {
            return decision;
        }
        let decision = match want.asker {
            Asker::Background => self.decide_background(now, want),
            _ => self.decide_foreground(now, want),
        };
        self.tend(now, Subject::Lease(want.key));
        decision
    }

    fn decide_foreground(&mut self, now: Moment, want: &Want) -> Decision {
        let login_end = want.basis.key().and_then(|key| self.logins.get(&key)?.ends_at());
        let quiet_until = self.quiet_for_issue(want);
        let entry = self.lease_entry(now, want);
        let Some(token) = entry.token.as_ref().filter(|token| token.lasts(now, want.min_ttl))
        else {
            return self.decide_miss(now, want, login_end);
        };
        if let Some((_, until)) = entry.live.checking.filter(|(_, until)| now < *until) {
            return Decision::Wait(Some(until));
        }
        // A renewal that only waits for the caller's help is not failing.
        let unaided = entry
            .backoff
            .as_ref()
            .filter(|run| run.problem.kind == Kind::NeedsCaller && want.asker != Asker::Resigned);
        let good_enough = now <= token.fresh_until
            || token.received_at >= want.arrived
            || entry.backoff.is_some() && unaided.is_none()
            || !entry.successor_ends_later(login_end);
        if good_enough {
            return self.serve(now, want);
        }
        if let Some(run) = unaided.filter(|run| run.failed_at >= want.arrived) {
            return Decision::Fail(run.problem.clone());
        }
        let last_chance = token.promised_until - want.min_ttl - CHECK_WAIT;
        let patience = |since| last_chance.clamp(since + LEAST_RENEWAL_WAIT, since + RENEWAL_WAIT);
        match entry.live.issuing {
            Some((_, since)) => match patience(since) {
                until if now < until => Decision::Wait(Some(until)),
                _ => self.serve(now, want),
            },
            None if now < quiet_until => self.serve(now, want),
            None => self.begin_issue(now, want, Some(patience(now))),
        }
    }

    /// Counts a use of the login alone, and makes sure that it is held.
    pub fn use_login(&mut self, now: Moment, want: &Want) -> Result<(), Decision> {
        self.login_for(now, want)?;
        let Some(key) = want.basis.key() else { return Ok(()) };
        let Some(entry) = self.logins.get_mut(&key) else { return Ok(()) };
        entry.last_used = now;
        let idle = entry.held().and_then(|login| login.rolling?.idle);
        // A crash then shortens an idle limit by a twentieth at most.
        let matters = idle.is_some_and(|idle| now > entry.saved_use + idle / 20);
        if matters {
            entry.saved_use = now;
        }
        self.changed(if matters { Unsaved::Leases } else { Unsaved::Times });
        self.tend(now, Subject::Login(key));
        Ok(())
    }

    /// The decision for this caller, unless its login is held or it needs none.
    fn login_for(&mut self, now: Moment, want: &Want) -> Result<(), Decision> {
        let Some(key) = want.basis.key() else { return Ok(()) };
        self.tend(now, Subject::Login(key));
        let supplied = matches!(want.basis, Basis::Supplied(_));
        match self.logins.get(&key).map(|entry| &entry.standing) {
            Some(Standing::Held { login, .. }) => match &want.trust {
                Some(trust) if *trust != login.trust => Err(Decision::Fail(other_trust(want))),
                _ => Ok(()),
            },
            _ if supplied => Err(self.establish(now, key, want)),
            Some(Standing::Ended { reason, .. }) => {
                Err(Decision::LoginNeeded(Some(reason.clone())))
            }
            _ => Err(Decision::LoginNeeded(None)),
        }
    }

    fn decide_background(&mut self, now: Moment, want: &Want) -> Decision {
        let Some(entry) = self.leases.get(&want.key) else { return Decision::NotForYou };
        match &entry.token {
            Some(token) if entry.live.issuing.is_none() && token.received_at < want.arrived => {
                match token.renew_at.max(Backoff::retry_at(entry.backoff.as_ref())) {
                    due if now < due => Decision::Wait(Some(due)),
                    _ => self.begin_issue(now, want, None),
                }
            }
            _ => Decision::NotForYou,
        }
    }

    pub(crate) fn begin_issue(
        &mut self,
        now: Moment,
        want: &Want,
        wait_until: Option<Moment>,
    ) -> Decision {
        if want.worker == Worker::Caller && matches!(want.asker, Asker::Plugin | Asker::Resigned) {
            return Decision::NotForYou;
        }
        // A restored lease does not know its worker, and a background child may be the first to ask.
        self.lease_entry(now, want);
        let flight = self.start_issue(now, want.key);
        match want.worker {
            Worker::Daemon => Decision::Wait(wait_until),
            Worker::Caller => Decision::Work(flight),
        }
    }

    fn serve(&mut self, now: Moment, want: &Want) -> Decision {
        let entry = self.lease_entry(now, want);
        let token = entry.token.as_mut().expect("only a held token is served");
        if let Some(parent) = want.parent {
            token.remember_parent(parent);
        }
        // The child starts early and waits, so that a caller who comes now and then starts it too.
        let due = token.renew_at.max(Backoff::retry_at(entry.backoff.as_ref()));
        let renew = want.worker == Worker::Caller
            && now >= due - token.renew_at.since(token.received_at) / 3
            && now >= entry.live.child_expected_until
            && entry.live.issuing.is_none()
            && entry
                .backoff
                .as_ref()
                .is_none_or(|run| run.problem.is_passing() && run.failures < BACKGROUND_TRIES);
        if renew {
            entry.live.child_expected_until = due.max(now) + CHILD_START;
        }
        let (lease, until) = (token.lease.clone(), token.printed_expiry(now, want.min_ttl));
        entry.live.handed_out = true;
        Decision::Serve { lease, until, renew }
    }

    /// A wrapped plugin does not ask the server that checks its tokens.
    pub(crate) fn quiet_for_issue(&self, want: &Want) -> Moment {
        let of_login = self.quiet_until(want.basis.key());
        match want.worker {
            Worker::Daemon => of_login.max(self.quiet_for_lease(want.key)),
            Worker::Caller => of_login,
        }
    }

    pub(crate) fn lease_entry(&mut self, now: Moment, want: &Want) -> &mut LeaseEntry {
        let fresh = || LeaseEntry::new(now, want.label.clone(), want.basis.key());
        let entry = self.leases.entry(want.key).or_insert_with(fresh);
        entry.live.worker = Some(want.worker);
        entry.live.checkable = want.checkable;
        entry
    }
}

fn other_trust(want: &Want) -> Problem {
    Problem::lasting(format!(
        "the login to {} was made with other TLS trust settings than this call asks for",
        want.label.server
    ))
    .hint("drop the call's CA and skip-verify flags to use the login's, or log in again with them")
}
