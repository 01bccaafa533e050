//! Socket messages: one JSON line each way.

use serde::{Deserialize, Serialize};

use crate::{Call, Details, Label, Lease, Login, Problem, Secret};

/// Raised whenever a message changes. [`Greeting`], [`Reply::Outdated`] and [`Ask::Stop`] never
/// change, so that any client can replace any daemon.
pub const PROTOCOL: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Request<A> {
    pub from: Greeting,
    pub ask: A,
}

/// How new a program is. Later greetings compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub version: [u32; 3],
}

impl Greeting {
    pub const CURRENT: Self = Self {
        protocol: PROTOCOL,
        version: [
            number(env!("CARGO_PKG_VERSION_MAJOR")),
            number(env!("CARGO_PKG_VERSION_MINOR")),
            number(env!("CARGO_PKG_VERSION_PATCH")),
        ],
    };
}

const fn number(digits: &str) -> u32 {
    match u32::from_str_radix(digits, 10) {
        Ok(number) => number,
        Err(_) => panic!("cargo versions are numbers"),
    }
}

/// Each variant names what a [`Reply::Done`] holds for it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// [`Answer`].
    Credential { call: Call, asker: Asker },
    /// [`Memory`]. This connection then holds the turn of the call's login, unless another does.
    BeginLogin(Call),
    /// Ends the turn that this connection holds. If a lease could not be kept, what to print for
    /// it this once.
    Deliver { call: Call, result: Box<Result<Delivery, Problem>> },
    /// Whatever the source answers. `call` is a credential call that names the login.
    Query { call: Call, question: serde_json::Value },
    /// A list of [`LoggedOut`]. With `force`, a login that cannot be revoked is forgotten.
    /// `call` narrows it to one login, and brings the proxy, or a job's secret, to revoke with.
    Logout { selection: Selection, force: bool, call: Option<Call> },
    /// The number of leases dropped. Nothing is revoked.
    DropLeases(Selection),
    /// [`Status`](crate::Status).
    Status,
    /// [`DaemonStatus`](crate::DaemonStatus).
    Daemon,
    /// Nothing. The connection closes once the daemon has saved and let go of the store.
    Stop,
}

/// What the process that asks for a credential can do itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asker {
    /// Only print.
    Plugin,
    /// Nothing more: it takes an ageing credential that it cannot help to renew.
    Resigned,
    /// Run a wrapped plugin, but ask nobody.
    Unattended,
    /// Run a wrapped plugin, and prompt.
    Attended,
    /// Renew a wrapped plugin's credential, with nobody waiting for it.
    Background,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply<T> {
    /// Sent while the answer is being worked on, so that silence means a stuck daemon.
    Working,
    /// The daemon is older than the client.
    Outdated,
    Done(T),
    Failed(Problem),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Print this. With `renew`, also start a background renewal.
    Ready { output: Secret, renew: bool },
    /// The plugin must hand over to `kubecred`; a background renewal is not needed.
    NotForYou,
    /// Do the caller's part, then send [`Ask::Deliver`]. Hanging up passes the turn on.
    YourTurn(Memory),
}

/// What is left of the last login, to spare the person some typing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub details: Details,
    /// Forgotten at logout.
    pub trust: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Login(Login),
    Lease(Lease),
}

/// Picks logins or leases by their labels. An absent part matches all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub source: Option<String>,
    pub server: Option<String>,
    pub account: Option<String>,
    pub scope: Option<String>,
}

impl Selection {
    pub fn matches(&self, label: &Label) -> bool {
        let allows = |wanted: &Option<String>, part| wanted.as_ref().is_none_or(|it| it == part);
        allows(&self.source, &label.source)
            && allows(&self.server, &label.server)
            && allows(&self.account, &label.account)
            && allows(&self.scope, &label.scope)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoggedOut {
    pub label: Label,
    /// How many tokens the server deleted.
    pub revoked: Result<usize, Problem>,
    /// Whether revoking will be tried again.
    pub pending: bool,
}
