//! The lifecycle's numbers, each with its reason.

use std::time::Duration;

/// A printed expiry is at most this far away, so that long-running clients come back.
pub const HORIZON: Duration = Duration::from_mins(10);
/// With a second for the check itself, a revocation is noticed within half a minute.
pub const CHECK_EVERY: Duration = Duration::from_secs(29);
/// A little over [`CHECK_EVERY`], so that a steady caller never waits for a check.
pub const CHECK_STALE: Duration = Duration::from_secs(31);
pub const CHECK_WAIT: Duration = Duration::from_secs(1);
/// Some clients repeat calls without any 401, so repeats must not flood the server.
pub const REPEAT_CHECK_EVERY: Duration = Duration::from_secs(5);
/// A lease is in active use for this long after a call.
pub const ACTIVE: Duration = Duration::from_mins(2);
/// How long a caller waits for a renewal while an ageing lease could be served instead.
pub const RENEWAL_WAIT: Duration = Duration::from_secs(3);
/// The least of that wait, even if the ageing lease runs out meanwhile.
pub const LEAST_RENEWAL_WAIT: Duration = Duration::from_secs(1);
/// How long a caller with no lease waits out a server's `Retry-After`.
pub const THROTTLE_WAIT: Duration = Duration::from_secs(10);
/// Servers round to seconds, so ends closer than this count as the same.
pub const SLACK: Duration = Duration::from_secs(5);
/// Time for a caller's detached child to start and claim a renewal.
pub const CHILD_START: Duration = Duration::from_secs(10);
/// A wrapped plugin that keeps failing in the background probably needs a person.
pub const BACKGROUND_TRIES: u32 = 2;
/// How long a job's login is kept after its last call.
pub const SUPPLIED_IDLE: Duration = Duration::from_hours(1);
/// A job's login that ends this soon without giving a lease counts as a failure to log in.
pub const PROBATION: Duration = Duration::from_mins(2);
/// How long a rejected password is remembered after a job last offered it.
pub const REJECTION_MEMORY: Duration = Duration::from_hours(30 * 24);
/// How long before a login's end the person is told.
pub const WARNING: Duration = Duration::from_mins(10);

/// How far into `life` to renew: a little before two thirds, spread so that leases made together
/// do not renew together.
pub fn renewal_age(life: Duration, random: &mut fastrand::Rng) -> Duration {
    life / 1000 * random.u32(600..=650)
}

/// How long before its real end a token is said to end: time for a request to arrive.
pub fn margin(life: Duration) -> Duration {
    (life / 40).clamp(Duration::from_millis(500), Duration::from_secs(30))
}
