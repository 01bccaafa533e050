//! The client's end of the socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::{Greeting, Places, Problem, Reply, Request, sys};

/// How often a busy daemon says [`Reply::Working`].
pub const HEARTBEAT: Duration = Duration::from_millis(500);
/// A real request is a few kilobytes, most of it a CA certificate.
pub const REQUEST_LIMIT: u64 = 4 << 20;
/// A list of 100,000 tokens fits.
const REPLY_LIMIT: u64 = 64 << 20;
/// Silence for this long means that the daemon is stopped or stuck.
const SILENCE: Duration = Duration::from_secs(2);

pub struct Connection {
    stream: BufReader<sys::Stream>,
}

/// Why the daemon gave no answer.
#[derive(Debug)]
pub enum Unanswered {
    /// Nothing listens, or the daemon went away.
    Absent,
    Silent,
    Outdated,
    /// The socket cannot be used, or cannot be trusted.
    Unusable(io::Error),
}

impl Connection {
    /// Connects, and makes sure that the other end runs as this user.
    pub fn open(places: &Places) -> Result<Self, Unanswered> {
        Ok(Self { stream: BufReader::new(sys::connect(places, SILENCE)?) })
    }

    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        ask: &impl Serialize,
    ) -> Result<Result<T, Problem>, Unanswered> {
        let mut line = Zeroizing::new(Vec::with_capacity(1024));
        serde_json::to_writer(&mut *line, &Request { from: Greeting::CURRENT, ask })
            .map_err(io::Error::other)?;
        line.push(b'\n');
        if line.len() as u64 > REQUEST_LIMIT {
            let problem = Problem::lasting("the request is larger than the limit of 4 MiB");
            return Ok(Err(problem.hint("look for an oversized argument, variable or CA file")));
        }
        self.stream.get_mut().write_all(&line)?;
        loop {
            line.clear();
            self.stream.by_ref().take(REPLY_LIMIT).read_until(b'\n', &mut line)?;
            if line.last() != Some(&b'\n') {
                return Err(Unanswered::Absent);
            }
            // The parser's own message could quote a token.
            let unreadable = |_| io::Error::other("the daemon's reply cannot be read");
            match serde_json::from_slice(&line).map_err(unreadable)? {
                Reply::Working => {}
                Reply::Outdated => return Err(Unanswered::Outdated),
                Reply::Done(answer) => return Ok(Ok(answer)),
                Reply::Failed(problem) => return Ok(Err(problem)),
            }
        }
    }

    /// Whether the daemon hung up before it fell silent.
    pub fn has_closed(&mut self) -> bool {
        let read = self.stream.read(&mut [0]).map_err(Unanswered::from);
        matches!(read, Ok(0) | Err(Unanswered::Absent))
    }
}

impl From<io::Error> for Unanswered {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::NotConnected
            | ErrorKind::BrokenPipe => Self::Absent,
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            _ => Self::Unusable(error),
        }
    }
}
