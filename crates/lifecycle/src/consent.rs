//! Changing the guards and the approvals, and having those changes saved.

use kubecred_protocol::desktop::Answer;
use kubecred_protocol::{Details, Key, Timestamp};

use crate::approvals::{ApprovalDecision, Approvals};
use crate::effects::{Effects, SaveUrgency};
use crate::guards::Guards;

pub struct Consent<'a> {
    pub(crate) guards: &'a mut Guards,
    pub(crate) approvals: &'a mut Approvals,
    pub(crate) effects: &'a mut Effects,
}

impl Consent<'_> {
    /// Whether a person must approve a token of `login` with these `details`. With no details,
    /// whether any of the login is guarded.
    pub fn is_guarded(
        &mut self,
        login: Key,
        policy_patterns: &[&str],
        details: Option<&Details>,
    ) -> bool {
        self.guards.covers(login, policy_patterns, details, self.effects)
    }

    /// No patterns remove the guard.
    pub fn set_guard(&mut self, login: Key, patterns: Vec<String>) {
        self.guards.set(login, patterns);
        self.effects.save(SaveUrgency::Now);
    }

    pub fn lock(&mut self) {
        self.guards.is_locked = true;
        self.approvals.withdraw_all();
        self.effects.save(SaveUrgency::Now);
    }

    pub fn unlock(&mut self) {
        self.guards.is_locked = false;
        self.effects.save(SaveUrgency::Now);
    }

    /// Whether `key` is approved. If so, this call extends the approval.
    pub fn record_call(&mut self, now: Timestamp, key: Key) -> bool {
        self.effects.save(SaveUrgency::AtExit);
        self.approvals.record_call(now, key)
    }

    /// `is_requested` means that the command exists to ask, so an earlier refusal does not stop it.
    pub fn decide(&mut self, now: Timestamp, key: Key, is_requested: bool) -> ApprovalDecision {
        self.effects.save(SaveUrgency::AtExit);
        self.approvals.decide(now, key, is_requested)
    }

    /// With no `answer`, the caller has gone or cannot ask, and another may ask instead.
    pub fn finish_question(&mut self, now: Timestamp, key: Key, answer: Option<Answer>) {
        self.effects.save(SaveUrgency::AtExit);
        self.approvals.finish_question(now, key, answer);
    }
}
