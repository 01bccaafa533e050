//! Kubernetes service accounts: bound tokens by `TokenRequest`, legacy Secrets and token files.
//!
//! A token dies with the key that signed it, and only a fresh token shows which key signs now.
//! So every check makes one, and compares.

mod access;
mod api;
mod arguments;
mod bound;
mod claims;
mod legacy;
mod name;
mod own;
mod parsed;
mod signers;
mod unchanged;

use async_trait::async_trait;
use clap::Args;
use kubecred_protocol::{Call, Lease, Login, Problem, Verdict};

pub use access::{Access, Authority, Place};
pub use api::{Api, Minted, Request};
pub use claims::Claims;
pub use legacy::{LegacySecret, Signing};
pub use name::Name;
pub use signers::{EARLIER_KEY, KEY};
pub use unchanged::{FILE, READ_FROM, SECRET, secret_scope};

use crate::{Issued, Order, Source, Work};
use arguments::{Arguments, Wanted};

pub const NAME: &str = "service-account";

pub struct ServiceAccount;

#[async_trait]
impl Source for ServiceAccount {
    fn name(&self) -> &'static str {
        NAME
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        Arguments::augment_args(command)
            .about("Print a service account's token, and keep it valid through key rotation")
            .mut_arg("ttl", |ttl| {
                ttl.help("How long a new token should last; at least 10m is granted [default: 1h]")
            })
    }

    fn order(&self, arguments: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        Arguments::order(arguments, call)
    }

    async fn issue(&self, work: &Work) -> Result<Issued, Problem> {
        match work.order()?.particulars() {
            Wanted::Bound(bound) => bound.issue(work).await,
            Wanted::Secret(secret) => secret.issue(work).await.map(Issued::from),
            Wanted::File(file) => file.issue().map(Issued::from),
        }
    }

    async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        match work.order()?.particulars() {
            Wanted::Bound(bound) => bound.check(work, lease).await,
            Wanted::Secret(secret) => secret.check(work, lease).await,
            Wanted::File(_) => Ok(Verdict::Good),
        }
    }

    async fn establish(&self, work: &Work) -> Result<Login, Problem> {
        match work.order()?.particulars() {
            Wanted::Bound(bound) => own::establish(work, bound).await,
            _ => Err(Problem::lasting("only an account that renews itself has a login")),
        }
    }

    async fn roll(&self, work: &Work) -> Result<Login, Problem> {
        own::roll(work).await
    }
}
