//! The [`Lifecycle`]: it passes each event to the parts that own the state, and keeps those parts
//! consistent with each other.

use std::time::Duration;

use kubecred_protocol::requests::ExportAction;
use kubecred_protocol::{
    Error, ErrorKind, IssuedIn, Key, Label, LeaseSpec, Login, NewRevocation, Result,
    RevocationReason, Selection, Timestamp,
};

use crate::approvals::Approvals;
use crate::clock::{Shift, ShiftTimes, shift_every_field};
use crate::consent::Consent;
use crate::decide::{LeaseDecider, LoginDecider};
use crate::decision::{Caller, Decision, LockResponse, RenewalDecision};
use crate::decision_input::DecisionInput;
use crate::early_tries::EarlyTries;
use crate::effects::{Effects, Notice, SaveUrgency};
use crate::exports::Exports;
use crate::guards::Guards;
use crate::issued_tokens::{IssuedTokens, token_of};
use crate::leases::Leases;
use crate::login_entry::{LoginEntry, TIME_LIMIT_REACHED};
use crate::login_prompts::{FailedAttempt, LoginPrompts};
use crate::logins::Logins;
use crate::retry_after;
use crate::revocations::Revocations;
use crate::revoker::{LoggedOut, Revoker};
use crate::snapshot::Snapshot;
use crate::task::{Task, TaskId, TaskKind, TaskOutput, error_of};
use crate::timers::{earliest, is_due};
use crate::view::View;

/// All logins and leases, and the tasks that they need.
#[derive(Default)]
pub struct Lifecycle {
    logins: Logins,
    leases: Leases,
    issued: IssuedTokens,
    exports: Exports,
    prompts: LoginPrompts,
    guards: Guards,
    approvals: Approvals,
    /// Set if there is no daemon, so that approvals pass from one command to the next. A daemon
    /// neither saves nor restores them: after a restart it asks again.
    pub stores_approvals: bool,
    early_tries: EarlyTries,
    effects: Effects,
    /// What the clock read just after it was last set back.
    clock_set_back_at: Timestamp,
}

shift_every_field! {
    Lifecycle: logins, leases, issued, exports, prompts, guards, approvals, stores_approvals,
    early_tries, effects, clock_set_back_at
}

/// Calls for a credential.
impl Lifecycle {
    /// Counts a request as a use of its login and lease. Starts a check if the last check is stale
    /// or the same parent process called again. Call this once for each request, before
    /// [`Self::decide`].
    pub fn record_use(&mut self, now: Timestamp, spec: &LeaseSpec, caller: &Caller) {
        if let Some(id) = spec.owning_export() {
            self.exports.record_use(now, id);
        }
        if self.use_login(now, spec, caller).is_ok() {
            let input = DecisionInput { now, spec, caller };
            self.leases.record_use(input, &self.logins, &mut self.effects);
            self.leases.reschedule(now, spec.key, &self.logins, &mut self.effects);
        }
    }

    /// Records a use of the login of `spec`, but not of the lease. If the login is not active, the
    /// error says what to tell the caller.
    pub fn use_login(
        &mut self,
        now: Timestamp,
        spec: &LeaseSpec,
        caller: &Caller,
    ) -> Result<(), Decision> {
        self.require_login(DecisionInput { now, spec, caller })?;
        if let Some(key) = spec.login_key() {
            self.logins.record_use(now, key, &mut self.effects);
            self.reschedule_login(now, key);
        }
        Ok(())
    }

