//! The oidc source.

use async_trait::async_trait;
use kubecred_protocol::{Call, Problem};

use crate::{Issued, Order, Source, Work};

pub struct Oidc;

#[async_trait]
impl Source for Oidc {
    fn name(&self) -> &'static str {
        "oidc"
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        command
    }

    fn order(&self, _: &clap::ArgMatches, _: &Call) -> Result<Order, Problem> {
        Err(Problem::lasting("this source is not available yet"))
    }

    async fn issue(&self, _: &Work) -> Result<Issued, Problem> {
        Err(Problem::lasting("this source is not available yet"))
    }
}
