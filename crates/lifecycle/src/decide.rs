//! What to do for a caller that asks for a credential.

use kubecred_protocol::{Capabilities, Error, ErrorKind, IssuedIn, Key, LeaseSpec, Timestamp};

use crate::backoff::Backoff;
use crate::decision::{Caller, Decision, LoginUnavailable, RenewalDecision};
use crate::decision_input::DecisionInput;
use crate::login_entry::{LoginEntry, LoginPhase, TIME_LIMIT_REACHED};
use crate::logins::EndedBy;
use crate::state::{Lifecycle, SaveUrgency};
use crate::task::TaskKind;

impl Lifecycle {
    /// Counts a request as a use of its login and lease. Starts a check if the last check is stale
    /// or the same parent process called again. Call this once for each request, before
    /// [`Self::decide`].
    pub fn record_use(&mut self, now: Timestamp, spec: &LeaseSpec, caller: &Caller) {
        if self.use_login(now, spec, caller).is_err() {
            return;
        }
        self.lease_entry(now, spec).last_used = now;
        self.check_for_call(DecisionInput { now, spec, caller });
        self.reschedule_lease(now, spec.key);
    }

    /// Decides what to do for a caller now. After [`Decision::Wait`], call this again.
    pub fn decide(&mut self, now: Timestamp, spec: &LeaseSpec, caller: &Caller) -> Decision {
        let input =
            DecisionInput { now, spec, caller: &self.adjust_for_clock_change(now, *caller) };
        if spec.owning_export().is_some_and(|id| self.ended_exports.contains(id)) {
            return Decision::Fail(Error::permanent("the export has ended"));
        }
        if let Err(unavailable) = self.require_login(input) {
            let may_be_person = matches!(unavailable, LoginUnavailable::Failed(_))
                && caller.capabilities.can_hand_over
                && self.may_log_in_early(input);
            return if may_be_person { Decision::HandOver } else { unavailable.into() };
        }
        let entry = self.lease_entry(now, spec);
        let has_token = entry.token.as_ref().is_some_and(|token| token.lasts(now, spec.min_ttl));
        let decision = match entry.unsaved_state.checking {
            _ if !has_token => self.decide_without_token(input),
            Some((_, wait_until)) if now < wait_until => Decision::Wait(Some(wait_until)),
            _ => self.renew_before_serving(input).unwrap_or_else(|| self.serve(input)),
        };
        self.reschedule_lease(now, spec.key);
        decision
    }

    /// Decides for the background process that a [`Decision::Serve`] asked a caller to start.
    pub fn decide_background_renewal(
        &mut self,
        now: Timestamp,
        spec: &LeaseSpec,
        caller: &Caller,
    ) -> RenewalDecision {
        let input =
            DecisionInput { now, spec, caller: &self.adjust_for_clock_change(now, *caller) };
        if spec.issued_in == IssuedIn::Daemon || self.require_login(input).is_err() {
            return RenewalDecision::NotNeeded;
        }
        let entry =
            self.leases.get(&spec.key).filter(|entry| entry.unsaved_state.issuing.is_none());
        let due = entry.and_then(|entry| {
            let token = entry.token.as_ref().filter(|it| !input.waited_for(it.received_at))?;
            Some(Backoff::postpone(entry.backoff.as_ref(), token.renew_at))
        });
        let decision = match due {
            None => RenewalDecision::NotNeeded,
            Some(due) if now < due => RenewalDecision::Wait(due),
            Some(_) => {
                // Sets `issued_in`, which `start_issue` reads and a restart forgets.
                self.lease_entry(now, spec);
                RenewalDecision::RunPlugin(self.start_issue(now, spec.key))
            }
        };
        self.reschedule_lease(now, spec.key);
        decision
    }

