//! The [`Lifecycle`]: it passes each event to the parts that own the state, and keeps those parts
//! consistent with each other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kubecred_protocol::requests::ExportAction;
use kubecred_protocol::{
    Error, ErrorKind, ExportedLease, IssuedIn, Key, Label, LeaseSpec, LeaseStatus, Login,
    LoginDefaults, LoginEnd, LoginStatus, NewRevocation, Result, RevocationReason, Selection,
    Timestamp, TokenToRevoke,
};

use crate::clock::{Shift, ShiftTimes, shift_every_field};
use crate::decide::{LeaseDecider, LoginDecider};
use crate::decision::{Caller, Decision, LockResponse, RenewalDecision};
use crate::decision_input::DecisionInput;
use crate::early_tries::EarlyTries;
use crate::effects::{Effects, Notice, SaveUrgency};
use crate::exports::Exports;
use crate::issued_tokens::{IssuedTokens, token_of};
use crate::lease_entry::{LeaseEntry, UnsavedState};
use crate::leases::Leases;
use crate::login_entry::{LoginEntry, TIME_LIMIT_REACHED};
use crate::login_prompts::{FailedAttempt, LoginPrompts};
use crate::logins::Logins;
use crate::revocations::{PendingRevocation, Revocations};
use crate::snapshot::Snapshot;
use crate::task::{Task, TaskId, TaskKind, TaskOutput, error_of};
use crate::timers::{earliest, is_due};
use crate::timing::TERMINAL_WARNING_LEAD;
use crate::{retry_after, status};

/// All logins and leases, and the tasks that they need.
#[derive(Default)]
pub struct Lifecycle {
    logins: Logins,
    leases: Leases,
    issued: IssuedTokens,
    exports: Exports,
    revocations: Revocations,
    prompts: LoginPrompts,
    early_tries: EarlyTries,
    effects: Effects,
    /// What the clock read just after it was last set back.
    clock_set_back_at: Timestamp,
}

shift_every_field! {
    Lifecycle: logins, leases, issued, exports, revocations, prompts, early_tries, effects,
    clock_set_back_at
}

/// A login or lease that a logout removed, or a login whose exported tokens are being revoked.
#[derive(Debug)]
pub struct LoggedOut {
    pub label: Label,
    /// `None` for a lease with no login.
    pub login_key: Option<Key>,
    /// The task that will revoke the login, if there is a token to revoke.
    pub revocation: Option<TaskId>,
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
            let Self { logins, revocations, effects, .. } = self;
            logins.stop_by_local_clock(now, key, TIME_LIMIT_REACHED, revocations, effects);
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
        match error_of(&mut result) {
            Some(error) if error.kind == ErrorKind::LoginEnded => refusal = Some(error.clone()),
            Some(error) => retry_after::start(now, task, error, &mut self.logins, &mut self.leases),
            None if running.ignores_retry_after => {
                let paused = retry_after::end(task, &mut self.logins, &mut self.leases);
                self.retry_leases_now(now, paused);
            }
            None => {}
        }
        let Self { logins, leases, revocations, effects, .. } = self;
        match &task.kind {
            TaskKind::LogIn | TaskKind::RenewLogin | TaskKind::VerifyLogin => {
                logins.complete(now, &running, result, revocations, effects);
            }
            TaskKind::Check(_) | TaskKind::CheckBatch(_) => {
                leases.complete_check(now, task, result, effects);
            }
            TaskKind::Revoke(_) => revocations.complete(now, id, result, effects),
            TaskKind::Issue { .. } => self.complete_issue(now, task, held_login_key, result),
        }
        if let Some(error) = refusal
            && let Some(key) = held_login_key
        {
            self.logins.record_refusal(now, key, error, &mut self.revocations, &mut self.effects);
        }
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
            self.logins.record_refusal(now, key, error, &mut self.revocations, &mut self.effects);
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
        let Self { logins, leases, issued, revocations, effects, .. } = self;
        let (lease, renewed_login) = match result {
            Ok(TaskOutput::Issued(output)) => (output.lease, output.renewed_login),
            Ok(_) => (Err(Error::permanent("the source gave no credential")), None),
            Err(error) => (Err(error), None),
        };
        if let Some(login) = renewed_login {
            if let Some(key) = held_login_key {
                logins.replace(now, key, login, RevocationReason::Renewed, revocations, effects);
            } else {
                let held = logins.get(task.login_key).and_then(LoginEntry::held);
                revocations.add_late_login(task, login, held, effects);
            }
        }
        if let Ok(lease) = &lease {
            if let Some(login) = logins.get_mut(held_login_key) {
                login.without_lease_since = None;
            }
            // A lease with its login's id is the login's own token, which the caller may own.
            if let Some(login_key) = task.login_key
                && task.login.as_ref().is_some_and(|login| login.id != lease.id)
            {
                if !revocations.add_late_lease(task, token_of(lease)) {
                    let export_id = leases.get(task.key).and_then(|it| it.owning_export.clone());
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
            self.logins.timers().next_work(),
            self.leases.timers().next_work(),
            self.revocations.next_deadline(),
            self.exports.next_deadline(),
        ])
    }

