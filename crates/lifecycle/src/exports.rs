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
    running: BTreeMap<String, Silence>,
    /// The ids of the exports that said that they ended, oldest first.
    ended: VecDeque<String>,
}

/// An export's timeout passes in two halves, and the second begins when the daemon sees the first
/// end. So a pause that no clock shows, such as a suspend on Windows, cannot end an export.
#[derive(Default)]
struct Silence {
    /// `None` until the next timeout after a restart or a clock jump.
    half_ends_at: Option<Timestamp>,
    is_second_half: bool,
}

shift_every_field! { Exports: running, ended }
shift_every_field! { Silence: half_ends_at, is_second_half }

impl Exports {
    pub fn record_use(&mut self, now: Timestamp, id: &str) {
        if !self.has_ended(id) {
            let half_ends_at = Some(now + EXPORT_TIMEOUT / 2);
            self.running.insert(id.to_owned(), Silence { half_ends_at, is_second_half: false });
        }
    }

    /// Adds an export that has tokens in the store.
    pub fn restore(&mut self, id: &str) {
        self.running.insert(id.to_owned(), Silence::default());
    }

    pub fn note_clock_jump(&mut self) {
        self.running.values_mut().for_each(|silence| *silence = Silence::default());
    }

    pub fn end(&mut self, id: &str) {
        self.running.remove(id);
        if self.ended.len() >= MAX_ENDED_EXPORTS {
            self.ended.pop_front();
        }
        self.ended.push_back(id.to_owned());
    }

    pub fn has_ended(&self, id: &str) -> bool {
        self.ended.iter().any(|ended| ended == id)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.running.values().map(|silence| silence.half_ends_at.unwrap_or_default()).min()
    }

    /// Removes the exports that have stopped asking. If one asks again, it gets new tokens.
    pub fn take_silent(&mut self, now: Timestamp) -> Vec<String> {
        let half_ends_at = Some(now + EXPORT_TIMEOUT / 2);
        for silence in self.running.values_mut() {
            if silence.half_ends_at.is_none() {
                silence.half_ends_at = half_ends_at;
            } else if is_due(silence.half_ends_at, now) && !silence.is_second_half {
                *silence = Silence { half_ends_at, is_second_half: true };
            }
        }
        let silent = self.running.extract_if(.., |_, silence| is_due(silence.half_ends_at, now));
        silent.map(|(id, _)| id).collect()
    }
}

#[test]
fn a_pause_that_no_clock_shows_leaves_an_export_time_to_ask() {
    let mut exports = Exports::default();
    exports.record_use(Timestamp(0), "mine");
    let resumed_at = Timestamp(0) + EXPORT_TIMEOUT * 10;
    assert!(exports.take_silent(resumed_at).is_empty());
    assert_eq!(exports.take_silent(resumed_at + EXPORT_TIMEOUT / 2), ["mine"]);
}
