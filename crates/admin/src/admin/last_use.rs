//! Deciding, without a guess, whether a token has been unused for some time.
//!
//! Older servers record no last use, and an upgraded server knows nothing of use before its
//! upgrade. So a v3 token with no last use counts as unused only if another token shows that the
//! server was already recording.

use std::time::Duration;

use jiff::Timestamp;
use kubecred_api::rancher::TokenRecord;
use kubecred_console::output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// The token was used, or created, within the period.
    Recent,
    Unused,
    /// The token is older than the period, and has no recorded use.
    Unrecorded,
}

pub struct UsePeriod {
    pub length: Duration,
    pub start: Timestamp,
    /// The earliest last use of any v3 token that has been observed.
    recording_since: Option<Timestamp>,
}

impl UsePeriod {
    pub fn ending(now: Timestamp, length: Duration) -> Self {
        let start = now.checked_sub(length).unwrap_or(Timestamp::MIN);
        Self { length, start, recording_since: None }
    }

    pub fn observe(&mut self, token: &TokenRecord) {
        let last_used = token.last_used.filter(|_| !token.is_ext());
        self.recording_since = self.recording_since.into_iter().chain(last_used).min();
    }

    pub fn use_of(&self, token: &TokenRecord) -> Use {
        match token.last_used.or(token.created) {
            Some(time) if time > self.start => Use::Recent,
            // Every server that has ext tokens has always recorded their use.
            _ if token.last_used.is_some() || token.is_ext() => Use::Unused,
            _ => Use::Unrecorded,
        }
    }

    /// Whether the server records last use. Call this, and the methods below it, only after every
    /// token has been observed.
    pub fn is_recorded_at_all(&self) -> bool {
        self.recording_since.is_some()
    }

    /// Whether [`Use::Unrecorded`] means unused.
    pub fn is_recorded_throughout(&self) -> bool {
        self.recording_since.is_some_and(|since| since <= self.start)
    }

    /// Says why this many tokens were not judged.
    pub fn explain_unrecorded(&self, count: usize) -> String {
        let (tokens, length) = (output::count(count, "token"), output::duration(self.length));
        let reason = match self.recording_since {
            None => "this Rancher does not record last use".into(),
            Some(since) => format!("the oldest last use on record is from {since}"),
        };
        format!("kubecred cannot tell whether {tokens} went unused for {length}: {reason}.")
    }
}