    /// Decides what to do for a caller now. After [`Decision::Wait`], call this again.
    pub fn decide(&mut self, now: Timestamp, spec: &LeaseSpec, caller: &Caller) -> Decision {
        let input = DecisionInput { now, spec, caller: &self.correct_arrival(now, *caller) };
        if spec.owning_export().is_some_and(|id| self.exports.has_ended(id)) {
            return Decision::Fail(Error::permanent("the export has ended"));
        }
        if let Err(decision) = self.require_login(input) {
            return decision;
        }
        if let Some(key) = spec.login_key()
            && self.logins.get(key).is_some_and(|login| input.needs_new_login(login))
            && !self.leases.get(spec.key).is_some_and(|entry| input.can_be_served(entry))
        {
            self.logins.stop_by_local_clock(now, key, TIME_LIMIT_REACHED, &mut self.effects);
            return self.decide(now, spec, caller);
        }
        let decision = self.lease_decider(input).decide();
        self.leases.reschedule(now, spec.key, &self.logins, &mut self.effects);
        decision
    }

    /// Decides for the background process that a [`Decision::Serve`] asked a caller to start.
    pub fn decide_background_renewal(
        &mut self,
        now: Timestamp,
        spec: &LeaseSpec,
        caller: &Caller,
    ) -> RenewalDecision {
        let input = DecisionInput { now, spec, caller: &self.correct_arrival(now, *caller) };
        if spec.issued_in == IssuedIn::Daemon
            || self.require_login(input).is_err()
            || self.leases.get(spec.key).is_none()
        {
            return RenewalDecision::NotNeeded;
        }
        let decision = self.lease_decider(input).decide_background_renewal();
        self.leases.reschedule(now, spec.key, &self.logins, &mut self.effects);
        decision
    }

    fn require_login(&mut self, input: DecisionInput) -> Result<(), Decision> {
        let Some(key) = input.spec.login_key() else { return Ok(()) };
        self.reschedule_login(input.now, key);
        let Self { logins, early_tries, effects, .. } = self;
        LoginDecider { input, key, early_tries, effects }.require_active(logins)
    }

    fn lease_decider<'a>(&'a mut self, input: DecisionInput<'a>) -> LeaseDecider<'a> {
        LeaseDecider {
            input,
            entry: self.leases.get_or_add(input.now, input.spec),
            login: self.logins.get(input.spec.login_key()),
            early_tries: &mut self.early_tries,
            tasks: &mut self.effects.tasks,
        }
    }
}

