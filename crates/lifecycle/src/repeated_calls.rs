//! Noticing that a cluster has refused a token which cannot be checked.
//!
//! A client does not tell its plugin about a 401. It only runs the plugin again, before the expiry
//! that was printed. A client that does so for another reason costs one needless new token.

use std::collections::VecDeque;

use kubecred_protocol::Timestamp;

use crate::clock::shift_every_field;
use crate::timing::REPEAT_CHECK_INTERVAL;

const MAX_CLIENTS: usize = 64;

/// The clients that were last served one lease, the latest first.
#[derive(Clone, Debug, Default)]
pub struct RepeatedCalls {
    clients: VecDeque<Client>,
}

#[derive(Clone, Debug, Default)]
struct Client {
    pid: u32,
    token_id: String,
    printed_expiry: Timestamp,
    /// kubectl tries five times, and a new token for each try would be refused like the first.
    ignored_until: Timestamp,
}

shift_every_field! { RepeatedCalls: clients }
shift_every_field! { Client: pid, token_id, printed_expiry, ignored_until }

impl RepeatedCalls {
    pub fn note_served(&mut self, pid: u32, token_id: &str, printed_expiry: Timestamp) {
        let position = self.clients.iter().position(|client| client.pid == pid);
        let earlier = position.and_then(|index| self.clients.remove(index)).unwrap_or_default();
        let token_id = token_id.to_owned();
        self.clients.push_front(Client { pid, token_id, printed_expiry, ..earlier });
        self.clients.truncate(MAX_CLIENTS);
    }

    /// Records a call, and returns whether it shows that the token was refused.
    pub fn note_call(&mut self, now: Timestamp, pid: u32, token_id: &str) -> bool {
        let Some(client) = self.clients.iter_mut().find(|client| client.pid == pid) else {
            return false;
        };
        let holds_token = client.token_id == token_id && now < client.printed_expiry;
        if !holds_token || now < client.ignored_until {
            return false;
        }
        client.ignored_until = now + REPEAT_CHECK_INTERVAL;
        true
    }
}
