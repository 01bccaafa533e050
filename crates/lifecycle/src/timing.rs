//! The lifecycle's time limits, each with its reason.

use std::time::Duration;

/// A printed expiry is at most this far away, so that long-running clients call again.
pub const MAX_PRINTED_TTL: Duration = Duration::from_mins(10);
/// The limit for a lease with a short printed expiry. Rounding down takes up to a second off.
pub const SHORT_PRINTED_TTL: Duration = Duration::from_secs(3);
/// How often a login checks a lease that a running client holds. That costs 15 requests a minute.
/// With [`SHORT_PRINTED_TTL`], a login's only running client replaces a revoked token within 7 s.
pub const QUICK_CHECK_INTERVAL: Duration = Duration::from_secs(4);
/// A client counts as running for this long after a repeated call. k9s may pause for 15 s.
pub const RUNNING_CLIENT_WINDOW: Duration = Duration::from_secs(20);
/// Up to this many leases of a login are checked one by one. Each costs two requests a minute,
/// unless a quick check covers it.
pub const MAX_SINGLE_CHECKS: usize = 3;
/// With a second for the check itself, a revocation is noticed within half a minute.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(29);
/// An export learns of a replacement only at its next call, so its leases are checked more often.
pub const EXPORT_CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// An export asks at least every 15 s. One that is silent for this long has been killed.
pub const EXPORT_TIMEOUT: Duration = Duration::from_mins(1);
/// client-go reads a token file once a minute, so a token must outlive its replacement by this.
pub const TOKEN_FILE_OVERLAP: Duration = Duration::from_mins(1);
/// The same for a client certificate, which client-go reads every five minutes.
pub const CERTIFICATE_FILE_OVERLAP: Duration = Duration::from_mins(5);
/// With less life than this beyond its overlap, a credential would be replaced almost at once.
pub const MIN_EXPORT_WINDOW: Duration = Duration::from_secs(8);
/// A little over [`CHECK_INTERVAL`], so that a steady caller never waits for a check.
pub const CHECK_STALE_AFTER: Duration = Duration::from_secs(31);
/// How long a caller waits for the check of a lease whose last check is stale.
pub const CHECK_WAIT: Duration = Duration::from_secs(1);
/// Some clients repeat calls without any 401, so checks caused by repeats are this far apart.
pub const REPEAT_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A lease counts as in use for this long after a call.
pub const IN_USE_WINDOW: Duration = Duration::from_mins(2);
/// How long a caller waits for a renewal while the old token could be served instead.
pub const MAX_RENEWAL_WAIT: Duration = Duration::from_secs(3);
/// A caller waits this long for a renewal even if the old token expires meanwhile.
pub const MIN_RENEWAL_WAIT: Duration = Duration::from_secs(1);
/// How long a caller with no token waits for a server's `Retry-After` to pass.
pub const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(10);
/// Servers round to seconds, so times closer than this count as the same.
pub const TOLERANCE: Duration = Duration::from_secs(5);
/// Time for a caller's background process to start and ask to renew.
pub const BACKGROUND_START_TIMEOUT: Duration = Duration::from_secs(10);
/// A wrapped plugin that keeps failing in the background probably needs a person.
pub const BACKGROUND_TRIES: u32 = 2;
/// A login unused for this long gets no expiry warning, and is forgotten if it is unattended.
pub const LOGIN_IDLE_AFTER: Duration = Duration::from_hours(1);
/// After this many failures, a login that loses nothing by waiting is verified only when a caller
/// needs it. That takes about 8 minutes in an outage, and 90 minutes after a refusal.
pub const BACKGROUND_VERIFICATIONS: u32 = 10;
/// How long a login avoids batch checks after a costly one.
pub const COSTLY_BATCH_PAUSE: Duration = Duration::from_mins(10);
/// A batch may have failed because it was too large, or only because of an outage.
pub const FAILED_BATCH_PAUSE: Duration = Duration::from_mins(2);
/// An unattended login that ends this soon, with no lease issued, counts as a failure to log in.
pub const EARLY_END_WINDOW: Duration = Duration::from_mins(2);
/// How long a rejected password is remembered after a caller last supplied it.
pub const REJECTION_RETENTION: Duration = Duration::from_hours(30 * 24);
/// How long before a login's end the user is warned.
pub const WARNING_LEAD: Duration = Duration::from_mins(10);
/// How long before a login's end a warning is printed on a terminal. It is longer than
/// [`WARNING_LEAD`], because the warning appears only when the user runs a command.
pub const TERMINAL_WARNING_LEAD: Duration = Duration::from_mins(15);

/// The age at which to renew a token: a little before two thirds of its `life`, with jitter so
/// that tokens made together are not renewed together.
pub fn renewal_age(life: Duration, random: &mut fastrand::Rng) -> Duration {
    life / 1000 * random.u32(600..=650)
}

/// How much earlier than the real expiry the printed one is, so that a last request can arrive.
pub fn expiry_margin(life: Duration) -> Duration {
    (life / 40).clamp(Duration::from_millis(500), Duration::from_secs(30))
}
