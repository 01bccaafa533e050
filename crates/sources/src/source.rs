use std::sync::Arc;

use async_trait::async_trait;
use kubecred_protocol::{
    Call, Credential, Delivery, Lease, Login, Memory, Moment, Problem, Retirement, Secret, Verdict,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Order, Person};

/// One kind of credential. All but [`Source::attend`] runs in the daemon.
///
/// The [`Kind`](kubecred_protocol::Kind) of a returned problem steers the lifecycle: an outage
/// must be `Passing`, and only a definite refusal of the login may be `LoginEnded`.
#[async_trait]
pub trait Source: Send + Sync {
    /// The `source` of its labels.
    fn name(&self) -> &'static str;

    /// The subcommand that asks for its credentials.
    fn command_name(&self) -> &'static str {
        self.name()
    }

    /// Adds help and flags to that subcommand.
    fn describe(&self, command: clap::Command) -> clap::Command;

    /// Works out what a call asks for. It runs on every warm call, so it may read a small file
    /// but not the network.
    fn order(&self, arguments: &clap::ArgMatches, call: &Call) -> Result<Order, Problem>;

    /// Makes a lease that ends no later than `work.not_after`.
    async fn issue(&self, work: &Work) -> Result<Issued, Problem>;

    /// Whether nothing is lost if the process ends in the middle of [`Source::issue`].
    fn can_abandon_issue(&self) -> bool {
        false
    }

    /// Asks whether a lease still works. An error leaves the lease in place.
    async fn check(&self, _work: &Work, _lease: &Lease) -> Result<Verdict, Problem> {
        Ok(Verdict::Good)
    }

    /// Makes the login of an order whose basis is `Supplied`. The login is stored, so it must not
    /// hold the supplied secret.
    async fn establish(&self, _work: &Work) -> Result<Login, Problem> {
        Err(unsupported(self.name(), "log in unattended"))
    }

    /// Makes the successor of a rolling login. After a restart there is no order.
    async fn roll(&self, _work: &Work) -> Result<Login, Problem> {
        Err(unsupported(self.name(), "renew a login"))
    }

    /// Gives up `work.login` at the server, and says how many tokens that revoked.
    async fn retire(&self, _work: &Work, _why: &Retirement) -> Result<usize, Problem> {
        Ok(0)
    }

    /// Answers one of the source's own commands with the login, which stays in the daemon.
    async fn query(&self, _work: &Work, _question: Value) -> Result<Value, Problem> {
        Err(unsupported(self.name(), "answer questions"))
    }

    /// The caller's part, in the caller's process: a `Personal` login, or the lease of an order
    /// whose worker is `Caller`.
    async fn attend(
        &self,
        _order: &Order,
        _memory: &Memory,
        _person: &dyn Person,
    ) -> Result<Delivery, Problem> {
        Err(unsupported(self.name(), "log a person in"))
    }

    /// What follows `kubecred login` to make the `Personal` login of this order.
    fn login_arguments(&self, _order: &Order, _memory: &Memory) -> Vec<String> {
        Vec::new()
    }
}

/// What a source is given for one job.
#[derive(Clone)]
pub struct Work {
    /// The latest order for this key, if there has been one since the daemon started.
    pub order: Option<Arc<Order>>,
    pub login: Option<Arc<Login>>,
    /// Marks every token made under this login, so that a logout can find them all.
    pub chain: String,
    /// The end of the login.
    pub not_after: Option<Moment>,
    /// Until when the lease being replaced can still be served.
    pub predecessor_until: Option<Moment>,
    /// Under `kubecred run`, which may be killed: nothing may last longer than an hour.
    pub brief: bool,
    pub broker: Arc<dyn Broker>,
}

/// Gets the credential of another call, such as an order's parent.
#[async_trait]
pub trait Broker: Send + Sync {
    async fn credential(&self, call: &Call) -> Result<Credential, Problem>;
}

pub struct Issued {
    /// An error only with a successor, which must not be lost with the lease.
    pub lease: Result<Lease, Problem>,
    /// The login's successor, if issuing replaced it. It is saved before it is used.
    pub login: Option<Login>,
}

impl Work {
    pub fn order(&self) -> Result<&Order, Problem> {
        self.order.as_deref().ok_or_else(|| Problem::lasting("no call has asked for this yet"))
    }

    pub fn login(&self) -> Result<&Login, Problem> {
        self.login.as_deref().ok_or_else(|| Problem::lasting("there is no login"))
    }

    /// The source's own part of the login, as [`Work::hold`] packed it.
    pub fn held<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_str(self.login()?.held.expose()).map_err(|_| {
            Problem::new(kubecred_protocol::Kind::LoginEnded, "the stored login cannot be read")
        })
    }

    /// Packs a source's own part of a login.
    pub fn hold(held: &impl Serialize) -> Secret {
        serde_json::to_string(held).expect("logins are plain data").into()
    }
}

impl From<Lease> for Issued {
    fn from(lease: Lease) -> Self {
        Self { lease: Ok(lease), login: None }
    }
}

/// Names a token that has no name of its own, by a prefix of its SHA-256.
pub fn token_id(token: &str) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, token.as_bytes());
    format!("sha256:{}", hex::encode(&digest.as_ref()[..6]))
}

fn unsupported(source: &str, what: &str) -> Problem {
    Problem::lasting(format!("the {source} source cannot {what}"))
}