    /// Starts the tasks that are due, and removes what has expired.
    pub fn handle_timeout(&mut self, now: Timestamp) {
        for id in self.exports.take_silent(now) {
            self.revoke_export(now, &id);
        }
        for key in self.logins.timers().due(now) {
            self.reschedule_login(now, key);
        }
        for key in self.leases.timers().due(now) {
            self.reschedule_lease(now, key);
        }
        self.start_due_revocations(now);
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
        self.start_due_revocations(now);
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
        self.logins.reschedule(now, key, &mut self.revocations, &mut self.effects);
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
        self.start_due_revocations(now);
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
            self.revocations.wake(login_key);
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

    fn start_due_revocations(&mut self, now: Timestamp) {
        let throttled_until = |key| self.logins.throttled_until(key);
        let held = |key| self.logins.get(key)?.held().cloned();
        self.revocations.start_due(now, throttled_until, held, &mut self.effects);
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

    /// Stores an interactive login and releases its lock. The last login's leases are kept if the
    /// user and the trust settings are the same.
    pub fn log_in(&mut self, now: Timestamp, key: Key, label: &Label, login: Login) {
        match self.logins.get(key).and_then(LoginEntry::identity_and_trust) {
            // The new login cannot revoke another user's leases later, so log that user out now.
            Some((identity, _)) if identity != login.identity => drop(self.log_out_login(now, key)),
            Some((_, trust)) if trust == login.trust => {}
            Some(_) | None => self.leases.remove_of_login(key),
        }
        self.logins.get_or_add(now, key, label);
        self.logins.log_in(now, key, login, &mut self.revocations, &mut self.effects);
        self.prompts.forget_attempts(&key);
        // The new login may be able to revoke what an older one could not.
        self.revocations.retry_now(|pending| pending.login_key == key);
        self.reschedule_login(now, key);
        let kept = self.leases.keys_where(|_, lease| lease.login_key == Some(key));
        for lease_key in &kept {
            if let Some(lease) = self.leases.get_mut(*lease_key) {
                lease.unsaved_state.predates_login = true;
            }
        }
        self.retry_leases_now(now, kept);
    }

    /// Stops serving the selected logins and leases at once, and starts revoking them. `only`
    /// narrows the selection to one login, since the logins of CI jobs can share a label.
    pub fn log_out(
        &mut self,
        now: Timestamp,
        selection: &Selection,
        only: Option<Key>,
    ) -> Vec<LoggedOut> {
        let is_selected = |login_key: Option<Key>, label: &Label| {
            selection.matches(label) && (only.is_none() || only == login_key)
        };
        let mut logged_out = Vec::new();
        // Earlier revocations that could not reach the server are retried now.
        self.revocations.retry_now(|pending| is_selected(Some(pending.login_key), &pending.label));
        for (id, pending) in self.revocations.iter() {
            let login_key = Some(pending.login_key);
            let is_listed = pending.is_logout() || self.logins.get(login_key).is_none();
            if is_listed && is_selected(login_key, &pending.label) {
                let label = pending.label.clone();
                logged_out.push(LoggedOut { label, login_key, revocation: Some(id) });
            }
        }
        for key in self.logins.keys_where(|key, entry| is_selected(Some(key), &entry.label)) {
            logged_out.extend(self.log_out_login(now, key));
        }
        for lease in self.leases.remove(|lease| is_selected(lease.login_key, &lease.label)) {
            let label = Label::clone(&lease.label);
            logged_out.push(LoggedOut { label, login_key: lease.login_key, revocation: None });
        }
        self.start_due_revocations(now);
        self.effects.save(SaveUrgency::Now);
        logged_out
    }

    fn log_out_login(&mut self, now: Timestamp, key: Key) -> Option<LoggedOut> {
        let pending = self.new_revocation(key, RevocationReason::LoggedOut);
        let entry = self.logins.remove(key)?;
        self.leases.remove_of_login(key);
        self.issued.forget_expired(now);
        let lease_tokens = self.issued.take_of_login(key);
        let revocation = pending.map(|mut pending| {
            pending.tokens.extend(lease_tokens);
            pending.tokens.extend(self.revocations.take_dependent(key));
            self.revocations.add(pending, &mut self.effects)
        });
        if !self.prompts.is_pending(&key) {
            self.prompts.forget_attempts(&key);
        }
        Some(LoggedOut { label: entry.label, login_key: Some(key), revocation })
    }

    /// An entry for the login with this key. If a server has refused a job's login, only the queue
    /// still has that login.
    fn new_revocation(&self, key: Key, reason: RevocationReason) -> Option<PendingRevocation> {
        let entry = self.logins.get(key)?;
        let mut queued = self.revocations.iter().map(|(_, pending)| pending);
        let queued = queued.find(|pending| pending.chain_id == entry.chain_id);
        let login = entry.held().or(queued.map(|pending| &pending.login))?.clone();
        Some(PendingRevocation::new(key, &entry.label, &entry.chain_id, login, reason))
    }

    /// Queues tokens that a source has discarded or lost. They belong to the login with `key`.
    pub fn revoke(
        &mut self,
        now: Timestamp,
        key: Key,
        label: &Label,
        new: NewRevocation,
    ) -> TaskId {
        let chain_id = self.logins.get(key).map_or("", |entry| &entry.chain_id);
        let id = self.revocations.add_new(key, label, chain_id, new, &mut self.effects);
        self.start_due_revocations(now);
        id
    }

    pub fn cancel_revocations(&mut self, selection: &Selection) {
        self.revocations.cancel(|pending| selection.matches(&pending.label), &mut self.effects);
    }

    /// Forgets leases without revoking them, and returns how many had a token.
    pub fn drop_leases(&mut self, selection: &Selection) -> usize {
        self.effects.save(SaveUrgency::Now);
        self.leases.remove(|lease| selection.matches(&lease.label)).len()
    }

    /// Stops serving the tokens with these ids, which have been deleted at their server.
    pub fn drop_tokens(&mut self, now: Timestamp, token_ids: &[String]) {
        self.issued.forget(|token| token_ids.contains(&token.id));
        for key in self.leases.drop_revoked(token_ids, &mut self.effects) {
            self.reschedule_lease(now, key);
        }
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
                return self.revoke_export(now, id);
            }
        }
        Vec::new()
    }

