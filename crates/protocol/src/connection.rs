//! The caller's end of the daemon's socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use crate::requests::Request;
use crate::{Line, Paths, RequestEnvelope, ResponseEnvelope, Result, SILENCE_TIMEOUT};

/// Large enough for a list of 100,000 tokens.
const MAX_RESPONSE_SIZE: u64 = 64 << 20;

pub struct Connection {
    stream: BufReader<kubecred_os::Stream>,
}

/// Why no response came from the daemon.
#[derive(Debug)]
pub enum ConnectionError {
    /// Nothing listens on the socket, or the daemon exited before it answered.
    NotRunning,
    TimedOut,
    /// The daemon is older than this caller.
    Outdated,
    /// The socket cannot be used, or belongs to another user.
    Unusable(io::Error),
}

impl Connection {
    /// Connects, and checks that the daemon runs as this user.
    pub fn open(paths: &Paths) -> Result<Self, ConnectionError> {
        Ok(Self {
            stream: BufReader::new(kubecred_os::open_stream(&paths.socket(), SILENCE_TIMEOUT)?),
        })
    }

    /// Sends a request and waits for its response. The inner result is the daemon's.
    pub fn send<R: Request>(&mut self, request: R) -> Result<Result<R::Response>, ConnectionError> {
        self.send_watching(request, |_| {})
    }

    /// Like [`Self::send`], and calls `on_heartbeat` with what the request is waiting for, if the
    /// daemon says.
    pub fn send_watching<R: Request>(
        &mut self,
        request: R,
        on_heartbeat: impl FnMut(Option<&str>),
    ) -> Result<Result<R::Response>, ConnectionError> {
        match RequestEnvelope::encode(request) {
            Ok(line) => self.send_encoded::<R>(&line, on_heartbeat),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Like [`Self::send_watching`], for a caller that may have to send the same request again.
    pub fn send_encoded<R: Request>(
        &mut self,
        request: &Line,
        mut on_heartbeat: impl FnMut(Option<&str>),
    ) -> Result<Result<R::Response>, ConnectionError> {
        self.stream.get_mut().write_all(request)?;
        loop {
            let mut line = Line::new(Vec::with_capacity(1024));
            self.stream.by_ref().take(MAX_RESPONSE_SIZE).read_until(b'\n', &mut line)?;
            if line.last() != Some(&b'\n') {
                return Err(ConnectionError::NotRunning);
            }
            let unreadable = || io::Error::other("the daemon's response cannot be read");
            match ResponseEnvelope::decode(&line).ok_or_else(unreadable)? {
                ResponseEnvelope::Heartbeat => on_heartbeat(None),
                ResponseEnvelope::WaitingFor(what) => on_heartbeat(Some(&what)),
                ResponseEnvelope::Outdated => return Err(ConnectionError::Outdated),
                ResponseEnvelope::Ok(response) => return Ok(Ok(response)),
                ResponseEnvelope::Err(error) => return Ok(Err(error)),
            }
        }
    }

    /// Waits up to two seconds for the daemon to close the connection, and says whether it did.
    pub fn wait_for_close(&mut self) -> bool {
        let read = self.stream.read(&mut [0]).map_err(ConnectionError::from);
        matches!(read, Ok(0) | Err(ConnectionError::NotRunning))
    }
}

impl From<io::Error> for ConnectionError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::NotConnected
            | ErrorKind::BrokenPipe => Self::NotRunning,
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Unusable(error),
        }
    }
}
