//! Rancher has no refresh call, but an unscoped token can create others. So the login is one
//! unscoped token, and leases are short-lived tokens created with it.

mod address;
mod api;
mod arguments;
mod bearer;
mod clusters;
mod held;
mod job;
mod lease;
mod login;
mod query;
mod retire;
pub mod settings;
mod token_record;
mod tokens;

use async_trait::async_trait;
use clap::Args;
use kubecred_protocol::{Call, Delivery, Lease, Login, Memory, Problem, Retirement, Verdict};
use serde_json::Value;

pub use address::Server;
pub use arguments::{Access, DEFAULT_ACCOUNT, Entrance, JOB_ACCOUNT, UNSCOPED, parse_account};
pub use bearer::{Bearer, is_token_id};
pub use clusters::{Cluster, Endpoint};
pub use job::{named_server, without_job};
pub use login::{Given, LoginPlan};
pub use query::{ClusterList, Question, TokenList};
pub use token_record::{TokenKind, TokenRecord};

use crate::{Issued, Order, Person, Source, Work};
use arguments::{TokenArguments, Wanted};

pub const NAME: &str = "rancher";

pub struct Rancher;

#[async_trait]
impl Source for Rancher {
    fn name(&self) -> &'static str {
        NAME
    }

    fn command_name(&self) -> &'static str {
        "token"
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        TokenArguments::augment_args(command)
            .about("Print a Rancher credential; takes every flag of `rancher token`")
    }

    fn order(&self, arguments: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        Wanted::order(arguments, call)
    }

    async fn issue(&self, work: &Work) -> Result<Issued, Problem> {
        lease::issue(work).await.map(Issued::from)
    }

    fn can_abandon_issue(&self) -> bool {
        true
    }

    async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        lease::check(work, lease).await
    }

    async fn establish(&self, work: &Work) -> Result<Login, Problem> {
        job::establish(work).await
    }

    async fn roll(&self, work: &Work) -> Result<Login, Problem> {
        held::roll(work).await
    }

    async fn retire(&self, work: &Work, why: &Retirement) -> Result<usize, Problem> {
        retire::retire(work, why).await
    }

    async fn query(&self, work: &Work, question: Value) -> Result<Value, Problem> {
        query::answer(work, question).await
    }

    async fn attend(
        &self,
        order: &Order,
        memory: &Memory,
        person: &dyn Person,
    ) -> Result<Delivery, Problem> {
        let mut plan = LoginPlan::new(order);
        plan.as_before = true;
        plan.log_in(memory, person).await.map(Delivery::Login)
    }

    fn login_arguments(&self, order: &Order, _memory: &Memory) -> Vec<String> {
        order.particulars::<Wanted>().login_arguments()
    }
}
