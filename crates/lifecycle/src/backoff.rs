use std::time::Duration;

use kubecred_protocol::{Kind, Moment, Problem};
use serde::{Deserialize, Serialize};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_mins(5);
/// A caller with nothing to be served should not fail for long after an outage has ended.
const LONGEST_FOR_CALLERS: Duration = Duration::from_secs(5);
/// A `Retry-After` beyond this is taken to be a mistake.
const LONGEST_ASKED: Duration = Duration::from_hours(1);

/// A run of failures, and when to try again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backoff {
    pub problem: Problem,
    pub failures: u32,
    pub failed_at: Moment,
    pub retry_at: Moment,
}

impl Backoff {
    /// Adds a failure to `run`. `deadline` is when the thing being renewed would be lost: tries
    /// come closer together as it nears.
    pub fn extend(
        run: &mut Option<Self>,
        now: Moment,
        problem: Problem,
        deadline: Option<Moment>,
        random: &mut fastrand::Rng,
    ) {
        let failures = run.as_ref().map_or(1, |run| run.failures.saturating_add(1));
        let room = deadline.map_or(LONGEST, |deadline| deadline.since(now) / 4);
        let delay = (FIRST * (1 << (failures - 1).min(10))).min(room.clamp(FIRST, LONGEST));
        let delay = delay / 100 * random.u32(75..=100);
        let retry_at = (now + delay).max(quiet_until(now, &problem));
        *run = Some(Self { problem, failures, failed_at: now, retry_at });
    }

    /// When a caller with nothing to be served may cause another try.
    pub fn callers_retry_at(&self) -> Moment {
        let soon = self.retry_at.min(self.failed_at + LONGEST_FOR_CALLERS);
        soon.max(quiet_until(self.failed_at, &self.problem))
    }

    pub fn retry_at(run: Option<&Self>) -> Moment {
        run.map_or(Moment::default(), |run| run.retry_at)
    }
}

/// The end of the pause that a server asked for at `now`, or the distant past.
pub fn quiet_until(now: Moment, problem: &Problem) -> Moment {
    match problem.kind {
        Kind::Throttled(seconds) => now + Duration::from_secs(seconds).min(LONGEST_ASKED),
        _ => Moment::default(),
    }
}
