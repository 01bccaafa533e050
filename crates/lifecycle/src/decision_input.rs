//! Checks of whether a login or token satisfies one request. They change no state.

use kubecred_protocol::{
    Error, ErrorKind, LeaseSpec, Login, LoginKey, Result, RollingLimits, Timestamp,
};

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

    /// Whether the entry has a token that lasts as long as the caller needs.
    pub fn can_be_served(self, entry: &LeaseEntry) -> bool {
        entry.token.as_ref().is_some_and(|token| token.lasts(self.now, self.spec.min_ttl))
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
        let latest_usable = old.serve_until() - self.spec.min_ttl - CHECK_WAIT;
        latest_usable.clamp(started_at + MIN_RENEWAL_WAIT, started_at + MAX_RENEWAL_WAIT)
    }

    /// Whether the login is about to end, or is an unattended rolling login that ends too soon for
    /// `--min-ttl` while a new one would not.
    pub fn needs_new_login(self, entry: &LoginEntry) -> bool {
        let Self { now, spec, caller } = self;
        if entry.ends_at().is_some_and(|end| end < now + TOLERANCE) {
            return true;
        }
        let Some(login) = entry.active() else { return false };
        let Some(RollingLimits { until: Some(until), idle_limit: Some(idle_limit), .. }) =
            login.renewal
        else {
            return false;
        };
        let needed = spec.min_ttl + expiry_margin(spec.min_ttl) + TOLERANCE;
        let ends_too_soon = !spec.min_ttl.is_zero() && until < now + needed;
        let is_older_than_call = login.issued_at + TOLERANCE < caller.arrived_at;
        entry.is_unattended && ends_too_soon && is_older_than_call && needed < idle_limit
    }

    /// Fails if a new token could not meet `--min-ttl`, so that useless tokens do not pile up.
    pub fn check_min_ttl(self, entry: &LeaseEntry, login_ends_at: Option<Timestamp>) -> Result<()> {
        let now = self.now;
        let min_ttl = self.spec.min_ttl;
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
        if min_ttl.is_zero() || ttl_may_have_changed {
            return Ok(());
        }
        let Some(token) = &entry.token else { return Ok(()) };
        let is_recent = now < (token.received_at + IN_USE_WINDOW).min(token.serve_until());
        let was_too_short = is_recent && !token.lasts(token.received_at, min_ttl);
        if was_too_short || self.waited_for(token.received_at) {
            let life = token.serve_until().since(token.received_at).as_secs();
            let cause = format!("a new token is good for only {life}s");
            return fail(cause, "ask for less, or have the limit raised");
        }
        Ok(())
    }

    /// What earlier failures mean for a caller that cannot be served without a request.
    pub fn retry(self, backoff: Option<&Backoff>, throttled_until: Timestamp) -> Retry {
        match backoff {
            Some(last) if matches!(last.error.kind, ErrorKind::Throttled(_)) => {
                self.retry_after(throttled_until.max(last.caller_retry_at()))
            }
            Some(last) if self.now >= throttled_until => {
                let is_too_soon =
                    self.now < last.caller_retry_at() && last.error.kind != ErrorKind::ParentNeeded;
                if is_too_soon || self.waited_for(last.failed_at) {
                    Retry::Fail(last.error.clone())
                } else {
                    Retry::Now
                }
            }
            Some(_) | None => self.retry_after(throttled_until),
        }
    }

    fn retry_after(self, throttled_until: Timestamp) -> Retry {
        if self.now >= throttled_until {
            return Retry::Now;
        }
        if throttled_until <= self.caller.arrived_at + MAX_THROTTLE_WAIT {
            return Retry::At(throttled_until);
        }
        let seconds = throttled_until.since(self.now).as_secs() + 1;
        let message = format!("{} is limiting requests", self.spec.label.server);
        let error = Error::new(ErrorKind::Throttled(seconds), message);
        Retry::Fail(error.hint(format!("try again in {seconds}s")))
    }
}

/// Whether a caller may cause a request to a server that has been failing.
pub enum Retry {
    Now,
    /// Wait for the server's `Retry-After` to pass.
    At(Timestamp),
    /// Fail without a request.
    Fail(Error),
}
