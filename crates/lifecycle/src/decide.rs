//! What to do for a caller who wants a credential.

use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::{Asker, Basis, Key, Kind, Label, Lease, Moment, Problem, Worker};

use crate::backoff::Backoff;
use crate::lease::{LeaseEntry, Token};
use crate::login::{LoginEntry, Standing};
use crate::schedule::Subject;
use crate::timing::{
    ACTIVE, BACKGROUND_TRIES, CHECK_STALE, CHECK_WAIT, CHILD_START, RENEWAL_WAIT,
    REPEAT_CHECK_EVERY, SLACK, THROTTLE_WAIT,
};
use crate::{JobId, Lifecycle, Task, Unsaved};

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
        let quiet_until = self.quiet_until(want.basis.key());
        let entry = self.lease_entry(now, want);
        entry.last_used = now;
        let suspicious = entry.token.as_ref().is_some_and(|token| {
            want.parent.is_some_and(|parent| token.parents.contains(&parent))
                && now >= token.checked_at + REPEAT_CHECK_EVERY
        });
        let stale = entry.token.as_ref().is_some_and(|token| now > token.checked_at + CHECK_STALE);
        if (stale || suspicious) && entry.can_check() && now >= quiet_until {
            self.start_check(now, want.key, stale);
        }
        self.tend(now, Subject::Lease(want.key));
    }

    pub fn decide(&mut self, now: Moment, want: &Want) -> Decision {
        if let Err(decision) = self.login_for(now, want) {
            return decision;
        }
        if want.asker == Asker::Background {
            return self.decide_background(now, want);
        }
        let login_end = want.basis.key().and_then(|key| self.logins.get(&key)?.ends_at());
        let quiet_until = self.quiet_until(want.basis.key());
        let entry = self.lease_entry(now, want);
        let Some(token) = entry.token.as_ref().filter(|token| token.lasts(now, want.min_ttl))
        else {
            return self.decide_miss(now, want, login_end);
        };
        if let Some((_, until)) = entry.live.checking.filter(|(_, until)| now < *until) {
            return Decision::Wait(Some(until));
        }
        let good_enough = now <= token.fresh_until
            || token.received_at >= want.arrived
            || entry.backoff.is_some()
            || !entry.successor_ends_later(login_end);
        if good_enough {
            return self.serve(now, want);
        }
        let last_chance = token.promised_until - want.min_ttl - CHECK_WAIT;
        match entry.live.issuing {
            Some((_, since)) => match last_chance.min(since + RENEWAL_WAIT) {
                until if now < until => Decision::Wait(Some(until)),
                _ => self.serve(now, want),
            },
            None if now < quiet_until => self.serve(now, want),
            None => self.begin_issue(now, want, Some(last_chance.min(now + RENEWAL_WAIT))),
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

    fn establish(&mut self, now: Moment, key: Key, want: &Want) -> Decision {
        let fresh = || LoginEntry::new(now, &want.label, true, &mut self.random);
        let entry = self.logins.entry(key).or_insert_with(fresh);
        entry.last_used = now;
        if let Standing::Rejected(problem) = &entry.standing {
            return Decision::Fail(problem.clone());
        }
        if entry.flight.is_none() {
            if let Some(decision) = held_back(now, want, entry.backoff.as_ref(), entry.quiet_until)
            {
                return decision;
            }
            self.start_for_login(key, Task::Establish);
        }
        Decision::Wait(None)
    }

    /// There is no token that lasts as long as the caller needs.
    fn decide_miss(&mut self, now: Moment, want: &Want, login_end: Option<Moment>) -> Decision {
        if let (Some(key), Some(end)) = (want.basis.key(), login_end) {
            if end < now + SLACK {
                self.end_login(now, key, "it reached its time limit".into(), true);
                return self.decide(now, want);
            }
            if end < now + want.min_ttl {
                let cause = format!("the login ends in {}s", end.since(now).as_secs());
                return Decision::Fail(too_short(want, &cause, "log in again, or ask for less"));
            }
        }
        let quiet_until = self.quiet_until(want.basis.key());
        let entry = self.lease_entry(now, want);
        if entry.live.issuing.is_some() {
            return Decision::Wait(None);
        }
        if let Some(token) = entry.token.as_ref().filter(|token| is_best_on_offer(now, want, token))
        {
            let life = token.promised_until.since(token.received_at).as_secs();
            let cause = format!("a new token is good for only {life}s");
            return Decision::Fail(too_short(
                want,
                &cause,
                "ask for less, or have the limit raised",
            ));
        }
        // A wrapped plugin's failure may be mended at any moment, and costs the daemon nothing.
        let recent =
            |run: &&Backoff| want.worker == Worker::Daemon || run.failed_at >= want.arrived;
        held_back(now, want, entry.backoff.as_ref().filter(recent), quiet_until)
            .unwrap_or_else(|| self.begin_issue(now, want, None))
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

    fn begin_issue(&mut self, now: Moment, want: &Want, wait_until: Option<Moment>) -> Decision {
        if want.worker == Worker::Caller && want.asker == Asker::Plugin {
            return Decision::NotForYou;
        }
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
        self.tend(now, Subject::Lease(want.key));
        Decision::Serve { lease, until, renew }
    }

    fn lease_entry(&mut self, now: Moment, want: &Want) -> &mut LeaseEntry {
        let fresh = || LeaseEntry::new(now, want.label.clone(), want.basis.key());
        let entry = self.leases.entry(want.key).or_insert_with(fresh);
        entry.live.worker = Some(want.worker);
        entry.live.checkable = want.checkable;
        entry
    }
}

/// Whether a token just made was already too short, so that asking again would only add tokens.
fn is_best_on_offer(now: Moment, want: &Want, token: &Token) -> bool {
    let was_too_short = !token.lasts(token.received_at, want.min_ttl);
    let is_recent = now < (token.received_at + ACTIVE).min(token.promised_until);
    !want.min_ttl.is_zero() && (token.received_at >= want.arrived || was_too_short && is_recent)
}

/// What earlier failures mean for a caller who has nothing to be served.
fn held_back(
    now: Moment,
    want: &Want,
    backoff: Option<&Backoff>,
    quiet_until: Moment,
) -> Option<Decision> {
    let throttled = backoff.filter(|run| matches!(run.problem.kind, Kind::Throttled(_)));
    let quiet_until = throttled.map_or(quiet_until, |run| quiet_until.max(run.callers_retry_at()));
    if now < quiet_until {
        return Some(if quiet_until <= want.arrived + THROTTLE_WAIT {
            Decision::Wait(Some(quiet_until))
        } else {
            let seconds = quiet_until.since(now).as_secs() + 1;
            let message = format!("{} is limiting requests", want.label.server);
            let problem = Problem::new(Kind::Throttled(seconds), message);
            Decision::Fail(problem.hint(format!("try again in {seconds}s")))
        });
    }
    let run = backoff.filter(|_| throttled.is_none())?;
    let waited_for_it = run.failed_at >= want.arrived;
    let too_soon = now < run.callers_retry_at() && run.problem.kind != Kind::NeedsCaller;
    (waited_for_it || too_soon).then(|| Decision::Fail(run.problem.clone()))
}

fn too_short(want: &Want, cause: &str, hint: &str) -> Problem {
    let needed = want.min_ttl.as_secs();
    Problem::lasting(format!("cannot guarantee --min-ttl of {needed}s: {cause}")).hint(hint)
}

fn other_trust(want: &Want) -> Problem {
    Problem::lasting(format!(
        "the login to {} was made with other TLS trust settings than this call asks for",
        want.label.server
    ))
    .hint("drop the call's CA and skip-verify flags to use the login's, or log in again with them")
}
