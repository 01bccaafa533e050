//! The daemon's end of the socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kubecred_protocol::{Ask, Greeting, HEARTBEAT, Problem, REQUEST_LIMIT, Reply, Request};
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::agent::Agent;
use crate::session::{Done, Session};
use crate::sys::Stream;

/// A client writes its request as soon as it has connected, and reads the reply at once.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than any prompt. It frees the turn of a caller that was suspended.
const TURN_PATIENCE: Duration = Duration::from_mins(30);
/// Past this many connections that have sent nothing, the oldest is closed.
const IDLE_CONNECTIONS: usize = 200;

#[derive(Default)]
pub struct Server {
    idle: AtomicUsize,
    make_room: Notify,
}

impl Server {
    /// Answers one request, and the next ones for as long as the client holds a turn.
    pub async fn converse(self: Arc<Self>, agent: Arc<Agent>, stream: Stream) -> Option<()> {
        let mut stream = BufReader::with_capacity(2048, stream);
        let mut session = Session::new(agent.clone());
        let mut line = self.first_line(&mut stream).await?;
        loop {
            let ask = match parse(&line) {
                Ok(ask) => ask,
                Err(reply) => return send(&mut stream, &reply).await,
            };
            let stops = matches!(ask, Ask::Stop);
            let result = {
                let mut answer = std::pin::pin!(session.answer(ask));
                loop {
                    match timeout(HEARTBEAT, &mut answer).await {
                        Ok(result) => break result,
                        Err(_) => send(&mut stream, &Reply::Working).await?,
                    }
                }
            };
            let stops = stops && result.is_ok();
            send(&mut stream, &result.map_or_else(Reply::Failed, Reply::Done)).await?;
            if stops {
                // The client learns that the store is free when the connection closes.
                std::future::pending::<()>().await;
            }
            if !session.holds_turn() {
                return Some(());
            }
            line = timeout(TURN_PATIENCE, read_line(&mut stream)).await.ok()??;
        }
    }

    async fn first_line(&self, stream: &mut BufReader<Stream>) -> Option<Zeroizing<Vec<u8>>> {
        if self.idle.fetch_add(1, Ordering::Relaxed) >= IDLE_CONNECTIONS {
            self.make_room.notify_one();
        }
        let line = tokio::select! {
            biased;
            line = timeout(CLIENT_PATIENCE, read_line(stream)) => line.ok().flatten(),
            () = self.make_room.notified() => None,
        };
        self.idle.fetch_sub(1, Ordering::Relaxed);
        line
    }
}

async fn read_line(stream: &mut BufReader<Stream>) -> Option<Zeroizing<Vec<u8>>> {
    let mut line = Zeroizing::new(Vec::new());
    let length = stream.take(REQUEST_LIMIT + 1).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

/// Errors never quote the request, which may hold secrets.
fn parse(line: &[u8]) -> Result<Ask, Box<Reply<Done>>> {
    let refuse =
        |message: &str, hint: &str| Box::new(Reply::Failed(Problem::lasting(message).hint(hint)));
    if line.len() as u64 > REQUEST_LIMIT {
        return Err(refuse("the request is larger than the limit of 4 MiB", "send less"));
    }
    let (from, ask) = match serde_json::from_slice::<Request<Ask>>(line) {
        Ok(request) => (request.from, Some(request.ask)),
        Err(_) => match serde_json::from_slice::<Request<IgnoredAny>>(line) {
            Ok(request) => (request.from, None),
            Err(_) => {
                return Err(refuse(
                    "the request cannot be read",
                    "use kubecred to talk to this socket",
                ));
            }
        },
    };
    match ask {
        Some(Ask::Stop) => Ok(Ask::Stop),
        _ if from > Greeting::CURRENT => Err(Box::new(Reply::Outdated)),
        Some(ask) => Ok(ask),
        None => Err(refuse(
            "the running daemon is newer than this kubecred, and cannot read its request",
            "upgrade this copy of kubecred, or run `kubecred daemon stop`",
        )),
    }
}

async fn send(stream: &mut BufReader<Stream>, reply: &Reply<Done>) -> Option<()> {
    let mut line = Zeroizing::new(Vec::with_capacity(512));
    serde_json::to_writer(&mut *line, reply).ok()?;
    line.push(b'\n');
    timeout(CLIENT_PATIENCE, stream.get_mut().write_all(&line)).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(protocol: u32, ask: &str) -> &'static str {
        let line = format!(r#"{{"from":{{"protocol":{protocol},"version":[0,0,0]}},"ask":{ask}}}"#);
        match parse(line.as_bytes()).map_err(|reply| *reply) {
            Ok(_) => "answered",
            Err(Reply::Outdated) => "outdated",
            Err(_) => "refused",
        }
    }

    #[test]
    fn a_newer_client_can_always_replace_this_daemon() {
        assert_eq!(outcome(1, r#""status""#), "answered");
        assert_eq!(outcome(99, r#""status""#), "outdated");
        assert_eq!(outcome(99, r#"{"from_the_future":1}"#), "outdated");
        assert_eq!(outcome(99, r#""stop""#), "answered");
        assert_eq!(outcome(0, r#"{"from_the_past":1}"#), "refused");
    }
}