    /// A running export is a use of its logins, which must be there to revoke its tokens.
    fn continue_export(&mut self, now: Timestamp, id: &str) {
        self.exports.record_use(now, id);
        let of_export = self.issued.exported().filter(|(_, export_id)| *export_id == id);
        for key in of_export.map(|(key, _)| key).collect::<BTreeSet<_>>() {
            self.reschedule_login(now, key);
            if self.login(&key).is_some() {
                self.logins.record_use(now, key, &mut self.effects);
                self.reschedule_login(now, key);
            }
        }
    }

    fn revoke_export(&mut self, now: Timestamp, id: &str) -> Vec<LoggedOut> {
        self.issued.forget_expired(now);
        let mut lease_keys = self.leases.remove_of_export(id);
        let mut tokens = self.issued.take_of_export(id);
        let login_keys: BTreeSet<_> = lease_keys.keys().chain(tokens.keys()).copied().collect();
        let mut started = Vec::new();
        for key in login_keys {
            let reason = RevocationReason::ExportEnded(id.to_owned());
            let Some(mut pending) = self.new_revocation(key, reason) else { continue };
            pending.lease_keys = lease_keys.remove(&key).unwrap_or_default();
            pending.tokens = tokens.remove(&key).unwrap_or_default();
            self.remove_logins_made_with(&mut pending.tokens);
            let label = pending.label.clone();
            let revocation = Some(self.revocations.add(pending, &mut self.effects));
            started.push(LoggedOut { label, login_key: Some(key), revocation });
        }
        self.effects.save(SaveUrgency::Now);
        self.start_due_revocations(now);
        started
    }

