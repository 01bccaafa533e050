//! What goes wrong.

use kubecred_protocol::Selection;

use super::world::{Event, HOUR, JOB, MINUTE, PERSON, SECOND, Sabotage, World, span};
use crate::tests::rig::restarted;
use crate::{Snapshot, Unsaved};

/// A timeout, a `Retry-After` and a round of checks, after which a fault has no more effect.
const AFTERMATH: i64 = 2 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weather {
    Fine,
    Outage,
    Slow,
    Lossy,
    Throttling,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Network(Weather),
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
    pub const ALL: [Self; 12] = [
        Self::Network(Weather::Outage),
        Self::Network(Weather::Slow),
        Self::Network(Weather::Lossy),
        Self::Network(Weather::Throttling),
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
    pub fn plan_fault(&mut self, within: i64) {
        let fault = Fault::ALL[self.random.usize(..Fault::ALL.len())];
        self.plan(0..=within, Event::Fault(fault));
    }

    /// Says that callers cannot expect the best until `length` and its aftermath have passed.
    pub fn trouble(&mut self, length: i64) {
        self.calm_from = self.calm_from.max(self.time + length + AFTERMATH);
    }

    pub fn strike(&mut self, fault: Fault) {
        self.count(&format!("fault: {fault:?}"));
        let longest = [10 * SECOND, 3 * MINUTE, HOUR, 8 * HOUR][self.random.usize(..4)];
        let length = self.random.i64(2 * SECOND..=longest);
        match fault {
            Fault::Network(weather) => {
                self.weather = (weather, self.time + length.min(HOUR));
                self.trouble(length.min(HOUR));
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
                (self.accounts[PERSON].doomed, self.accounts[PERSON].quiet_until) = (true, 0);
                self.disown_leases(PERSON);
                self.wake_callers();
            }
            Fault::Suspend => {
                self.time += length;
                self.slept += length;
                self.oversleeps_until = self.time + self.random.i64(0..30 * SECOND);
                self.trouble(0);
            }
            Fault::ClockForward => self.jump(length),
            Fault::ClockBack => {
                self.jump(-length);
                self.lifecycle.set_clock_back(self.now(), span(length));
                if !self.flying.is_empty() {
                    self.count("clock set back under a flight");
                }
            }
            Fault::Restart => {
                self.save(Unsaved::Times);
                self.restart();
            }
            Fault::Crash => {
                if self.lifecycle.unsaved() >= Unsaved::Leases {
                    self.count("unsaved state lost");
                    self.known_revoked.clear();
                }
                self.forget_retry_after();
                self.restart();
            }
        }
        if self.one_in(5) {
            self.plan_fault(MINUTE);
        }
    }

    fn revoke_login(&mut self) {
        let account = if self.one_in(2) { PERSON } else { JOB };
        let own = self.server.tokens.values_mut().filter(|it| it.account == account);
        for token in own.filter(|token| token.slot.is_none()) {
            token.revoked_at.get_or_insert(self.time);
        }
        self.accounts[account].doomed = true;
        if account == JOB {
            self.trouble(0);
        }
    }

    fn jump(&mut self, by: i64) {
        self.skew += by;
        self.accounts[PERSON].doomed |= by > 0 || !self.flying.is_empty();
        if by > 0 {
            self.forget_retry_after();
            self.lose_track();
        }
        self.trouble(0);
    }

    fn restart(&mut self) {
        let stored =
            if self.is(Sabotage::ForgetsTheStore) { &Snapshot::default() } else { &self.stored };
        self.lifecycle = restarted(self.now(), stored);
        self.password_was_rejected &= !self.is(Sabotage::ForgetsTheStore);
        self.events.retain(|_, event| !matches!(event, Event::Land(..)));
        self.flying.clear();
        self.lose_track();
        self.trouble(0);
        // Background children ask the new daemon too.
        self.wake_callers();
    }

    fn forget_retry_after(&mut self) {
        self.accounts.iter_mut().for_each(|account| account.quiet_until = 0);
    }

    fn lose_track(&mut self) {
        self.server.tokens.values_mut().for_each(|token| token.is_stray = true);
    }
}
