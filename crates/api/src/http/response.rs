//! A response, and the errors that can be read from it.

use kubecred_protocol::{Error, ErrorKind, Result, Secret, Timestamp};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, DuplexStream};
use zeroize::Zeroize;

/// An API's error is far shorter. The rest of a longer one is not read.
const MAX_ERROR_SIZE: usize = 64 << 10;
/// How much of a server's own message is worth quoting.
const MAX_QUOTE_LENGTH: usize = 300;

/// What a request asks for, which decides how large a successful response may be.
#[derive(Clone, Copy)]
pub enum ResponseLimit {
    /// Kubernetes stores no object above 1.5 MiB.
    Object,
    /// Rancher lists a user's tokens in one response, at about a kilobyte each.
    List,
}

impl ResponseLimit {
    fn mebibytes(self) -> usize {
        match self {
            Self::Object => 2,
            Self::List => 64,
        }
    }
}

/// A whole response. It has no `Debug`, since its body may hold a token.
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub received_at: Timestamp,
    /// The proxy that it came through, without its password.
    pub proxy: Option<String>,
    host: String,
    body: Body,
    secrets: Vec<Secret>,
}

/// Wiped when dropped. `Zeroizing` would also write to the unused capacity, which for a long list
/// makes megabytes resident that never held anything.
#[derive(Default)]
struct Body(Vec<u8>);

impl Drop for Body {
    fn drop(&mut self) {
        self.0.as_mut_slice().zeroize();
    }
}

impl Response {
    /// With a `parser_input`, the body of a success is written there, and is not kept.
    pub(super) async fn read(
        mut reply: reqwest::Response,
        host: &str,
        limit: ResponseLimit,
        parser_input: Option<&mut DuplexStream>,
        diagnose: impl Fn(reqwest::Error) -> Error,
    ) -> Result<Self> {
        let received_at = Timestamp::now();
        let status = reply.status();
        let mebibytes = limit.mebibytes();
        let too_large = || {
            Error::transient(format!(
                "{host} sent a reply larger than the limit of {mebibytes} MiB"
            ))
            .hint("check that this is the right server")
        };
        let max_size = if status.is_success() { mebibytes << 20 } else { MAX_ERROR_SIZE };
        if status.is_success() && reply.content_length() > Some(max_size as u64) {
            return Err(too_large());
        }
        let mut parser_input = if status.is_success() { parser_input } else { None };
        let mut body = Body::default();
        let mut room = max_size;
        while room > 0 || status.is_success() {
            let Some(chunk) = reply.chunk().await.map_err(&diagnose)? else { break };
            if chunk.len() > room && status.is_success() {
                return Err(too_large());
            }
            let chunk = &chunk[..chunk.len().min(room)];
            room -= chunk.len();
            let Some(input) = &mut parser_input else {
                body.0.extend_from_slice(chunk);
                continue;
            };
            // The write fails once the parser has met invalid JSON and stopped.
            if input.write_all(chunk).await.is_err() {
                break;
            }
        }
        let headers = reply.headers().clone();
        let host = host.to_owned();
        Ok(Self { status, headers, received_at, proxy: None, host, body, secrets: Vec::new() })
    }