/// Tasks and their results.
impl Lifecycle {
    /// The next task for the daemon to run. Pass its result to [`Self::complete`].
    pub fn poll_task(&mut self) -> Option<Task> {
        self.effects.tasks.poll()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.effects.notices)
    }

    pub fn running_tasks(&self) -> impl Iterator<Item = &Task> {
        self.effects.tasks.running()
    }

    /// Applies the result of a task, whether the daemon or a caller ran it.
    pub fn complete(&mut self, now: Timestamp, id: TaskId, mut result: Result<TaskOutput>) {
        let Some(running) = self.effects.tasks.finish(id) else { return };
        let task = &running.task;
        self.effects.save(SaveUrgency::AtExit);
        if let Ok(output) = &mut result {
            running.correct_times(output);
        }
        // Found first, because the result may replace the login that the task used.
        let held_login_key = self.logins.key_if_still_held(task);
        let mut refusal = None;
        let mut unpaused = Vec::new();
        match error_of(&mut result) {
            Some(error) if error.kind == ErrorKind::LoginEnded => refusal = Some(error.clone()),
            Some(error) => retry_after::start(now, task, error, &mut self.logins, &mut self.leases),
            None if running.ignores_retry_after => {
                unpaused = retry_after::end(task, &mut self.logins, &mut self.leases);
            }
            None => {}
        }
        let Self { logins, leases, effects, .. } = self;
        match &task.kind {
            TaskKind::LogIn | TaskKind::RenewLogin | TaskKind::VerifyLogin => {
                logins.complete(now, &running, result, effects);
            }
            TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                leases.complete_check(now, task, result, effects);
            }
            TaskKind::Revoke(_) => logins.revocations.complete(now, id, result, effects),
            TaskKind::Issue { .. } => self.complete_issue(now, task, held_login_key, result),
        }
        if let Some(error) = refusal
            && let Some(key) = held_login_key
        {
            self.logins.record_refusal(now, key, error, &mut self.effects);
        }
        self.retry_leases_now(now, unpaused);
        self.reschedule_after(now, task);
    }

    /// Drops the task of a caller that disconnected, so that another caller can take over.
    pub fn abandon(&mut self, now: Timestamp, id: TaskId) {
        let Some(running) = self.effects.tasks.finish(id) else { return };
        self.leases.abandon_issue(&running.task);
        self.reschedule_after(now, &running.task);
    }

    /// Stops serving a login that the server refused outside any task, unless it has been replaced.
    pub fn record_refusal(&mut self, now: Timestamp, key: Key, login: &Login, error: Error) {
        if self.logins.get(key).is_some_and(|entry| entry.holds(login)) {
            self.logins.record_refusal(now, key, error, &mut self.effects);
            self.reschedule_login(now, key);
        }
    }

    /// `held_login_key` is `None` if the task used no login, or one that is no longer held.
    fn complete_issue(
        &mut self,
        now: Timestamp,
        task: &Task,
        held_login_key: Option<Key>,
        result: Result<TaskOutput>,
    ) {
        let Self { logins, leases, issued, effects, .. } = self;
        let (lease, renewed_login) = match result {
            Ok(TaskOutput::Issued(output)) => (output.lease, output.renewed_login),
            Ok(_) => (Err(Error::permanent("the source gave no credential")), None),
            Err(error) => (Err(error), None),
        };
        if let Some(login) = renewed_login {
            logins.accept_renewed(now, task, login, effects);
        }
        if let Ok(lease) = &lease {
            if let Some(login) = logins.get_mut(held_login_key) {
                login.without_lease_since = None;
            }
            // A lease with its login's id is the login's own token, which the caller may own.
            if let Some(login_key) = task.login_key
                && task.login.as_ref().is_some_and(|login| login.id != lease.id)
            {
                if !logins.revocations.add_late_lease(task, token_of(lease)) {
                    let export_id =
                        leases.get(task.key).and_then(|entry| entry.owning_export.clone());
                    issued.record(login_key, lease, export_id);
                }
                effects.save(SaveUrgency::Soon);
            }
        }
        let used_old_login = task.login.is_some() && held_login_key.is_none();
        leases.complete_issue(now, task, lease, used_old_login, effects);
    }
}