    /// Records a use of the login of `spec`, but not of the lease. Fails if the login is inactive.
    pub fn use_login(
        &mut self,
        now: Timestamp,
        spec: &LeaseSpec,
        caller: &Caller,
    ) -> Result<(), LoginUnavailable> {
        self.require_login(DecisionInput { now, spec, caller })?;
        let Some(key) = spec.login_key() else { return Ok(()) };
        let Some(entry) = self.logins.get_mut(&key) else { return Ok(()) };
        entry.last_used = now;
        // A crash loses an unsaved `last_used`, and the login then reaches its idle limit early.
        // Save often enough that at most 5% of the limit is lost.
        let idle_limit = entry.active().and_then(|login| login.renewal?.idle_limit);
        if idle_limit.is_some_and(|limit| now > entry.saved_last_used + limit / 20) {
            entry.saved_last_used = now;
            self.mark_unsaved(SaveUrgency::Soon);
        }
        self.mark_unsaved(SaveUrgency::AtExit);
        self.reschedule_login(now, key);
        Ok(())
    }

    /// Succeeds if no login is needed, or the login is active and has the right trust settings.
    fn require_login(&mut self, input: DecisionInput) -> Result<(), LoginUnavailable> {
        let Some(key) = input.spec.login_key() else { return Ok(()) };
        self.reschedule_login(input.now, key);
        if self.logins.get(&key).is_some_and(|it| it.clock.is_lapsed && it.clock.needs_issue_time) {
            return Err(self.wait_for_login_task(key, input, TaskKind::ReadIssueTime));
        }
        let reason = match self.logins.get(&key).map(|entry| &entry.phase) {
            Some(LoginPhase::Active { login, .. }) => {
                return input.check_trust(login).map_err(LoginUnavailable::Failed);
            }
            _ if input.is_unattended() => return Err(self.log_in_unattended(key, input)),
            Some(LoginPhase::Ended { reason, .. }) => Some(reason.clone()),
            _ => None,
        };
        Err(LoginUnavailable::Needed(reason))
    }

    /// Starts to log in with the caller's secret, unless that is in progress or has just failed.
    fn log_in_unattended(&mut self, key: Key, input: DecisionInput) -> LoginUnavailable {
        let entry = self.logins.entry(key).or_insert_with(|| LoginEntry {
            is_unattended: true,
            ..LoginEntry::new(input.now, &input.spec.label, &mut self.random)
        });
        entry.last_used = input.now;
        if let LoginPhase::PasswordRejected(error) = &entry.phase {
            self.unsaved = self.unsaved.max(SaveUrgency::AtExit);
            return LoginUnavailable::Failed(error.clone());
        }
        self.wait_for_login_task(key, input, TaskKind::LogIn)
    }

    /// Starts a task that may give the caller a login, unless one is running or has just failed.
    fn wait_for_login_task(
        &mut self,
        key: Key,
        input: DecisionInput,
        kind: TaskKind,
    ) -> LoginUnavailable {
        let entry = &self.logins[&key];
        if entry.task.is_none() {
            match input.retry_time(entry.backoff.as_ref(), entry.throttled_until) {
                Ok(None) => self.start_login_task(input.now, key, kind),
                Ok(until) => return LoginUnavailable::Wait(until),
                Err(_) if input.caller.capabilities.can_prompt && self.may_log_in_early(input) => {
                    self.early_tries.record(input);
                    self.start_login_task(input.now, key, kind);
                }
                Err(error) => return LoginUnavailable::Failed(error),
            }
        }
        LoginUnavailable::Wait(None)
    }

    /// Whether a person may retry a login task that failed before this call.
    fn may_log_in_early(&self, input: DecisionInput) -> bool {
        let entry = input.spec.login_key().and_then(|key| self.logins.get(&key));
        let backoff = entry.filter(|it| it.active().is_none()).and_then(|it| it.backoff.as_ref());
        backoff.is_some_and(|it| it.error.is_transient() && !input.waited_for(it.failed_at))
            && self.early_tries.allows(input)
    }

