//! What to do for a caller that asks for a credential: first for its login, then for its lease.

use kubecred_protocol::{Capabilities, ErrorKind, IssuedIn, Key, Timestamp};

use crate::backoff::Backoff;
use crate::decision::{Decision, RenewalDecision};
use crate::decision_input::{DecisionInput, Retry};
use crate::early_tries::EarlyTries;
use crate::effects::{Effects, SaveUrgency, Tasks};
use crate::lease_entry::LeaseEntry;
use crate::login_entry::{LoginEntry, LoginPhase};
use crate::login_verification;
use crate::logins::{self, Logins};
use crate::task::TaskKind;

/// Decides whether one call can use its login.
pub struct LoginDecider<'a> {
    pub input: DecisionInput<'a>,
    pub key: Key,
    pub early_tries: &'a mut EarlyTries,
    pub effects: &'a mut Effects,
}

impl LoginDecider<'_> {
    /// Succeeds if the login is active and has the right trust settings. Otherwise starts what may
    /// give the caller a login, and returns what to tell the caller.
    pub fn require_active(mut self, logins: &mut Logins) -> Result<(), Decision> {
        let DecisionInput { now, spec, .. } = self.input;
        if let Some(entry) = logins.get_mut(self.key) {
            if let Some(login) = entry.active() {
                if login.required_expiry().is_some() {
                    return Err(self.wait_for_task(entry, TaskKind::RenewLogin));
                }
                return self.input.check_trust(login).map_err(Decision::Fail);
            }
            // A lapsed login is tried before anybody is asked for a new one.
            if login_verification::may_reactivate(entry) {
                match self.wait_for_task(entry, TaskKind::VerifyLogin) {
                    Decision::Fail(error) if !error.is_transient() => {}
                    decision => return Err(decision),
                }
            }
        }
        if !self.input.is_unattended() {
            let reason = logins.get(self.key).and_then(LoginEntry::inactive_reason);
            return Err(Decision::LoginNeeded(reason.cloned()));
        }
        let entry = logins.get_or_add(now, self.key, &spec.label);
        entry.is_unattended = true;
        entry.last_used = now;
        if let LoginPhase::PasswordRejected(error) = &entry.phase {
            self.effects.save(SaveUrgency::AtExit);
            return Err(Decision::Fail(error.clone()));
        }
        Err(self.wait_for_task(entry, TaskKind::LogIn))
    }

    /// Starts a task that may give the caller a login, unless one is running or has just failed.
    fn wait_for_task(&mut self, entry: &mut LoginEntry, kind: TaskKind) -> Decision {
        if entry.task.is_some() {
            return Decision::Wait(None);
        }
        let backoff = match kind {
            TaskKind::VerifyLogin => entry.refusal().or(entry.backoff.as_ref()),
            _ => entry.backoff.as_ref(),
        };
        match self.input.retry(backoff, entry.throttled_until) {
            Retry::Now => {}
            Retry::At(time) => return Decision::Wait(Some(time)),
            Retry::Fail(error) => {
                // A person may retry early what failed before this call, if it may work now.
                let is_worth_retrying = backoff.is_some_and(|last| {
                    let may_pass =
                        last.error.is_transient() || matches!(kind, TaskKind::VerifyLogin);
                    may_pass && !self.input.waited_for(last.failed_at)
                });
                if !is_worth_retrying {
                    return Decision::Fail(error);
                }
                if let Err(decision) = self.early_tries.claim(self.input, error) {
                    return decision;
                }
            }
        }
        logins::start_task(entry, self.input.now, self.key, kind, self.effects);
        Decision::Wait(None)
    }
}

/// Decides about the lease of one call whose login, if it needs one, is active.
pub struct LeaseDecider<'a> {
    pub input: DecisionInput<'a>,
    pub entry: &'a mut LeaseEntry,
    pub login: Option<&'a LoginEntry>,
    pub early_tries: &'a mut EarlyTries,
    pub tasks: &'a mut Tasks,
}

