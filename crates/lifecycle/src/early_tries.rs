//! An early try is an interactive call that contacts the server despite a backoff or a
//! `Retry-After`. Early tries are rate-limited, because a client on a terminal may call in a loop.

use std::time::Duration;

use kubecred_protocol::{Key, Timestamp};

use crate::decision_input::DecisionInput;

/// Each login has at most [`MAX_TRIES`] early tries in this time.
const WINDOW: Duration = Duration::from_secs(30);
const MAX_TRIES: usize = 6;
/// kubectl runs a failed plugin five times, and k9s without end.
const SAME_PARENT_PAUSE: Duration = Duration::from_secs(10);
/// A client that has waited this long for a failure should not wait for it a second time.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct EarlyTries(Vec<EarlyTry>);

struct EarlyTry {
    key: Key,
    parent_pid: Option<u32>,
    at: Timestamp,
}

impl EarlyTries {
    /// Whether the caller may be a person, and may try now.
    pub fn allows(&self, input: DecisionInput) -> bool {
        let DecisionInput { now, caller, .. } = input;
        let recent =
            || self.0.iter().filter(|it| it.key == key(input) && it.is_within(now, WINDOW));
        (caller.capabilities.can_prompt || caller.capabilities.can_hand_over)
            && recent().count() < MAX_TRIES
            && !recent().any(|it| {
                it.parent_pid == caller.parent_pid && it.is_within(now, SAME_PARENT_PAUSE)
            })
    }

    pub fn record(&mut self, input: DecisionInput) {
        let DecisionInput { now, caller, .. } = input;
        self.0.retain(|it| it.is_within(now, WINDOW));
        self.0.push(EarlyTry { key: key(input), parent_pid: caller.parent_pid, at: now });
    }

    /// Counts a slow failure as an early try, so that the same client does not wait for it again.
    pub fn note_failure(&mut self, input: DecisionInput) {
        if input.now > input.caller.arrived_at + SLOW_FAILURE && self.allows(input) {
            self.record(input);
        }
    }
}

impl EarlyTry {
    fn is_within(&self, now: Timestamp, span: Duration) -> bool {
        (self.at..self.at + span).contains(&now)
    }
}

fn key(input: DecisionInput) -> Key {
    input.spec.login_key().unwrap_or(input.spec.key)
}