    /// If the token is near its expiry, makes the caller wait briefly for a renewal. `None` means
    /// that the current token should be served now.
    fn renew_before_serving(&mut self, input: DecisionInput) -> Option<Decision> {
        let DecisionInput { now, spec, caller } = input;
        let entry = self.leases.get(&spec.key)?;
        let token = entry.token.as_ref()?;
        let is_fresh = now <= token.fresh_until || input.waited_for(token.received_at);
        if is_fresh || !token.is_worth_renewing(self.login_ends_at(spec.login_key())) {
            return None;
        }
        // An export starts no background renewal, so it retries a wrapped plugin itself.
        let retries_plugin = spec.exported.is_some()
            && spec.issued_in == IssuedIn::Caller
            && caller.capabilities.can_run_plugin;
        let backoff = entry.backoff.as_ref().filter(|it| !retries_plugin || now < it.retry_at);
        if let Some(Backoff { error, failed_at, .. }) = backoff {
            // While renewal is failing, serve the old token. The exception is a renewal that only
            // lacks a parent credential, which this caller can get.
            if error.kind != ErrorKind::ParentNeeded || caller.capabilities == Capabilities::NONE {
                return None;
            } else if input.waited_for(*failed_at) {
                return Some(Decision::Fail(error.clone()));
            }
        }
        if let Some((_, started_at)) = entry.unsaved_state.issuing {
            let deadline = input.renewal_deadline(token, started_at);
            return (now < deadline).then_some(Decision::Wait(Some(deadline)));
        }
        let deadline = input.renewal_deadline(token, now);
        (now >= self.issue_throttled_until(spec)).then(|| self.issue(input, Some(deadline)))
    }

    /// Decides when there is no token that lasts as long as the caller needs.
    fn decide_without_token(&mut self, input: DecisionInput) -> Decision {
        let DecisionInput { now, spec, caller } = input;
        let login = spec.login_key().and_then(|key| self.logins.get_key_value(&key));
        if let Some((&key, _)) = login.filter(|(_, login)| input.needs_new_login(login)) {
            self.end_login(now, key, TIME_LIMIT_REACHED.into(), EndedBy::LocalClock);
            return self.decide(now, spec, caller);
        }
        let entry = &self.leases[&spec.key];
        if let Err(error) = input.check_min_ttl(entry, self.login_ends_at(spec.login_key())) {
            return Decision::Fail(error);
        }
        if entry.unsaved_state.issuing.is_some() {
            return Decision::Wait(None);
        }
        // Each new caller may run a wrapped plugin again, as the user may just have fixed it.
        let backoff = entry.backoff.as_ref().filter(|backoff| {
            spec.issued_in == IssuedIn::Daemon || input.waited_for(backoff.failed_at)
        });
        let has_tried = backoff.is_some_and(|backoff| input.waited_for(backoff.failed_at));
        match input.retry_time(backoff, self.issue_throttled_until(spec)) {
            Ok(None) => self.issue(input, None),
            Ok(until) => Decision::Wait(until),
            Err(error) if has_tried => {
                self.early_tries.note_failure(input);
                Decision::Fail(error)
            }
            Err(error) if !self.early_tries.allows(input) => Decision::Fail(error),
            Err(_) if caller.capabilities.can_prompt => {
                self.early_tries.record(input);
                self.issue(input, None)
            }
            // Only `kubecred` finds out whether there is a terminal.
            Err(_) => Decision::HandOver,
        }
    }

    /// Starts issuing a token, in the daemon or in this caller.
    fn issue(&mut self, input: DecisionInput, wait_until: Option<Timestamp>) -> Decision {
        let DecisionInput { now, spec, caller } = input;
        if spec.issued_in == IssuedIn::Caller && !caller.capabilities.can_run_plugin {
            return Decision::HandOver;
        }
        let task = self.start_issue(now, spec.key);
        match spec.issued_in {
            IssuedIn::Daemon => Decision::Wait(wait_until),
            IssuedIn::Caller => Decision::RunPlugin(task),
        }
    }

    fn serve(&mut self, DecisionInput { now, spec, caller }: DecisionInput) -> Decision {
        let entry = self.lease_entry(now, spec);
        let start_renewal =
            spec.issued_in == IssuedIn::Caller && entry.claim_background_renewal(now);
        entry.unsaved_state.was_served = true;
        let token = entry.token.as_mut().expect("`decide` found a token");
        if let Some(pid) = caller.parent_pid {
            token.remember_parent_pid(pid);
        }
        let expires_at = token.printed_expiry(now, spec);
        Decision::Serve { lease: token.lease.clone(), expires_at, start_renewal }
    }

    /// A `Retry-After` from checking a wrapped plugin's token does not delay running that plugin.
    fn issue_throttled_until(&self, spec: &LeaseSpec) -> Timestamp {
        match spec.issued_in {
            IssuedIn::Daemon => self.lease_throttled_until(spec.key),
            IssuedIn::Caller => self.login_throttled_until(spec.login_key()),
        }
    }
}
