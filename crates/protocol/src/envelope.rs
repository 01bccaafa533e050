//! The wire format: one line of JSON each way.
//!
//! The envelopes' serialised forms never change, so that any caller can recognise and replace
//! any older daemon.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::requests::Request;
use crate::{Error, Result};

/// Raise this whenever a request or response changes.
const PROTOCOL: u32 = 4;
/// A real request is a few kilobytes, most of it a CA certificate.
pub const MAX_REQUEST_SIZE: usize = 4 << 20;
/// How often a busy daemon sends [`ResponseEnvelope::Heartbeat`].
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// Four missed heartbeats mean that the daemon is suspended or stuck.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(2);

/// One encoded envelope, with its newline. It may hold secrets, so it is wiped when dropped.
pub type Line = Zeroizing<Vec<u8>>;

/// A program's protocol number and release. A newer program compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub protocol: u32,
    #[serde(rename = "version")]
    pub release: [u32; 3],
}

impl Version {
    pub const CURRENT: Self = Self {
        protocol: PROTOCOL,
        release: [
            parse_number(env!("CARGO_PKG_VERSION_MAJOR")),
            parse_number(env!("CARGO_PKG_VERSION_MINOR")),
            parse_number(env!("CARGO_PKG_VERSION_PATCH")),
        ],
    };
}

#[derive(Serialize, Deserialize)]
pub struct RequestEnvelope<M> {
    #[serde(rename = "from")]
    pub version: Version,
    #[serde(rename = "ask")]
    pub message: M,
}

impl RequestEnvelope<()> {
    pub fn encode(request: impl Request) -> Result<Line> {
        let message = request.into_message();
        let line = encode(&RequestEnvelope { version: Version::CURRENT, message });
        if line.len() > MAX_REQUEST_SIZE {
            return Err(Error::permanent("the request is larger than the limit of 4 MiB")
                .hint("look for an oversized argument, variable or CA file"));
        }
        Ok(line)
    }
}

#[derive(Serialize, Deserialize)]
pub enum ResponseEnvelope<T> {
    /// Sent while the daemon works on a request, so that silence means a stuck daemon.
    #[serde(rename = "working")]
    Heartbeat,
    /// A heartbeat that says what the request is waiting for.
    #[serde(rename = "waiting")]
    WaitingFor(String),
    /// The daemon is older than the caller.
    #[serde(rename = "outdated")]
    Outdated,
    #[serde(rename = "done")]
    Ok(T),
    #[serde(rename = "failed")]
    Err(Error),
}

impl<T: Serialize + DeserializeOwned> ResponseEnvelope<T> {
    pub fn encode(&self) -> Line {
        encode(self)
    }

    /// The parser's own error is dropped, because it could quote a token.
    pub fn decode(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

impl<T> From<Result<T>> for ResponseEnvelope<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::Err, Self::Ok)
    }
}

fn encode(envelope: &impl Serialize) -> Line {
    let mut line = Zeroizing::new(Vec::with_capacity(1024));
    if serde_json::to_writer(&mut *line, envelope).is_err() {
        // Only a path that is not UTF-8 fails. The peer reports an empty line as unreadable.
        line.clear();
    }
    line.push(b'\n');
    line
}

const fn parse_number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("cargo versions are numbers"),
    }
}
