//! What to do for a caller when there is no login or no token to serve.

use kubecred_protocol::{Basis, Key, Kind, Moment, Problem, Worker};

use crate::backoff::Backoff;
use crate::lease::Token;
use crate::login::{LoginEntry, Standing};
use crate::timing::{ACTIVE, SLACK, THROTTLE_WAIT, margin};
use crate::{Decision, Lifecycle, Task, Unsaved, Want};

impl Lifecycle {
    pub(crate) fn establish(&mut self, now: Moment, key: Key, want: &Want) -> Decision {
        let fresh = || LoginEntry::new(now, &want.label, true, &mut self.random);
        let entry = self.logins.entry(key).or_insert_with(fresh);
        entry.last_used = now;
        if let Standing::Rejected(problem) = &entry.standing {
            let problem = problem.clone();
            self.changed(Unsaved::Times);
            return Decision::Fail(problem);
        }
        if entry.flight.is_none() {
            if let Some(decision) = held_back(now, want, entry.backoff.as_ref(), entry.quiet_until)
            {
                return decision;
            }
            self.start_for_login(now, key, Task::Establish);
        }
        Decision::Wait(None)
    }

    /// There is no token that lasts as long as the caller needs.
    pub(crate) fn decide_miss(
        &mut self,
        now: Moment,
        want: &Want,
        login_end: Option<Moment>,
    ) -> Decision {
        if let (Some(key), Some(end)) = (want.basis.key(), login_end) {
            if end < now + SLACK
                || self.logins.get(&key).is_some_and(|it| is_worth_remaking(now, want, it))
            {
                self.end_login(now, key, "it reached its time limit".into(), true);
                return self.decide(now, want);
            }
            if end < now + want.min_ttl {
                let cause = format!("the login ends in {}s", end.since(now).as_secs());
                let hint = match want.basis {
                    Basis::Supplied(_) => {
                        "ask for less, or give the job an API key that lasts longer"
                    }
                    _ => "log in again, or ask for less",
                };
                return Decision::Fail(too_short(want, &cause, hint));
            }
        }
        let quiet_until = self.quiet_for_issue(want);
        let entry = self.lease_entry(now, want);
        if entry.live.issuing.is_some() {
            return Decision::Wait(None);
        }
        let comparable = entry.token.as_ref().filter(|_| !entry.live.predates_login);
        if let Some(token) = comparable.filter(|token| is_best_on_offer(now, want, token)) {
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
}

/// Whether a job's chain ends too soon for this caller, while a new one would not.
fn is_worth_remaking(now: Moment, want: &Want, entry: &LoginEntry) -> bool {
    let needed = want.min_ttl + margin(want.min_ttl) + SLACK;
    let login =
        entry.held().filter(|login| entry.supplied && login.issued_at + SLACK < want.arrived);
    login.and_then(|login| login.rolling).is_some_and(|rolling| {
        !want.min_ttl.is_zero()
            && rolling.until.is_some_and(|until| until < now + needed)
            && rolling.idle.is_some_and(|fresh_life| needed < fresh_life)
    })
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