    /// A job can use an exported token as its API key. Removes such logins, and adds the tokens of
    /// their leases to `tokens`.
    fn remove_logins_made_with(&mut self, tokens: &mut Vec<TokenToRevoke>) {
        let keys = self.logins.keys_where(|_, entry| {
            let has_token = |login: &Arc<Login>| tokens.iter().any(|token| token.id == login.id);
            entry.is_unattended && entry.held().is_some_and(has_token)
        });
        for key in keys {
            self.logins.remove(key);
            self.leases.remove_of_login(key);
            tokens.extend(self.issued.take_of_login(key));
        }
    }
}

/// Saving and restoring.
impl Lifecycle {
    /// `seed` seeds the generators of jitter and chain ids.
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            logins: Logins::new(random.fork()),
            leases: Leases::new(random.fork()),
            revocations: Revocations::new(random.fork()),
            ..Self::default()
        }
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
        let storable = self.leases.iter().filter(|(_, entry)| !self.is_supplied_secret(entry));
        Snapshot {
            taken_at: now,
            logins: self.logins.iter().map(|(key, entry)| (key, entry.into())).collect(),
            leases: storable.map(|(key, entry)| (key, entry.clone())).collect(),
            revocations: self.revocations.iter().map(|(_, pending)| pending.clone()).collect(),
            issued: self.issued.clone(),
            last_login_details: self.logins.last_details.clone(),
            reported_missing: self.prompts.reported_missing.clone(),
        }
    }

    /// Whether a lease's token is the secret that its caller supplied, which is never stored.
    fn is_supplied_secret(&self, lease: &LeaseEntry) -> bool {
        if lease.unsaved_state.is_memory_only {
            return true;
        }
        // A job's API key is served as it is only if the server says that the key has a scope.
        let Some(token) = &lease.token else { return false };
        self.logins.get(lease.login_key).is_some_and(|entry| {
            entry.is_unattended && entry.active().is_some_and(|login| login.id == token.lease.id)
        })
    }

    /// Adds a snapshot's contents. Its logins replace and revoke those with the same key.
    pub fn restore(&mut self, now: Timestamp, snapshot: Snapshot) {
        for (key, stored) in snapshot.logins {
            self.leases.remove_of_login(key);
            self.logins.restore(key, stored.into(), &mut self.revocations, &mut self.effects);
        }
        let has_record = !snapshot.issued.is_empty();
        self.issued.merge(snapshot.issued);
        for (key, entry) in snapshot.leases {
            // Version 0.1.0 stored only the tokens that it was serving.
            if !has_record
                && let (Some(login_key), Some(token)) = (entry.login_key, &entry.token)
                && self.previous_login(&login_key).is_some_and(|login| login.id != token.lease.id)
            {
                self.issued.record(login_key, &token.lease, entry.owning_export.clone());
            }
            self.leases.insert(key, LeaseEntry { unsaved_state: UnsavedState::default(), ..entry });
        }
        for (_, export_id) in self.issued.exported() {
            self.exports.restore(export_id);
        }
        for pending in snapshot.revocations {
            self.revocations.insert(pending, &mut self.effects.tasks);
        }
        self.logins.last_details.extend(snapshot.last_login_details);
        self.prompts.reported_missing.extend(snapshot.reported_missing);
        // A snapshot from the future means that the clock was set back. This also sets the timers.
        self.set_clock_back(now, snapshot.taken_at.since(now));
    }
}

