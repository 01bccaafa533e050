//! One pending login per key, and backing off from logins that nobody finishes.

use std::time::Duration;

use kubecred_protocol::{Key, Kind, Label, Moment, Problem};

use crate::Lifecycle;

/// Clients run a failed plugin again at once, up to 20 times. Their person has already said no.
const SAME_PARENT_PAUSE: Duration = Duration::from_mins(10);
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);
/// A slip of the finger or a Ctrl-C should not stand in the way of the next command.
const FREE_TRIES: u32 = 2;
/// Yesterday's unfinished logins say nothing about today's.
const MEMORY: Duration = Duration::from_hours(8);

#[derive(Default)]
pub(crate) struct Prompts {
    pub pending: Option<Label>,
    unfinished: u32,
    last: Option<Unfinished>,
}

impl Prompts {
    pub fn set_clock_back(&mut self, by: Duration) {
        if let Some(last) = &mut self.last {
            last.at = last.at - by;
        }
    }

    fn matters(&self, now: Moment) -> bool {
        self.pending.is_some() || self.last.as_ref().is_some_and(|last| now < last.at + MEMORY)
    }
}

struct Unfinished {
    at: Moment,
    parent: Option<u32>,
    /// `None` when the caller hung up.
    problem: Option<Problem>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    Yours,
    /// Somebody else is logging in.
    Wait,
    /// Do not prompt. With the failure, for a caller who waited for that very attempt.
    Refused(Option<Problem>),
}

impl Lifecycle {
    /// Asks to prompt on behalf of a credential call.
    pub fn ask_turn(
        &mut self,
        now: Moment,
        key: Key,
        label: &Label,
        parent: Option<u32>,
        arrived: Moment,
    ) -> Turn {
        let arrived = self.arrival(now, arrived);
        self.prompts.retain(|_, prompts| prompts.matters(now));
        let prompts = self.prompts.entry(key).or_default();
        if let Some(last) = prompts.last.as_ref().filter(|_| prompts.pending.is_none()) {
            let waited_for_it = last.at >= arrived;
            if waited_for_it && last.problem.is_some() {
                return Turn::Refused(last.problem.clone());
            }
            let pause = match prompts.unfinished.checked_sub(FREE_TRIES + 1) {
                _ if parent.is_some() && parent == last.parent && !waited_for_it => {
                    SAME_PARENT_PAUSE
                }
                Some(excess) => (FIRST_PAUSE * (1 << excess.min(8))).min(LONGEST_PAUSE),
                None => Duration::ZERO,
            };
            if now < last.at + pause {
                return Turn::Refused(None);
            }
        }
        self.take_turn(key, label)
    }

    /// Asks to log in because the person said so, which no backoff stands in the way of.
    pub fn take_turn(&mut self, key: Key, label: &Label) -> Turn {
        let prompts = self.prompts.entry(key).or_default();
        if prompts.pending.is_some() {
            return Turn::Wait;
        }
        prompts.pending = Some(Label { scope: String::new(), ..label.clone() });
        Turn::Yours
    }

    /// Ends a turn that gave no login. `parent` is that of a credential call.
    pub fn give_up_turn(
        &mut self,
        now: Moment,
        key: Key,
        parent: Option<u32>,
        problem: Option<Problem>,
    ) {
        let Some(prompts) = self.prompts.get_mut(&key) else { return };
        prompts.pending = None;
        // After a timeout or a second hang-up, the next try would only open another tab.
        let deserted = match &problem {
            Some(problem) => problem.kind == Kind::LoginNeeded,
            None => prompts.last.as_ref().is_some_and(|last| last.problem.is_none()),
        };
        prompts.unfinished =
            (prompts.unfinished + 1).max(if deserted { FREE_TRIES + 1 } else { 0 });
        prompts.last = Some(Unfinished { at: now, parent, problem });
    }

    pub fn is_login_pending(&self, key: &Key) -> bool {
        self.prompts.get(key).is_some_and(|prompts| prompts.pending.is_some())
    }
}
