//! The Chrome `DevTools` Protocol over a pipe: JSON messages that each end with a NUL.
//!
//! [`Call`] lists every command that kubecred sends. None attaches to a page, so kubecred can
//! neither read a page nor run a script in one.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use kubecred_os::signals::DeferredSignals;
use kubecred_protocol::Secret;
use serde::Deserialize;
use serde_json::json;
use url::Url;
use zeroize::Zeroizing;

/// A browser holds at most about 3,300 cookies of 4 KiB.
const MAX_MESSAGE_SIZE: u64 = 32 << 20;
/// How long a browser has to answer after Ctrl-C.
const TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(2);
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Call<'a> {
    GetVersion,
    OpenWindow(&'a Url),
    ListTargets,
    ListCookies,
    Close,
}

/// The result of any call, reduced to the fields that kubecred reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallResult {
    pub cookies: Vec<Cookie>,
    pub target_infos: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: Secret,
    /// The host that set the cookie, or a dot and a domain if the cookie covers subdomains.
    pub domain: String,
    pub path: String,
    /// Set on the cookie of a frame inside another site's page.
    pub partition_key: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Target {
    /// `page` for a tab.
    #[serde(rename = "type")]
    pub kind: String,
}

pub enum CallError {
    /// The browser has closed the pipe.
    Disconnected,
    /// The deadline passed, or a termination signal arrived.
    NoAnswer,
    Refused(String),
}

#[derive(Deserialize)]
struct Reply {
    /// `None` for an event.
    id: Option<u64>,
    #[serde(default)]
    result: CallResult,
    error: Option<ReplyError>,
}

#[derive(Deserialize)]
struct ReplyError {
    message: String,
}

pub struct DevTools {
    commands: PipeWriter,
    replies: Receiver<Reply>,
    last_id: u64,
}

impl DevTools {
    pub fn new(commands: PipeWriter, replies: PipeReader) -> Self {
        // Reading a pipe has no timeout, so it needs a thread.
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut replies = BufReader::new(replies);
            while let Some(reply) = read_reply(&mut replies)
                && sender.send(reply).is_ok()
            {}
        });
        Self { commands, replies: receiver, last_id: 0 }
    }

    pub fn call(&mut self, call: Call<'_>, deadline: Instant) -> Result<CallResult, CallError> {
        self.call_while(call, deadline, || true)
    }

    /// Like [`Self::call`], but stops waiting as soon as `keep_waiting` returns false.
    pub fn call_while(
        &mut self,
        call: Call<'_>,
        mut deadline: Instant,
        keep_waiting: impl Fn() -> bool,
    ) -> Result<CallResult, CallError> {
        self.send(call)?;
        while Instant::now() < deadline && keep_waiting() {
            match self.replies.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(Reply { id, result, error }) if id == Some(self.last_id) => {
                    return error.map_or(Ok(result), |it| Err(CallError::Refused(it.message)));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(CallError::Disconnected),
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
            }
            if DeferredSignals::has_arrived() {
                deadline = deadline.min(Instant::now() + TIMEOUT_AFTER_SIGNAL);
            }
        }
        Err(CallError::NoAnswer)
    }

    /// Sends a command, and does not wait for its reply.
    pub fn send(&mut self, call: Call<'_>) -> Result<(), CallError> {
        let (method, params) = match call {
            Call::OpenWindow(url) => {
                ("Target.createTarget", json!({"url": url, "newWindow": true}))
            }
            Call::GetVersion => ("Browser.getVersion", json!({})),
            Call::ListTargets => ("Target.getTargets", json!({})),
            Call::ListCookies => ("Storage.getCookies", json!({})),
            Call::Close => ("Browser.close", json!({})),
        };
        self.last_id += 1;
        let message = json!({"id": self.last_id, "method": method, "params": params});
        let written = self.commands.write_all(format!("{message}\0").as_bytes());
        written.map_err(|_| CallError::Disconnected)
    }
}

/// `None` at the end of the pipe, and for anything that is not a message.
fn read_reply(replies: &mut impl BufRead) -> Option<Reply> {
    let mut message = Zeroizing::new(Vec::new());
    replies.take(MAX_MESSAGE_SIZE).read_until(0, &mut message).ok()?;
    serde_json::from_slice(message.strip_suffix(&[0])?).ok()
}