/// Reading the state.
impl Lifecycle {
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.effects.notices)
    }

    /// Whether a login, a lease or a pending revocation has this key.
    pub fn contains(&self, key: &Key) -> bool {
        self.leases.get(*key).is_some()
            || self.logins.get(*key).is_some()
            || self.revocations.iter().any(|(_, pending)| pending.login_key == *key)
    }

    /// Whether there is a token, or a login that works or may work again.
    pub fn has_credentials(&self) -> bool {
        self.logins.iter().any(|(_, entry)| entry.active().is_some() || entry.refusal().is_some())
            || self.leases.iter().any(|(_, entry)| entry.token.is_some())
    }

    /// Whether a login would be lost if the daemon missed a deadline.
    pub fn has_rolling_login(&self) -> bool {
        self.logins.iter().any(|(_, entry)| {
            let is_rolling = entry.held().is_some_and(|login| login.renewal.is_some());
            entry.renewal_due().is_some() || is_rolling && entry.refusal().is_some()
        })
    }

    /// The active login and its chain id.
    pub fn login(&self, key: &Key) -> Option<(Arc<Login>, String)> {
        let entry = self.logins.get(*key)?;
        Some((entry.active()?.clone(), entry.chain_id.clone()))
    }

    /// The active login whose token has this id.
    pub fn login_with_id(&self, id: &str) -> Option<&Login> {
        let mut active = self.logins.iter().filter_map(|(_, entry)| entry.active());
        active.find(|login| login.id == id).map(Arc::as_ref)
    }

    /// The login that a new one would replace, even if it has lapsed.
    pub fn previous_login(&self, key: &Key) -> Option<&Login> {
        self.logins.get(*key)?.held().map(Arc::as_ref)
    }

    pub fn login_defaults(&self, key: &Key) -> LoginDefaults {
        self.logins.defaults(*key)
    }

    pub fn is_login_pending(&self, key: &Key) -> bool {
        self.prompts.is_pending(key)
    }

    /// Whether a revocation is still pending.
    pub fn is_revoking(&self, id: TaskId) -> bool {
        self.revocations.contains(id)
    }

    /// The login's label and end, if callers on a terminal should be warned of that end.
    pub fn login_ending_soon(&self, now: Timestamp, key: &Key) -> Option<(&Label, Timestamp)> {
        let entry = self.logins.get(*key)?;
        let end = entry.time_limit()?;
        (end <= now + TERMINAL_WARNING_LEAD).then_some((&entry.label, end))
    }

    /// The end of each active login that a person made. `expected_end` is asked about a login that
    /// has no end of its own.
    pub fn login_ends(
        &self,
        expected_end: impl Fn(&Label, &Login) -> Option<Timestamp>,
    ) -> Vec<LoginEnd> {
        let interactive = self.logins.iter().filter(|(_, entry)| !entry.is_unattended);
        let end = |(key, entry): (Key, &LoginEntry)| {
            let login = entry.active()?;
            let at = entry.ends_at().or_else(|| expected_end(&entry.label, login));
            Some(LoginEnd { key, at })
        };
        interactive.filter_map(end).collect()
    }

    pub fn login_statuses(&self) -> Vec<LoginStatus> {
        status::of_logins(&self.logins, &self.prompts, &self.revocations)
    }

    pub fn lease_statuses(&self) -> Vec<LeaseStatus> {
        status::of_leases(&self.leases)
    }

    /// Describes the lease that has just been served for `spec`, if the caller is an export.
    pub fn exported_lease(&self, spec: &LeaseSpec) -> Option<ExportedLease> {
        spec.exported.as_ref()?;
        status::of_exported_lease(self.leases.get(spec.key)?, self.logins.get(spec.login_key()))
    }
}
