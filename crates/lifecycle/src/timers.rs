//! An index of the next deadlines of logins, leases or pending revocations.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use kubecred_protocol::Timestamp;

use crate::clock::{Shift, ShiftTimes, shift_every_field};

#[derive(Clone, Copy, Default)]
pub struct Deadlines {
    /// The next task or notice, for which the daemon must wake up.
    pub work: Option<Timestamp>,
    /// When something expires. Removing it can wait until the daemon is awake anyway.
    pub cleanup: Option<Timestamp>,
}

shift_every_field! { Deadlines: work, cleanup }

pub struct Timers<Id> {
    by_id: HashMap<Id, Deadlines>,
    work: BTreeSet<(Timestamp, Id)>,
    cleanup: BTreeSet<(Timestamp, Id)>,
}

impl<Id> Default for Timers<Id> {
    fn default() -> Self {
        Self { by_id: HashMap::new(), work: BTreeSet::new(), cleanup: BTreeSet::new() }
    }
}

impl<Id: Copy + Ord + Hash> Timers<Id> {
    pub fn set(&mut self, id: Id, new: Deadlines) {
        let old = self.by_id.insert(id, new).unwrap_or_default();
        move_in_queue(&mut self.work, id, old.work, new.work);
        move_in_queue(&mut self.cleanup, id, old.cleanup, new.cleanup);
    }

    pub fn remove(&mut self, id: Id) {
        self.set(id, Deadlines::default());
        self.by_id.remove(&id);
    }

    pub fn due(&self, now: Timestamp) -> BTreeSet<Id> {
        let is_due = |(at, _): &&(Timestamp, Id)| *at <= now;
        let due = self.work.iter().take_while(is_due).chain(self.cleanup.iter().take_while(is_due));
        due.map(|(_, id)| *id).collect()
    }

    pub fn next_work(&self) -> Option<Timestamp> {
        self.work.first().map(|(at, _)| *at)
    }
}

impl<Id: Copy + Ord + Hash> ShiftTimes for Timers<Id> {
    fn shift(&mut self, by: Shift) {
        for (id, mut deadlines) in std::mem::take(self).by_id {
            deadlines.shift(by);
            self.set(id, deadlines);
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

fn move_in_queue<Id: Copy + Ord>(
    queue: &mut BTreeSet<(Timestamp, Id)>,
    id: Id,
    old: Option<Timestamp>,
    new: Option<Timestamp>,
) {
    if old == new {
        return;
    }
    if let Some(old) = old {
        queue.remove(&(old, id));
    }
    if let Some(new) = new {
        queue.insert((new, id));
    }
}