/// Deadlines and the clock.
impl Lifecycle {
    /// When to call [`Self::handle_timeout`]. `None` means that there is nothing to wake up for.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        earliest([
            self.logins.timers.next_work(),
            self.leases.timers.next_work(),
            self.logins.revocations.next_deadline(),
            self.exports.next_deadline(),
        ])
    }

    /// Starts the tasks that are due, and removes what has expired.
    pub fn handle_timeout(&mut self, now: Timestamp) {
        for id in self.exports.take_silent(now) {
            self.revoker(now).end_export(&id);
        }
        for key in self.logins.timers.due(now) {
            self.reschedule_login(now, key);
        }
        for key in self.leases.timers.due(now) {
            self.reschedule_lease(now, key);
        }
        self.logins.start_due_revocations(now, &mut self.effects);
    }

    /// The wall clock has been set back by `by`. Moves all recorded times with it.
    pub fn set_clock_back(&mut self, now: Timestamp, by: Duration) {
        if !by.is_zero() {
            self.shift(Shift::back(by));
            self.effects.tasks.note_clock_set_back(by);
            self.logins.note_clock_set_back(now, by);
            self.clock_set_back_at = now;
            // Save now: after a restart, nothing would show that the stored times are too late.
            self.effects.save(SaveUrgency::Now);
        }
        for key in self.logins.keys_where(|_, _| true) {
            self.reschedule_login(now, key);
        }
        for key in self.leases.keys_where(|_, _| true) {
            self.reschedule_lease(now, key);
        }
        self.logins.start_due_revocations(now, &mut self.effects);
    }

    /// The wall clock has run ahead of the monotonic one: it was set forward, or the machine slept.
    pub fn note_clock_jump(&mut self) {
        self.logins.note_clock_jump();
        self.exports.note_clock_jump();
    }

    /// Corrects an arrival time in the future, which was read before the clock was set back.
    fn correct_arrival(&self, now: Timestamp, mut caller: Caller) -> Caller {
        if caller.arrived_at > now {
            caller.arrived_at = self.clock_set_back_at.min(now);
        }
        caller
    }

    /// Does the work that is due for a login. This is also where a login that is no longer active
    /// loses its leases, whatever stopped it.
    fn reschedule_login(&mut self, now: Timestamp, key: Key) {
        self.logins.reschedule(now, key, &mut self.effects);
        let removable_at = self.logins.get(key).and_then(LoginEntry::removable_at);
        if is_due(removable_at, now) && !self.leases.has_token_of_login(now, key) {
            self.logins.remove(key);
            self.effects.save(SaveUrgency::Soon);
        }
        if self.logins.get(key).and_then(LoginEntry::active).is_some() {
            self.prompts.reported_missing.remove(&key);
        } else {
            self.leases.remove_of_login(key);
        }
        self.logins.start_due_revocations(now, &mut self.effects);
    }

    /// The login comes first, because a lease must not be renewed from a login that has ended.
    fn reschedule_lease(&mut self, now: Timestamp, key: Key) {
        if let Some(login_key) = self.leases.get(key).and_then(|lease| lease.login_key) {
            self.reschedule_login(now, login_key);
        }
        self.leases.reschedule(now, key, &self.logins, &mut self.effects);
    }

    fn reschedule_after(&mut self, now: Timestamp, task: &Task) {
        if let Some(login_key) = task.login_key {
            self.reschedule_login(now, login_key);
        }
        for key in task.keys() {
            self.leases.reschedule(now, key, &self.logins, &mut self.effects);
        }
    }

    /// Ends the backoff of these leases, because the cause of their failures has gone.
    fn retry_leases_now(&mut self, now: Timestamp, keys: Vec<Key>) {
        for key in keys {
            if let Some(lease) = self.leases.get_mut(key) {
                lease.backoff = None;
            }
            self.reschedule_lease(now, key);
        }
    }
}

/// Logging in and out.
impl Lifecycle {
    /// Asks to prompt for a login during a credential request.
    pub fn request_login_lock(
        &mut self,
        now: Timestamp,
        key: Key,
        label: &Label,
        caller: &Caller,
    ) -> LockResponse {
        let caller = self.correct_arrival(now, *caller);
        self.prompts.request_lock(now, key, label, &caller)
    }

    /// Takes the lock, if it is free, for an explicit `kubecred login`. Earlier failed attempts do
    /// not delay it.
    pub fn try_lock_login(&mut self, key: Key, label: &Label) -> bool {
        self.prompts.try_lock(key, label)
    }

    /// Releases the lock after a failed attempt. No `error` means that the caller disconnected.
    pub fn release_login_lock(
        &mut self,
        now: Timestamp,
        key: Key,
        parent_pid: Option<u32>,
        error: Option<Error>,
    ) {
        self.prompts.release_lock(key, FailedAttempt { at: now, parent_pid, error });
    }

    /// Records that a caller which cannot prompt needed this login. The user is notified once.
    pub fn note_missing_login(&mut self, key: Key, label: &Label) {
        self.prompts.report_missing(key, label, &mut self.effects);
    }

    /// Lets the next [`Self::note_missing_login`] notify the user again.
    pub fn forget_missing_login(&mut self, key: Key) {
        self.prompts.reported_missing.remove(&key);
        self.effects.save(SaveUrgency::AtExit);
    }