impl LeaseDecider<'_> {
    pub fn decide(mut self) -> Decision {
        if !self.input.can_be_served(self.entry) {
            return self.decide_without_token();
        }
        if let Some(check) = self.entry.unsaved_state.checking
            && self.input.now < check.callers_wait_until
        {
            return Decision::Wait(Some(check.callers_wait_until));
        }
        self.renew_before_serving().unwrap_or_else(|| self.serve())
    }

    /// Decides for the background process that runs a wrapped plugin again.
    pub fn decide_background_renewal(self) -> RenewalDecision {
        let DecisionInput { now, spec, .. } = self.input;
        let Some(token) = &self.entry.token else { return RenewalDecision::NotNeeded };
        let was_renewed_meanwhile = self.input.waited_for(token.received_at);
        if was_renewed_meanwhile || self.entry.unsaved_state.issuing.is_some() {
            return RenewalDecision::NotNeeded;
        }
        let due = Backoff::postpone(self.entry.backoff.as_ref(), token.renew_at);
        if now < due {
            return RenewalDecision::Wait(due);
        }
        RenewalDecision::RunPlugin(self.entry.start_issue(now, spec.key, self.login, self.tasks))
    }

    /// If the token is near its expiry, makes the caller wait briefly for a renewal. `None` means
    /// that the current token should be served now.
    fn renew_before_serving(&mut self) -> Option<Decision> {
        let DecisionInput { now, spec, caller } = self.input;
        let token = self.entry.token.as_ref()?;
        let is_fresh = now <= token.fresh_until || self.input.waited_for(token.received_at);
        if is_fresh || !token.is_worth_renewing(self.login) {
            return None;
        }
        // An export starts no background renewal, so it retries a wrapped plugin itself.
        let retries_plugin = spec.exported.is_some()
            && spec.issued_in == IssuedIn::Caller
            && caller.capabilities.can_run_plugin;
        if let Some(last) = &self.entry.backoff
            && (!retries_plugin || now < last.retry_at)
        {
            // While renewal is failing, serve the old token. The exception is a renewal that only
            // lacks a parent credential, which this caller can get.
            let caller_can_help = last.error.kind == ErrorKind::ParentNeeded
                && caller.capabilities != Capabilities::NONE;
            if !caller_can_help {
                return None;
            }
            if self.input.waited_for(last.failed_at) {
                return Some(Decision::Fail(last.error.clone()));
            }
        }
        if let Some(issue) = self.entry.unsaved_state.issuing {
            let deadline = self.input.renewal_deadline(token, issue.started_at);
            return (now < deadline).then_some(Decision::Wait(Some(deadline)));
        }
        if now < self.issue_throttled_until() {
            return None;
        }
        let deadline = self.input.renewal_deadline(token, now);
        Some(self.issue(Some(deadline)))
    }

    /// Decides when there is no token that lasts as long as the caller needs.
    fn decide_without_token(&mut self) -> Decision {
        let input = self.input;
        let login_ends_at = self.login.and_then(LoginEntry::ends_at);
        if let Err(error) = input.check_min_ttl(self.entry, login_ends_at) {
            return Decision::Fail(error);
        }
        if self.entry.unsaved_state.issuing.is_some() {
            return Decision::Wait(None);
        }
        let mut backoff = self.entry.backoff.as_ref();
        let has_tried = backoff.is_some_and(|last| input.waited_for(last.failed_at));
        // Each new caller may run a wrapped plugin again, as the user may just have fixed it.
        if input.spec.issued_in == IssuedIn::Caller && !has_tried {
            backoff = None;
        }
        match input.retry(backoff, self.issue_throttled_until()) {
            Retry::Now => self.issue(None),
            Retry::At(time) => Decision::Wait(Some(time)),
            Retry::Fail(error) if has_tried => {
                self.early_tries.note_failure(input);
                Decision::Fail(error)
            }
            Retry::Fail(error) => match self.early_tries.claim(input, error) {
                Ok(()) => self.issue(None),
                Err(decision) => decision,
            },
        }
    }

    /// Starts issuing a token, in the daemon or in this caller.
    fn issue(&mut self, wait_until: Option<Timestamp>) -> Decision {
        let DecisionInput { now, spec, caller } = self.input;
        if spec.issued_in == IssuedIn::Caller && !caller.capabilities.can_run_plugin {
            return Decision::HandOver;
        }
        let task = self.entry.start_issue(now, spec.key, self.login, self.tasks);
        match spec.issued_in {
            IssuedIn::Daemon => Decision::Wait(wait_until),
            IssuedIn::Caller => Decision::RunPlugin(task),
        }
    }

    fn serve(&mut self) -> Decision {
        let DecisionInput { now, spec, caller } = self.input;
        let start_renewal =
            spec.issued_in == IssuedIn::Caller && self.entry.claim_background_renewal(now);
        self.entry.unsaved_state.was_served = true;
        let token = self.entry.token.as_mut().expect("`decide` found a token");
        let expires_at = token.printed_expiry(now, spec);
        if let Some(pid) = caller.parent_pid {
            token.remember_parent_pid(pid);
            if spec.repeat_means_refused {
                let calls = &mut self.entry.unsaved_state.repeated_calls;
                calls.note_served(pid, &token.lease.id, expires_at);
            }
        }
        Decision::Serve { lease: token.lease.clone(), expires_at, start_renewal }
    }

    /// A `Retry-After` from checking a wrapped plugin's token does not delay running that plugin.
    fn issue_throttled_until(&self) -> Timestamp {
        match self.input.spec.issued_in {
            IssuedIn::Daemon => self.entry.throttled_until(self.login),
            IssuedIn::Caller => self.login.map(|login| login.throttled_until).unwrap_or_default(),
        }
    }
}
