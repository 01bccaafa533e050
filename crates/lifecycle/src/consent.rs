//! Changing the guards and the approvals, and having those changes saved.

use kubecred_protocol::{Details, Key};

use crate::approvals::Approvals;
use crate::effects::{Effects, SaveUrgency};
use crate::guards::Guards;

pub struct Consent<'a> {
    pub(crate) guards: &'a mut Guards,
    pub(crate) approvals: &'a mut Approvals,
    pub(crate) effects: &'a mut Effects,
}

impl<'a> Consent<'a> {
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

    /// Any use of the approvals may change them, so they are saved at exit.
    pub fn approvals(self) -> &'a mut Approvals {
        self.effects.save(SaveUrgency::AtExit);
        self.approvals
    }
}
