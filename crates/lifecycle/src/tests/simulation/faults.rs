//! The faults that the simulation injects.

use kubecred_protocol::Selection;

use super::world::{Event, HOUR, JOB, MINUTE, PERSON, SECOND, Sabotage, World, duration};
use crate::tests::harness::restarted;
use crate::{SaveUrgency, Snapshot};

/// A timeout, a `Retry-After` and a round of checks, after which a fault has no more effect.
const RECOVERY_TIME: i64 = 2 * MINUTE;
pub const REFUSED_IN_OUTAGE: &str = "401 in an outage";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Healthy,
    Outage,
    Slow,
    Lossy,
    Throttling,
    /// The server answers 401 to the person's tokens, although they are valid.
    Refusing,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Network(Network),
    LeasesRevoked,
    LoginRevoked,
    Logout,
    Suspend,
    ClockForward,
    ClockBack,
    Restart,
    Crash,
}

impl Fault {
    pub const ALL: [Self; 13] = [
        Self::Network(Network::Outage),
        Self::Network(Network::Slow),
        Self::Network(Network::Lossy),
        Self::Network(Network::Throttling),
        Self::Network(Network::Refusing),
        Self::LeasesRevoked,
        Self::LoginRevoked,
        Self::Logout,
        Self::Suspend,
        Self::ClockForward,
        Self::ClockBack,
        Self::Restart,
        Self::Crash,
    ];
}

impl World {
    pub fn schedule_fault(&mut self, within: i64) {
        let fault = Fault::ALL[self.random.usize(..Fault::ALL.len())];
        self.schedule(0..=within, Event::Fault(fault));
    }

    /// Allows slow or failed calls until `length` and the recovery time have passed.
    pub fn disturb(&mut self, length: i64) {
        self.undisturbed_from = self.undisturbed_from.max(self.time + length + RECOVERY_TIME);
    }

    pub fn inject(&mut self, fault: Fault) {
        self.count(&format!("fault: {fault:?}"));
        let longest = [10 * SECOND, 3 * MINUTE, HOUR, 8 * HOUR][self.random.usize(..4)];
        let length = self.random.i64(2 * SECOND..=longest);
        match fault {
            Fault::Network(network) => {
                self.network = (network, self.time + length.min(HOUR));
                self.disturb(length.min(HOUR));
            }
            Fault::LeasesRevoked => {
                for token in self.server.tokens.values_mut().filter(|it| it.slot.is_some()) {
                    token.revoked_at.get_or_insert(self.time);
                }
            }
            Fault::LoginRevoked => self.revoke_login(),
            Fault::Logout => {
                let selection =
                    Selection { account: Some(PERSON.to_string()), ..Selection::default() };
                self.lifecycle.log_out(self.now(), &selection, None);
                (self.accounts[PERSON].may_end_early, self.accounts[PERSON].throttled_until) =
                    (true, 0);
                self.expect_leases_unserved(PERSON);
                self.wake_callers();
            }
            Fault::Suspend => {
                self.time += length;
                self.slept += length;
                self.lifecycle.note_clock_jump();
                self.oversleeps_until = self.time + self.random.i64(0..30 * SECOND);
                self.disturb(0);
            }
            Fault::ClockForward => self.jump(length),
            Fault::ClockBack => {
                self.jump(-length);
                self.lifecycle.set_clock_back(self.now(), duration(length));
                if !self.sent.is_empty() {
                    self.count("clock set back during a task");
                }
            }
            Fault::Restart => {
                self.save(SaveUrgency::AtExit);
                self.restart();
            }
            Fault::Crash => {
                if self.lifecycle.unsaved() >= SaveUrgency::Soon {
                    self.count("unsaved state lost");
                    self.known_revoked.clear();
                }
                self.forget_retry_after();
                self.restart();
            }
        }
        if self.one_in(5) {
            self.schedule_fault(MINUTE);
        }
    }

    fn revoke_login(&mut self) {
        let account = if self.one_in(2) { PERSON } else { JOB };
        let tokens_of_account = self.server.tokens.values_mut().filter(|it| it.account == account);
        for token in tokens_of_account.filter(|token| token.slot.is_none()) {
            token.revoked_at.get_or_insert(self.time);
        }
        self.accounts[account].may_end_early = true;
        if account == JOB {
            self.disturb(0);
        }
    }

    fn jump(&mut self, by: i64) {
        self.skew += by;
        if by > 0 {
            self.lifecycle.note_clock_jump();
            self.forget_retry_after();
            self.mark_all_untracked();
        }
        self.disturb(0);
    }

    fn restart(&mut self) {
        let stored =
            if self.is(Sabotage::ForgetsTheStore) { &Snapshot::default() } else { &self.stored };
        self.lifecycle = restarted(self.now(), stored);
        self.password_was_rejected &= !self.is(Sabotage::ForgetsTheStore);
        self.events.retain(|_, event| !matches!(event, Event::Complete(..)));
        self.sent.clear();
        self.mark_all_untracked();
        self.disturb(0);
        // Background processes ask the new daemon too.
        self.wake_callers();
    }

    fn forget_retry_after(&mut self) {
        self.accounts.iter_mut().for_each(|account| account.throttled_until = 0);
    }

    fn mark_all_untracked(&mut self) {
        self.server.tokens.values_mut().for_each(|token| token.is_untracked = true);
    }
}