    /// Keeps a secret of the request out of errors, in case the server repeats it.
    pub fn redact(&mut self, secret: &Secret) {
        if !secret.expose().is_empty() {
            self.secrets.push(secret.clone());
        }
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body.0)
    }

    /// The body of a success. Anything else is [`Response::to_error`].
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own message could quote a token.
        let parsed = if self.status.is_success() { self.parse() } else { None };
        parsed.ok_or_else(|| self.to_error())
    }

    /// The body, whatever the status.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body.0).ok()
    }

    /// The body, if it is short enough to be an error. A `Value` can take 30 times its text's size.
    pub fn error_body(&self) -> Option<Value> {
        if self.body.0.len() <= MAX_ERROR_SIZE { self.parse() } else { None }
    }

    /// Whether this status comes from the API itself. A gateway in front of a server that is down
    /// also answers 401 and 404, but without the API's error body.
    pub fn is_api_error(&self, status: StatusCode) -> bool {
        self.status == status
            && self
                .error_body()
                .is_some_and(|body| body["type"] == "error" || body["kind"] == "Status")
    }

    /// Whether the API says that the object `name` does not exist. Rancher also answers 404 when it
    /// cannot read its own API server, and when it lacks the whole API; only the message differs.
    pub fn is_true_miss(&self, name: &str) -> bool {
        let endings = [format!("\"{name}\" not found"), format!("{name} not found")];
        let names_object = |said: &str| endings.iter().any(|ending| said.ends_with(ending));
        self.is_api_error(StatusCode::NOT_FOUND)
            && self
                .error_body()
                .is_some_and(|body| body["message"].as_str().is_some_and(names_object))
    }

    /// Whether the API says that it has deleted the object `name`. A gateway or a sign-in page can
    /// answer 200 to any request.
    pub fn confirms_deletion(&self, name: &str) -> bool {
        #[derive(Deserialize)]
        struct Deleted {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
        }
        #[derive(Deserialize)]
        struct Status {
            kind: String,
            status: String,
        }
        let is_object = self.parse::<Deleted>().is_some_and(|object| object.metadata.name == name);
        let is_success = self
            .parse::<Status>()
            .is_some_and(|body| body.kind == "Status" && body.status == "Success");
        self.status == StatusCode::NO_CONTENT
            || self.status.is_success() && (is_object || is_success)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The server's clock when it answered, rounded down to a second.
    pub fn server_time(&self) -> Option<jiff::Timestamp> {
        http_date(self.header("date")?)
    }

    /// Converts a time on the server's clock to the local clock, erring on the early side.
    pub fn local_time(&self, time: jiff::Timestamp) -> Timestamp {
        let Some(server_now) = self.server_time() else { return Timestamp(time.as_millisecond()) };
        Timestamp(self.received_at.0 + time.as_millisecond() - server_now.as_millisecond() - 1000)
    }

    /// The error for a response that is not the expected one.
    pub fn to_error(&self) -> Error {
        let Self { host, status, .. } = self;
        let body = self.error_body();
        let is_html = self.header("content-type").is_some_and(|kind| kind.contains("html"));
        let error = if status.is_redirection() {
            let target = self.header("location").and_then(|url| url::Url::parse(url).ok());
            let target = target.as_ref().and_then(url::Url::host_str).unwrap_or("another address");
            Error::transient(format!("{host} answered with a redirect to {target} ({status})"))
                .hint("credentials never follow a redirect: use the server's own address")
        } else if is_html || self.body.0.trim_ascii_start().starts_with(b"<") {
            Error::transient(format!("{host} answered with an HTML page ({status}), not its API"))
                .hint("the server may be down, or a proxy or sign-in page may be in the way")
        } else if status.is_success() {
            Error::transient(format!("{host} sent an unexpected response"))
                .hint("check that this is the right server")
        } else {
            let permanent = status.is_client_error() && *status != 408 && body.is_some();
            let kind = if permanent { ErrorKind::Permanent } else { ErrorKind::Transient };
            let said = self.message().map(|said| format!(": {said}")).unwrap_or_default();
            let error = Error::new(kind, format!("{host} answered {status}{said}"));
            if permanent { error } else { error.hint("the server may be down; try again shortly") }
        };
        match (self.retry_after(), *status) {
            (Some(seconds), _) => Error { kind: ErrorKind::Throttled(seconds), ..error },
            (None, StatusCode::TOO_MANY_REQUESTS) => Error { kind: ErrorKind::Transient, ..error },
            _ => error,
        }
    }

    /// What an API's error says, shortened and without the request's secrets.
    pub fn message(&self) -> Option<String> {
        let body = self.error_body()?;
        let fields = ["message", "Message", "error_description", "error", "code"];
        let mut texts = fields.iter().filter_map(|field| body[field].as_str());
        let mut message = texts.find(|text| !text.is_empty())?.to_owned();
        for secret in &self.secrets {
            message = message.replace(secret.expose(), "<secret>");
        }
        Some(message.chars().take(MAX_QUOTE_LENGTH).collect())
    }

    fn retry_after(&self) -> Option<u64> {
        let value = self.header("retry-after")?.trim();
        let until = || {
            let end = self.local_time(http_date(value)?);
            Some(end.since(self.received_at).as_secs() + 2)
        };
        value.parse().ok().or_else(until).map(|seconds: u64| seconds.max(1))
    }
}

fn http_date(text: &str) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}
