//! Tokens of an `OpenID` Connect issuer: a person's, a client's own, or a CI job's.

mod arguments;
mod check;
mod ci;
mod held;
mod issuer;
mod login;
mod wanted;

use async_trait::async_trait;
use clap::{Args, FromArgMatches};
use kubecred_protocol::{Call, Delivery, Lease, Memory, Problem, Retirement, Verdict};

use crate::{Issued, Order, Person, Source, Work};
use arguments::Arguments;
use wanted::Wanted;

pub const NAME: &str = "oidc";

pub struct Oidc;

/// The particulars of an OIDC order.
enum Particulars {
    Person(Wanted),
    Client(Wanted),
    Job(ci::Job),
}

#[async_trait]
impl Source for Oidc {
    fn name(&self) -> &'static str {
        NAME
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        Arguments::augment_args(command.next_display_order(0))
            .about("Print an OIDC credential; takes the flags of `kubectl oidc-login get-token`")
            .args_override_self(true)
            // The issuer alone decides how long its tokens last.
            .mut_arg("ttl", |ttl| ttl.hide(true))
    }

    fn order(&self, matches: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        let arguments = Arguments::from_arg_matches(matches)
            .map_err(|error| Problem::lasting(error.to_string()))?;
        if arguments.job.ci {
            return ci::order(&arguments, call);
        }
        Wanted::order(arguments, matches.get_one("min_ttl").copied().unwrap_or_default(), call)
    }

    async fn issue(&self, work: &Work) -> Result<Issued, Problem> {
        match work.order()?.particulars() {
            Particulars::Person(wanted) => held::issue(work, wanted).await,
            Particulars::Client(wanted) => login::as_client(wanted).await.map(Issued::from),
            Particulars::Job(job) => job.issue().await.map(Issued::from),
        }
    }

    async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        check::check(work, lease).await
    }

    async fn retire(&self, work: &Work, why: &Retirement) -> Result<usize, Problem> {
        held::retire(work, why).await
    }

    async fn attend(
        &self,
        order: &Order,
        memory: &Memory,
        person: &dyn Person,
    ) -> Result<Delivery, Problem> {
        let Particulars::Person(wanted) = order.particulars() else {
            return Err(Problem::lasting("this credential needs no login").hint("just use it"));
        };
        login::as_person(wanted, memory, person).await.map(Delivery::Login)
    }

    fn login_arguments(&self, order: &Order, _memory: &Memory) -> Vec<String> {
        match order.particulars() {
            Particulars::Person(wanted) => wanted.login_arguments(),
            _ => Vec::new(),
        }
    }
}

impl Particulars {
    fn call(&self) -> &Call {
        match self {
            Self::Person(wanted) | Self::Client(wanted) => &wanted.call,
            Self::Job(job) => &job.call,
        }
    }
}
