//! An early try is an interactive call that contacts the server despite a backoff or a
//! `Retry-After`. Early tries are rate-limited, because a client on a terminal may call in a loop.

use std::time::Duration;

use kubecred_protocol::{Error, Key, Timestamp};

use crate::clock::shift_every_field;
use crate::decision::Decision;
use crate::decision_input::DecisionInput;

/// Each login has at most [`MAX_TRIES`] early tries in this time.
const WINDOW: Duration = Duration::from_secs(30);
const MAX_TRIES: usize = 6;
/// kubectl runs a failed plugin five times, and k9s without end.
const SAME_PARENT_PAUSE: Duration = Duration::from_secs(10);
/// A client that has waited this long for a failure should not wait for it a second time.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct EarlyTries {
    tries: Vec<EarlyTry>,
}

struct EarlyTry {
    key: Key,
    parent_pid: Option<u32>,
    at: Timestamp,
}

shift_every_field! { EarlyTries: tries }
shift_every_field! { EarlyTry: key, parent_pid, at }

impl EarlyTries {
    /// Succeeds if the caller may try now, although the last attempt failed with `error`.
    pub fn claim(&mut self, input: DecisionInput, error: Error) -> Result<(), Decision> {
        if !self.allows(input) {
            return Err(Decision::Fail(error));
        }
        // Only `kubecred` finds out whether there is a terminal.
        if !input.caller.capabilities.can_prompt {
            return Err(Decision::HandOver);
        }
        self.record(input);
        Ok(())
    }

    /// Whether the caller may be a person, and may try now.
    fn allows(&self, input: DecisionInput) -> bool {
        let DecisionInput { now, caller, .. } = input;
        let may_be_person = caller.capabilities.can_prompt || caller.capabilities.can_hand_over;
        let of_login = || self.tries.iter().filter(|earlier| earlier.key == key(input));
        let recent_count = of_login().filter(|earlier| earlier.is_within(now, WINDOW)).count();
        let parent_just_tried = of_login().any(|earlier| {
            earlier.parent_pid == caller.parent_pid && earlier.is_within(now, SAME_PARENT_PAUSE)
        });
        may_be_person && recent_count < MAX_TRIES && !parent_just_tried
    }

    fn record(&mut self, input: DecisionInput) {
        let DecisionInput { now, caller, .. } = input;
        self.tries.retain(|earlier| earlier.is_within(now, WINDOW));
        self.tries.push(EarlyTry { key: key(input), parent_pid: caller.parent_pid, at: now });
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