    /// Stores an interactive login and releases its lock. The last login's leases are kept if the
    /// user and the trust settings are the same.
    pub fn log_in(&mut self, now: Timestamp, key: Key, label: &Label, login: Login) {
        // A caller sends its login again if the daemon was silent for a while. Storing it again
        // would abandon the running replacement of its first token, and start another.
        if let Some(active) = self.logins.get(key).and_then(LoginEntry::active)
            && login.replacement.is_some()
            && (&active.id, active.replacement) == (&login.id, login.replacement)
        {
            return;
        }
        match self.logins.get(key).and_then(LoginEntry::identity_and_trust) {
            // The new login cannot revoke another user's leases later, so log that user out now.
            Some((identity, _)) if identity != login.identity => {
                drop(self.revoker(now).log_out_login(key));
            }
            Some((_, trust)) if trust == login.trust => {}
            Some(_) | None => self.leases.remove_of_login(key),
        }
        self.logins.get_or_add(now, key, label);
        self.logins.log_in(now, key, login.clone(), &mut self.effects);
        self.revoke_outlasting_leases(now, key, label, login);
        self.prompts.forget_attempts(&key);
        self.reschedule_login(now, key);
        let kept = self.leases.keys_where(|_, lease| lease.login_key == Some(key));
        for lease_key in &kept {
            if let Some(lease) = self.leases.get_mut(*lease_key) {
                lease.unsaved_state.predates_login = true;
            }
        }
        self.retry_leases_now(now, kept);
    }

    /// Revokes the last login's leases that would outlast the time limit of `login`.
    fn revoke_outlasting_leases(&mut self, now: Timestamp, key: Key, label: &Label, login: Login) {
        let Some(end) = login.required_expiry() else { return };
        let tokens = self.issued.outlasting(key, end);
        if tokens.is_empty() {
            return;
        }
        let ids: Vec<_> = tokens.iter().map(|token| token.id.clone()).collect();
        self.drop_tokens(now, &ids);
        let reason = RevocationReason::Discarded;
        self.revoke(now, key, label, NewRevocation { login, reason, tokens });
    }

    /// Stops serving the selected logins and leases at once, and starts revoking them. `only`
    /// narrows the selection to one login, since the logins of CI jobs can share a label.
    pub fn log_out(
        &mut self,
        now: Timestamp,
        selection: &Selection,
        only: Option<Key>,
    ) -> Vec<LoggedOut> {
        self.revoker(now).log_out(selection, only)
    }

    /// Queues tokens that a source has discarded or lost. They belong to the login with `key`.
    pub fn revoke(
        &mut self,
        now: Timestamp,
        key: Key,
        label: &Label,
        new: NewRevocation,
    ) -> TaskId {
        self.revoker(now).queue_discarded(key, label, new)
    }

    pub fn cancel_revocations(&mut self, selection: &Selection) {
        self.logins
            .revocations
            .cancel(|pending| selection.matches(&pending.label), &mut self.effects);
    }

    /// Forgets leases without revoking them, and returns how many had a token.
    pub fn drop_leases(&mut self, selection: &Selection) -> usize {
        self.effects.save(SaveUrgency::Now);
        self.leases.remove(|lease| selection.matches(&lease.label)).len()
    }

    /// Drops the lease of `key` if it was received before `time`. Returns whether it was dropped.
    pub fn drop_lease_received_before(&mut self, key: Key, time: Timestamp) -> bool {
        let Some(entry) = self.leases.get_mut(key) else { return false };
        entry.token.take_if(|token| token.received_at < time).is_some()
    }

    /// Stops serving the tokens with these ids, which have been deleted at their server.
    pub fn drop_tokens(&mut self, now: Timestamp, token_ids: &[String]) {
        self.issued.forget(|token| token_ids.contains(&token.id));
        for key in self.leases.drop_revoked(token_ids, &mut self.effects) {
            self.reschedule_lease(now, key);
        }
    }

    fn revoker(&mut self, now: Timestamp) -> Revoker<'_> {
        let Self { logins, leases, issued, prompts, effects, .. } = self;
        Revoker { now, logins, leases, issued, prompts, effects }
    }
}

