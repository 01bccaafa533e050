//! Checks of whether a login or token satisfies one request. They change no state.

use kubecred_protocol::{Error, ErrorKind, LeaseSpec, Login, LoginKey, Result, Timestamp};

use crate::backoff::Backoff;
use crate::decision::Caller;
use crate::lease_entry::{CachedLease, LeaseEntry};
use crate::login_entry::LoginEntry;
use crate::timing::{
    CHECK_WAIT, IN_USE_WINDOW, MAX_RENEWAL_WAIT, MAX_THROTTLE_WAIT, MIN_RENEWAL_WAIT, TOLERANCE,
    expiry_margin,
};

/// A caller's request for a lease, at the time of one decision.
#[derive(Clone, Copy)]
pub struct DecisionInput<'a> {
    pub now: Timestamp,
    pub spec: &'a LeaseSpec,
    pub caller: &'a Caller,
}

impl DecisionInput<'_> {
    pub fn is_unattended(self) -> bool {
        matches!(self.spec.login, Some(LoginKey::Unattended(_)))
    }

    /// Whether the caller was already waiting at `time`, when a token or a failure arrived.
    pub fn waited_for(self, time: Timestamp) -> bool {
        time >= self.caller.arrived_at
    }

    pub fn check_trust(self, login: &Login) -> Result<()> {
        if self.spec.required_trust.as_ref().is_none_or(|trust| *trust == login.trust) {
            return Ok(());
        }
        Err(Error::permanent(format!(
            "the login to {} was made with other TLS trust settings than this call asks for",
            self.spec.label.server
        ))
        .hint("drop the call's CA and skip-verify flags to use the login's, or log in again with them"))
    }

    /// When the caller stops waiting for a renewal, preferably while `old` can still be served.
    pub fn renewal_deadline(self, old: &CachedLease, started_at: Timestamp) -> Timestamp {
        let latest_usable = old.serve_until - self.spec.min_ttl - CHECK_WAIT;
        latest_usable.clamp(started_at + MIN_RENEWAL_WAIT, started_at + MAX_RENEWAL_WAIT)
    }

    /// Whether the login is about to end, or is an unattended rolling login that ends too soon for
    /// `--min-ttl` while a new one would not.
    pub fn needs_new_login(self, entry: &LoginEntry) -> bool {
        let Self { now, spec, caller } = self;
        let needed = spec.min_ttl + expiry_margin(spec.min_ttl) + TOLERANCE;
        let login = entry.active().filter(|login| login.issued_at + TOLERANCE < caller.arrived_at);
        let new_login_meets_min_ttl =
            login.and_then(|login| login.renewal).is_some_and(|renewal| {
                renewal.until.is_some_and(|until| until < now + needed)
                    && renewal.idle_limit.is_some_and(|limit| needed < limit)
            });
        entry.ends_at().is_some_and(|end| end < now + TOLERANCE)
            || (entry.is_unattended && !spec.min_ttl.is_zero() && new_login_meets_min_ttl)
    }

    /// Fails if a new token could not meet `--min-ttl`, so that useless tokens do not pile up.
    pub fn check_min_ttl(self, entry: &LeaseEntry, login_ends_at: Option<Timestamp>) -> Result<()> {
        let (now, min_ttl) = (self.now, self.spec.min_ttl);
        let fail = |cause: String, hint: &str| {
            let message = format!("cannot guarantee --min-ttl of {}s: {cause}", min_ttl.as_secs());
            Err(Error::permanent(message).hint(hint))
        };
        if let Some(end) = login_ends_at.filter(|end| *end < now + min_ttl) {
            let cause = format!("the login ends in {}s", end.since(now).as_secs());
            if self.is_unattended() {
                return fail(cause, "ask for less, or give the job an API key that lasts longer");
            }
            return fail(cause, "log in again, or ask for less");
        }
        // The cached token shows how long a new one lasts, unless something has changed since.
        let ttl_may_have_changed =
            entry.unsaved_state.predates_login || entry.unsaved_state.issuing.is_some();
        let Some(token) = entry.token.as_ref().filter(|_| !ttl_may_have_changed) else {
            return Ok(());
        };
        let is_recent = now < (token.received_at + IN_USE_WINDOW).min(token.serve_until);
        let was_too_short = is_recent && !token.lasts(token.received_at, min_ttl);
        if !min_ttl.is_zero() && (was_too_short || self.waited_for(token.received_at)) {
            let life = token.serve_until.since(token.received_at).as_secs();
            let cause = format!("a new token is good for only {life}s");
            return fail(cause, "ask for less, or have the limit raised");
        }
        Ok(())
    }

    /// What earlier failures mean for a caller with no token: try now (`None`), wait until a time,
    /// or fail without trying.
    pub fn retry_time(
        self,
        backoff: Option<&Backoff>,
        mut throttled_until: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let throttling = backoff.filter(|it| matches!(it.error.kind, ErrorKind::Throttled(_)));
        if let Some(backoff) = throttling {
            throttled_until = throttled_until.max(backoff.caller_retry_at());
        }
        if self.now < throttled_until {
            if throttled_until <= self.caller.arrived_at + MAX_THROTTLE_WAIT {
                return Ok(Some(throttled_until));
            }
            let seconds = throttled_until.since(self.now).as_secs() + 1;
            let message = format!("{} is limiting requests", self.spec.label.server);
            let error = Error::new(ErrorKind::Throttled(seconds), message);
            return Err(error.hint(format!("try again in {seconds}s")));
        }
        let Some(last) = backoff.filter(|_| throttling.is_none()) else { return Ok(None) };
        let too_soon =
            self.now < last.caller_retry_at() && last.error.kind != ErrorKind::ParentNeeded;
        if too_soon || self.waited_for(last.failed_at) { Err(last.error.clone()) } else { Ok(None) }
    }
}
