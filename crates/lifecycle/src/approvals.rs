//! What a person has approved, refused, or is being asked about.
//!
//! Each key stands for one terminal session and one thing that it asks for, such as one cluster's
//! tokens. The daemon derives the keys. The serialised names are part of the store's format.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kubecred_protocol::desktop::Answer;
use kubecred_protocol::{Key, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::{holds_no_time, shift_every_field};

/// An approval ends this long after its last call. It is longer than the furthest printed expiry,
/// so a client that keeps running keeps its approval.
const APPROVAL_IDLE_LIMIT: Duration = Duration::from_mins(15);
/// Clients run a failed plugin again at once, so a refusal stands for a while. The pause doubles
/// with each further refusal, because k9s and Lens never stop calling.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// A refusal that is older than this does not lengthen the next pause.
const REFUSAL_RETENTION: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approvals {
    /// The last call under each approval.
    last_calls: BTreeMap<Key, Timestamp>,
    refusals: BTreeMap<Key, Refusal>,
    /// The questions that are being asked.
    #[serde(skip)]
    pending: BTreeSet<Key>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Refusal {
    answer: Answer,
    at: Timestamp,
    pause: Duration,
}

shift_every_field! { Approvals: last_calls, refusals, pending }
shift_every_field! { Refusal: answer, at, pause }
holds_no_time! { Answer }

#[derive(Debug, PartialEq, Eq)]
pub enum ApprovalDecision {
    Approved,
    /// Ask the person, then call `finish_question`. Other callers wait until then.
    Ask,
    /// Another caller is asking the same question.
    Wait,
    /// The person gave this answer a short while ago.
    Refused(Answer),
}

impl Approvals {
    pub fn is_empty(&self) -> bool {
        self.last_calls.is_empty() && self.refusals.is_empty()
    }

    /// Returns whether `key` is approved.
    pub fn extend_if_approved(&mut self, now: Timestamp, key: Key) -> bool {
        match self.last_calls.get_mut(&key) {
            Some(last_call) if now < *last_call + APPROVAL_IDLE_LIMIT => {
                *last_call = now;
                true
            }
            Some(_) | None => false,
        }
    }

    /// `skips_pause` is for commands such as `approve`, which ask even just after a refusal.
    pub fn decide(&mut self, now: Timestamp, key: Key, skips_pause: bool) -> ApprovalDecision {
        if self.extend_if_approved(now, key) {
            return ApprovalDecision::Approved;
        }
        if !skips_pause
            && let Some(refusal) = self.refusals.get(&key)
            && now < refusal.at + refusal.pause
        {
            return ApprovalDecision::Refused(refusal.answer);
        }
        if self.pending.insert(key) { ApprovalDecision::Ask } else { ApprovalDecision::Wait }
    }

    /// With no `answer`, the caller has gone or cannot ask, and another may ask instead.
    pub fn finish_question(&mut self, now: Timestamp, key: Key, answer: Option<Answer>) {
        self.pending.remove(&key);
        self.last_calls.retain(|_, last_call| now < *last_call + APPROVAL_IDLE_LIMIT);
        self.refusals.retain(|_, refusal| now < refusal.at + REFUSAL_RETENTION);
        match answer {
            None | Some(Answer::NoDesktop) => {}
            Some(Answer::Allowed) => {
                self.refusals.remove(&key);
                self.last_calls.insert(key, now);
            }
            Some(answer @ (Answer::Denied | Answer::TimedOut)) => {
                let last = self.refusals.get(&key);
                let pause = last.map_or(FIRST_PAUSE, |last| MAX_PAUSE.min(last.pause * 2));
                self.refusals.insert(key, Refusal { answer, at: now, pause });
            }
        }
    }

    pub fn withdraw_all(&mut self) {
        self.last_calls.clear();
    }
}