/// Exports, which have tokens of their own.
impl Lifecycle {
    /// Returns the revocations that [`ExportAction::Revoke`] starts.
    pub fn update_export(
        &mut self,
        now: Timestamp,
        id: &str,
        action: ExportAction,
    ) -> Vec<LoggedOut> {
        match action {
            ExportAction::Continue => self.continue_export(now, id),
            ExportAction::StopRenewals => {
                self.leases.remove_of_export(id);
                self.continue_export(now, id);
                self.effects.save(SaveUrgency::Now);
            }
            ExportAction::Keep => {
                self.exports.end(id);
                self.leases.remove_of_export(id);
                self.issued.release_from_export(id);
                self.effects.save(SaveUrgency::Now);
            }
            ExportAction::Revoke => {
                self.exports.end(id);
                return self.revoker(now).end_export(id);
            }
        }
        Vec::new()
    }

    /// A running export is a use of its logins, which must be there to revoke its tokens.
    fn continue_export(&mut self, now: Timestamp, id: &str) {
        self.exports.record_use(now, id);
        for key in self.issued.logins_of_export(id) {
            self.reschedule_login(now, key);
            if self.view().login(&key).is_some() {
                self.logins.record_use(now, key, &mut self.effects);
                self.reschedule_login(now, key);
            }
        }
    }
}

/// Reading, saving and restoring the state.
impl Lifecycle {
    /// `seed` seeds the generators of jitter and chain ids.
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let for_logins = random.fork();
        let leases = Leases::new(random.fork());
        let logins = Logins::new(for_logins, Revocations::new(random.fork()));
        Self { logins, leases, ..Self::default() }
    }

    pub fn view(&self) -> View<'_> {
        View {
            logins: &self.logins,
            leases: &self.leases,
            prompts: &self.prompts,
            guards: &self.guards,
        }
    }

    pub fn consent(&mut self) -> Consent<'_> {
        let Self { guards, approvals, effects, .. } = self;
        Consent { guards, approvals, effects }
    }

    pub fn unsaved(&self) -> SaveUrgency {
        self.effects.unsaved
    }

    pub fn mark_unsaved(&mut self, urgency: SaveUrgency) {
        self.effects.save(urgency);
    }

    /// Takes a snapshot, and marks all changes as saved. If saving the snapshot fails, call
    /// [`Self::mark_unsaved`].
    pub fn snapshot(&mut self, now: Timestamp) -> Snapshot {
        self.effects.unsaved = SaveUrgency::Nothing;
        self.issued.forget_expired(now);
        let mut snapshot = Snapshot::new(now, self.view(), &self.issued);
        if self.stores_approvals {
            snapshot.approvals = self.approvals.clone();
        }
        snapshot
    }

    /// Adds a snapshot's contents. Its logins replace and revoke those with the same key.
    pub fn restore(&mut self, now: Timestamp, mut snapshot: Snapshot) {
        snapshot.add_missing_record();
        for (key, stored) in snapshot.logins {
            self.leases.remove_of_login(key);
            self.logins.restore(key, stored.into(), &mut self.effects);
        }
        for (key, entry) in snapshot.leases {
            self.leases.restore(key, entry);
        }
        self.issued.merge(snapshot.issued);
        for export_id in self.issued.export_ids() {
            self.exports.restore(export_id);
        }
        for pending in snapshot.revocations {
            self.logins.revocations.insert(pending, &mut self.effects.tasks);
        }
        self.logins.last_details.extend(snapshot.last_login_details);
        self.prompts.reported_missing.extend(snapshot.reported_missing);
        self.guards.merge(snapshot.guards);
        if self.stores_approvals {
            self.approvals = snapshot.approvals;
        }
        // A snapshot from the future means that the clock was set back. This also sets the timers.
        self.set_clock_back(now, snapshot.taken_at.since(now));
    }
}
