//! An index of the next deadlines of logins or leases.

use std::collections::{BTreeSet, HashMap};

use kubecred_protocol::{Key, Timestamp};

use crate::clock::{Shift, ShiftTimes, shift_every_field};

#[derive(Clone, Copy, Default)]
pub struct Deadlines {
    /// The next task or notice, for which the daemon must wake up.
    pub work: Option<Timestamp>,
    /// When something expires. Removing it can wait until the daemon is awake anyway.
    pub cleanup: Option<Timestamp>,
}

shift_every_field! { Deadlines: work, cleanup }

#[derive(Default)]
pub struct Timers {
    by_key: HashMap<Key, Deadlines>,
    work: BTreeSet<(Timestamp, Key)>,
    cleanup: BTreeSet<(Timestamp, Key)>,
}

impl Timers {
    pub fn set(&mut self, key: Key, new: Deadlines) {
        let old = self.by_key.insert(key, new).unwrap_or_default();
        move_in_queue(&mut self.work, key, old.work, new.work);
        move_in_queue(&mut self.cleanup, key, old.cleanup, new.cleanup);
    }

    pub fn remove(&mut self, key: Key) {
        self.set(key, Deadlines::default());
        self.by_key.remove(&key);
    }

    pub fn due(&self, now: Timestamp) -> BTreeSet<Key> {
        let is_due = |(at, _): &&(Timestamp, Key)| *at <= now;
        let due = self.work.iter().take_while(is_due).chain(self.cleanup.iter().take_while(is_due));
        due.map(|(_, key)| *key).collect()
    }

    pub fn next_work(&self) -> Option<Timestamp> {
        self.work.first().map(|(at, _)| *at)
    }
}

impl ShiftTimes for Timers {
    fn shift(&mut self, by: Shift) {
        for (key, mut deadlines) in std::mem::take(self).by_key {
            deadlines.shift(by);
            self.set(key, deadlines);
        }
    }
}

/// The first of several deadlines, where `None` means never.
pub fn earliest<const N: usize>(deadlines: [Option<Timestamp>; N]) -> Option<Timestamp> {
    deadlines.into_iter().flatten().min()
}

pub fn is_due(deadline: Option<Timestamp>, now: Timestamp) -> bool {
    deadline.is_some_and(|deadline| deadline <= now)
}

fn move_in_queue(
    queue: &mut BTreeSet<(Timestamp, Key)>,
    key: Key,
    old: Option<Timestamp>,
    new: Option<Timestamp>,
) {
    if old == new {
        return;
    }
    if let Some(old) = old {
        queue.remove(&(old, key));
    }
    if let Some(new) = new {
        queue.insert((new, key));
    }
}
