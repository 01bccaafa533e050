//! The next deadlines of each login, lease and pending revocation.

use std::collections::{BTreeSet, HashMap};

use kubecred_protocol::{Key, Timestamp};

use crate::task::TaskId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimerId {
    Login(Key),
    Lease(Key),
    Revocation(TaskId),
}

#[derive(Clone, Copy, Default)]
pub struct Deadlines {
    /// The next task or notice, for which the daemon must wake up.
    pub work: Option<Timestamp>,
    /// When something expires. Removing it can wait until the daemon is awake anyway.
    pub cleanup: Option<Timestamp>,
}

#[derive(Default)]
pub struct Timers {
    by_id: HashMap<TimerId, Deadlines>,
    work: BTreeSet<(Timestamp, TimerId)>,
    cleanup: BTreeSet<(Timestamp, TimerId)>,
}

impl Timers {
    /// `None` removes the timer.
    pub fn set(&mut self, id: TimerId, deadlines: Option<Deadlines>) {
        let old = match deadlines {
            Some(deadlines) => self.by_id.insert(id, deadlines),
            None => self.by_id.remove(&id),
        };
        let (old, new) = (old.unwrap_or_default(), deadlines.unwrap_or_default());
        for (queue, old, new) in
            [(&mut self.work, old.work, new.work), (&mut self.cleanup, old.cleanup, new.cleanup)]
        {
            if old != new {
                old.map(|at| queue.remove(&(at, id)));
                queue.extend(new.map(|at| (at, id)));
            }
        }
    }

    pub fn due(&self, now: Timestamp) -> BTreeSet<TimerId> {
        let is_due = |(at, _): &&(Timestamp, TimerId)| *at <= now;
        let due = self.work.iter().take_while(is_due).chain(self.cleanup.iter().take_while(is_due));
        due.map(|(_, id)| *id).collect()
    }

    pub fn next_work(&self) -> Option<Timestamp> {
        self.work.first().map(|(at, _)| *at)
    }
}
