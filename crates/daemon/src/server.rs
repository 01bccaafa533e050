//! The daemon's end of the socket: reading requests and writing responses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kubecred_os::Peer;
use kubecred_protocol::requests::Message;
use kubecred_protocol::{
    Error, HEARTBEAT_INTERVAL, Line, MAX_REQUEST_SIZE, RequestEnvelope, ResponseEnvelope, Version,
};
use kubecred_sources::SourceQuery;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::agent::Agent;
use crate::session::{Session, handle};
use crate::sys::{Listener, Stream};
use crate::waiting::WaitingFor;

/// A caller writes its request as soon as it has connected, and reads the response at once.
const CALLER_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any prompt's timeout. This timeout releases the lock of a caller that was suspended.
const LOCK_TIMEOUT: Duration = Duration::from_mins(30);
/// Past this many connections that have sent nothing, the oldest is closed.
const MAX_IDLE_CONNECTIONS: usize = 200;

pub struct SocketServer {
    agent: Arc<Agent>,
    idle_connections: AtomicUsize,
    close_oldest_idle: Notify,
}

impl SocketServer {
    pub fn new(agent: Arc<Agent>) -> Self {
        Self { agent, idle_connections: AtomicUsize::new(0), close_oldest_idle: Notify::new() }
    }

    /// Answers one request, and further ones for as long as the session holds a lock. `None`
    /// means that the connection failed.
    pub async fn serve(self: Arc<Self>, stream: Stream) -> Option<()> {
        let peer = Listener::peer_pid(&stream).map(Peer::of).unwrap_or_default();
        let mut session = Session::new(self.agent.clone(), peer);
        let mut stream = BufReader::with_capacity(2048, stream);
        let mut line = self.read_first_line(&mut stream).await?;
        loop {
            let message = match decode(&line) {
                Ok(message) => message,
                Err(response) => return write_line(&mut stream, &response).await,
            };
            let is_stop = matches!(message, Message::Stop);
            let waiting_for = session.waiting_for.clone();
            let response =
                with_heartbeats(&mut stream, &waiting_for, handle(&mut session, message)).await?;
            write_line(&mut stream, &response).await?;
            if is_stop
                && matches!(ResponseEnvelope::decode(&response), Some(ResponseEnvelope::Ok(())))
            {
                // The connection stays open until the process has unlocked the store and exits.
                std::future::pending::<()>().await;
            }
            if !session.holds_lock() {
                return Some(());
            }
            line = timeout(LOCK_TIMEOUT, read_line(&mut stream)).await.ok()??;
        }
    }

    async fn read_first_line(&self, stream: &mut BufReader<Stream>) -> Option<Line> {
        if self.idle_connections.fetch_add(1, Ordering::Relaxed) >= MAX_IDLE_CONNECTIONS {
            self.close_oldest_idle.notify_one();
        }
        let line = tokio::select! {
            biased;
            line = timeout(CALLER_TIMEOUT, read_line(stream)) => line.ok().flatten(),
            () = self.close_oldest_idle.notified() => None,
        };
        self.idle_connections.fetch_sub(1, Ordering::Relaxed);
        line
    }
}

/// The error is the response to send. It never quotes the request, which may hold secrets.
fn decode(line: &[u8]) -> Result<Message<SourceQuery>, Line> {
    let refuse = |message: &str, hint: &str| {
        Err(ResponseEnvelope::<()>::Err(Error::permanent(message).hint(hint)).encode())
    };
    if line.len() > MAX_REQUEST_SIZE {
        return refuse("the request is larger than the limit of 4 MiB", "send less");
    }
    let (version, message) = match serde_json::from_slice::<RequestEnvelope<_>>(line) {
        Ok(request) => (request.version, Some(request.message)),
        Err(_) => match serde_json::from_slice::<RequestEnvelope<IgnoredAny>>(line) {
            Ok(request) => (request.version, None),
            Err(_) => {
                return refuse("the request cannot be read", "use kubecred to talk to this socket");
            }
        },
    };
    match message {
        Some(Message::Stop) => Ok(Message::Stop),
        _ if version > Version::CURRENT => Err(ResponseEnvelope::<()>::Outdated.encode()),
        Some(message) => Ok(message),
        None => refuse(
            "the running daemon is newer than this kubecred, and cannot read its request",
            "upgrade this copy of kubecred, or run `kubecred daemon stop`",
        ),
    }
}

/// Waits for a response, and meanwhile tells the caller that the daemon is not stuck.
async fn with_heartbeats(
    stream: &mut BufReader<Stream>,
    waiting_for: &WaitingFor,
    response: impl Future<Output = Line>,
) -> Option<Line> {
    let mut response = std::pin::pin!(response);
    loop {
        if let Ok(line) = timeout(HEARTBEAT_INTERVAL, &mut response).await {
            return Some(line);
        }
        let heartbeat: ResponseEnvelope<()> =
            waiting_for.get().map_or(ResponseEnvelope::Heartbeat, ResponseEnvelope::WaitingFor);
        write_line(stream, &heartbeat.encode()).await?;
    }
}

async fn read_line(stream: &mut BufReader<Stream>) -> Option<Line> {
    let mut line = Line::default();
    let length =
        stream.take(MAX_REQUEST_SIZE as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

async fn write_line(stream: &mut BufReader<Stream>, line: &[u8]) -> Option<()> {
    timeout(CALLER_TIMEOUT, stream.get_mut().write_all(line)).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if the request would be handled, or else the response to it.
    fn early_response(protocol: u32, message: &str) -> Option<String> {
        let line =
            format!(r#"{{"from":{{"protocol":{protocol},"version":[0,0,0]}},"ask":{message}}}"#);
        decode(line.as_bytes()).err().map(|line| String::from_utf8(line.to_vec()).unwrap())
    }

    #[test]
    fn a_newer_caller_is_told_that_the_daemon_is_outdated() {
        for message in [r#"{"get_status":null}"#, r#"{"from_the_future":1}"#] {
            assert_eq!(early_response(99, message).as_deref(), Some("\"outdated\"\n"));
        }
    }

    #[test]
    fn a_caller_of_any_version_can_stop_the_daemon() {
        assert_eq!([1, 99].map(|protocol| early_response(protocol, r#""stop""#)), [None, None]);
    }

    #[test]
    fn an_older_callers_request_is_handled_if_it_can_be_read() {
        assert_eq!(early_response(0, r#"{"get_status":null}"#), None);
        assert!(early_response(0, r#"{"from_the_past":1}"#).unwrap().contains("is newer than"));
    }
}
