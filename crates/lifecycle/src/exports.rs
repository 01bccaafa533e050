//! Which exports are running. The lifecycle ends an export that stops asking.

use std::collections::{BTreeMap, VecDeque};

use kubecred_protocol::Timestamp;

use crate::clock::shift_every_field;
use crate::timers::is_due;
use crate::timing::EXPORT_TIMEOUT;

/// An ended export is remembered only to refuse the calls that it had already started.
const MAX_ENDED_EXPORTS: usize = 100;

#[derive(Default)]
pub struct Exports {
    /// When each export counts as gone. `None` until the next timeout after a restart or a suspend,
    /// during which the export could not ask.
    deadlines: BTreeMap<String, Option<Timestamp>>,
    /// The ids of the exports that said that they ended, oldest first.
    ended: VecDeque<String>,
}

shift_every_field! { Exports: deadlines, ended }

impl Exports {
    pub fn record_use(&mut self, now: Timestamp, id: &str) {
        if !self.has_ended(id) {
            self.deadlines.insert(id.to_owned(), Some(now + EXPORT_TIMEOUT));
        }
    }

    /// Adds an export that has tokens in the store.
    pub fn restore(&mut self, id: &str) {
        self.deadlines.insert(id.to_owned(), None);
    }

    pub fn note_clock_jump(&mut self) {
        self.deadlines.values_mut().for_each(|deadline| *deadline = None);
    }

    pub fn end(&mut self, id: &str) {
        self.deadlines.remove(id);
        if self.ended.len() >= MAX_ENDED_EXPORTS {
            self.ended.pop_front();
        }
        self.ended.push_back(id.to_owned());
    }

    pub fn has_ended(&self, id: &str) -> bool {
        self.ended.iter().any(|ended| ended == id)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.values().map(|deadline| deadline.unwrap_or_default()).min()
    }

    /// Removes the exports that have stopped asking. If one was only stopped, as by Ctrl-Z, its
    /// next call gets new tokens.
    pub fn take_silent(&mut self, now: Timestamp) -> Vec<String> {
        for deadline in self.deadlines.values_mut() {
            deadline.get_or_insert(now + EXPORT_TIMEOUT);
        }
        let silent = self.deadlines.extract_if(.., |_, deadline| is_due(*deadline, now));
        silent.map(|(id, _)| id).collect()
    }
}
