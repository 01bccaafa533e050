//! Exponential backoff after failures, and servers' `Retry-After`.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::shift_every_field;

/// The delay after a first failure. It doubles with each further failure, up to `max`.
#[derive(Clone, Copy)]
pub struct Delays {
    first: Duration,
    max: Duration,
}

impl Delays {
    pub const AFTER_FAILURE: Self =
        Self { first: Duration::from_secs(1), max: Duration::from_mins(5) };
    /// Most refused logins never work again, so they are tried far less often.
    pub const AFTER_REFUSAL: Self =
        Self { first: Duration::from_secs(15), max: Duration::from_mins(30) };
}

const MIN_DELAY: Duration = Duration::from_secs(1);
/// A caller with no token should not keep failing for long after an outage has ended.
const MAX_DELAY_FOR_CALLERS: Duration = Duration::from_secs(5);
/// A longer `Retry-After` is taken to be a mistake.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// Consecutive failures, and when to try again. Part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backoff {
    #[serde(rename = "problem")]
    pub error: Error,
    pub failures: u32,
    pub failed_at: Timestamp,
    pub retry_at: Timestamp,
}

shift_every_field! { Backoff: error, failures, failed_at, retry_at }

impl Backoff {
    /// The backoff after one more failure than `last`. Retries come closer together as the token
    /// being renewed nears `expiry`.
    pub fn next(
        last: Option<&Self>,
        delays: Delays,
        now: Timestamp,
        error: Error,
        expiry: Option<Timestamp>,
        random: &mut fastrand::Rng,
    ) -> Self {
        let earlier_failures = last.map_or(0, |last| last.failures);
        let mut delay = (delays.first * 2_u32.pow(earlier_failures.min(10))).min(delays.max);
        if let Some(expiry) = expiry {
            delay = delay.min(expiry.since(now) / 4).max(MIN_DELAY);
        }
        let jittered = delay / 100 * random.u32(75..=100);
        let retry_at = (now + jittered).max(retry_after(now, &error));
        Self { error, failures: earlier_failures.saturating_add(1), failed_at: now, retry_at }
    }

    /// Records a failure in `backoff`, with [`Delays::AFTER_FAILURE`].
    pub fn record(
        backoff: &mut Option<Self>,
        now: Timestamp,
        error: Error,
        expiry: Option<Timestamp>,
        random: &mut fastrand::Rng,
    ) {
        let next = Self::next(backoff.as_ref(), Delays::AFTER_FAILURE, now, error, expiry, random);
        *backoff = Some(next);
    }

    /// When a caller with no token may cause a retry.
    pub fn caller_retry_at(&self) -> Timestamp {
        let soon = self.retry_at.min(self.failed_at + MAX_DELAY_FOR_CALLERS);
        soon.max(retry_after(self.failed_at, &self.error))
    }

    /// Postpones `due` to the next retry, if there is a backoff.
    pub fn postpone(backoff: Option<&Self>, due: Timestamp) -> Timestamp {
        backoff.map_or(due, |backoff| due.max(backoff.retry_at))
    }
}

/// When the `Retry-After` of an error received at `now` passes. The distant past if it has none.
pub fn retry_after(now: Timestamp, error: &Error) -> Timestamp {
    match error.kind {
        ErrorKind::Throttled(seconds) => now + Duration::from_secs(seconds).min(MAX_RETRY_AFTER),
        _ => Timestamp::default(),
    }
}
