//! The ways in which a server, or the ingress in front of it, goes wrong.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use serde_json::Value;

use super::http::{Call, Reply};
use crate::server::DropConnection;

#[derive(Clone, Debug)]
pub enum Fault {
    /// A 502 with an HTML page.
    BadGateway,
    /// A 200 with an HTML page, as from a captive portal.
    HtmlPage,
    /// This status and body, as from a gateway that speaks JSON.
    Json { status: u16, body: Value },
    /// A 429 with `Retry-After`, in whole seconds.
    TooManyRequests(Duration),
    /// A 503 with `Retry-After`, in whole seconds.
    Unavailable(Duration),
    /// This status with a body of so many bytes: a JSON array of zeros, which takes far more memory
    /// once it is parsed. It is streamed with no `Content-Length`.
    LargeBody { status: u16, bytes: usize },
    /// The request is handled after this long.
    Delay(Duration),
    /// The request is never handled or answered.
    Hang,
    /// A 307 to the same path and query under this base URL.
    Redirect(String),
    /// The request takes effect, and the connection closes with no reply.
    LoseReply,
}

impl Fault {
    /// Only for requests whose method and path begin like this: `"POST /v3/tokens"`, `"GET"`.
    pub fn on(self, request: &str) -> FaultRule {
        FaultRule { fault: self, request: request.to_owned(), remaining: usize::MAX }
    }

    /// Only for the next `count` requests.
    pub fn times(self, count: usize) -> FaultRule {
        self.on("").times(count)
    }

    pub(super) async fn apply(self, call: &Call, handle: impl Future<Output = Reply>) -> Reply {
        match self {
            Self::BadGateway => Reply::html(502, "502 Bad Gateway"),
            Self::HtmlPage => Reply::html(200, "Sign in to this network"),
            Self::Json { status, body } => Reply::json(status, &body),
            Self::TooManyRequests(wait) => Reply::html(429, "429 Too Many Requests")
                .with_header("retry-after", &wait.as_secs().to_string()),
            Self::Unavailable(wait) => Reply::html(503, "503 Service Unavailable")
                .with_header("retry-after", &wait.as_secs().to_string()),
            Self::LargeBody { status, bytes } => {
                Reply::new(status, "application/json", array_of_zeros(bytes))
            }
            Self::Delay(delay) => {
                tokio::time::sleep(delay).await;
                handle.await
            }
            Self::Hang => std::future::pending().await,
            Self::Redirect(base) => Reply::redirect(307, &(base + call.target())),
            Self::LoseReply => {
                let mut reply = handle.await;
                reply.0.extensions_mut().insert(DropConnection);
                reply
            }
        }
    }
}

/// `[0,0,0]`, of exactly `bytes` bytes. With fewer than three it is not JSON.
fn array_of_zeros(bytes: usize) -> Body {
    const CHUNK: usize = 64 << 10;
    let zeros = Bytes::from("0,".repeat(CHUNK / 2));
    let end = if bytes.is_multiple_of(2) { "0 ]" } else { "0]" };
    let Some(middle) = bytes.checked_sub(1 + end.len()) else {
        return Body::from(" ".repeat(bytes));
    };
    let middle =
        (0..middle).step_by(CHUNK).map(move |sent| zeros.slice(..CHUNK.min(middle - sent)));
    let chunks = [Bytes::from("[")].into_iter().chain(middle).chain([Bytes::from(end)]);
    Body::from_stream(futures_util::stream::iter(chunks.map(io::Result::Ok)))
}

/// A fault and the requests that suffer it.
#[derive(Clone, Debug)]
pub struct FaultRule {
    pub(super) fault: Fault,
    pub(super) request: String,
    pub(super) remaining: usize,
}

impl FaultRule {
    /// Only for the next `count` requests that match.
    pub fn times(self, count: usize) -> Self {
        Self { remaining: count, ..self }
    }
}

impl From<Fault> for FaultRule {
    fn from(fault: Fault) -> Self {
        fault.on("")
    }
}
