//! Exponential backoff after failures, and servers' `Retry-After`.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Timestamp};
use serde::{Deserialize, Serialize};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_mins(5);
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

impl Backoff {
    /// Records a failure. Retries come closer together as the token being renewed nears `expiry`.
    pub fn record(
        backoff: &mut Option<Self>,
        now: Timestamp,
        error: Error,
        expiry: Option<Timestamp>,
        random: &mut fastrand::Rng,
    ) {
        let failures = backoff.as_ref().map_or(1, |last| last.failures.saturating_add(1));
        let cap = expiry.map_or(MAX_DELAY, |at| (at.since(now) / 4).clamp(FIRST_DELAY, MAX_DELAY));
        let delay = (FIRST_DELAY * (1 << (failures - 1).min(10))).min(cap);
        let retry_at = (now + delay / 100 * random.u32(75..=100)).max(retry_after(now, &error));
        *backoff = Some(Self { error, failures, failed_at: now, retry_at });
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

/// Shortens an error's `Retry-After`, so that there is time for another try before `expiry`.
pub fn limit_retry_after(now: Timestamp, error: &mut Error, expiry: Option<Timestamp>) {
    if let (ErrorKind::Throttled(seconds), Some(expiry)) = (&mut error.kind, expiry) {
        *seconds = (expiry.since(now) * 3 / 4).as_secs().min(*seconds);
    }
}
