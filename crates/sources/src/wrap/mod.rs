//! Caches and renews any other exec plugin. The plugin runs in the caller, never in the daemon.

mod identity;
mod plugin;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use clap::{Args, FromArgMatches};
use kubecred_protocol::{
    Call, ClusterInfo, Delivery, ExecInfo, Label, Lease, Memory, Problem, Verdict, Worker,
    variables,
};

use crate::{ClusterApi, Issued, Order, Person, Source, Work, parse_duration};

pub struct Wrap;

#[derive(clap::Args)]
struct Arguments {
    /// Let only this variable, and others so named, tell identities apart; `AWS_*` matches many
    #[arg(long, value_name = "NAME", value_parser = parse_names)]
    key_env: Vec<String>,
    /// Treat a change in this file as a change of identity
    #[arg(long, value_name = "FILE")]
    key_file: Vec<PathBuf>,
    /// Stop the plugin after this long [default: 1m, or 5m on a terminal]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The plugin and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// A pattern that matched nothing would silently leave its variable out of the identity.
fn parse_names(text: &str) -> Result<String, &'static str> {
    let is_pattern = |pattern: &str| {
        let name = pattern.trim().strip_suffix('*').unwrap_or(pattern.trim());
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-.".contains(it))
    };
    text.split(',')
        .all(is_pattern)
        .then(|| text.into())
        .ok_or("write names between commas; only the end may be `*`")
}

/// The particulars of a wrap order.
struct Wrapped {
    arguments: Arguments,
    /// The life of a credential that states none, if the caller chose one.
    ttl: Option<Duration>,
    cluster: Option<ClusterInfo>,
    call: Call,
}

impl Wrapped {
    /// The arguments may hold secrets, so this is all that is ever shown.
    fn name(&self) -> String {
        let program = Path::new(&self.arguments.command[0]);
        program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[async_trait]
impl Source for Wrap {
    fn name(&self) -> &'static str {
        "wrap"
    }

    fn describe(&self, command: clap::Command) -> clap::Command {
        Arguments::augment_args(command)
            .about("Cache and renew the credential of any other exec plugin")
            .mut_arg("ttl", |ttl| {
                ttl.help("How long to keep a credential that states no expiry [default: 5m]")
            })
    }

    fn order(&self, matches: &clap::ArgMatches, call: &Call) -> Result<Order, Problem> {
        let wrapped = Wrapped {
            arguments: Arguments::from_arg_matches(matches)
                .map_err(|it| Problem::lasting(it.to_string()))?,
            ttl: matches.get_one("ttl").copied(),
            cluster: ExecInfo::parse(call.variable(variables::EXEC_INFO))?.cluster().cloned(),
            call: call.clone(),
        };
        let server = wrapped.cluster.as_ref().and_then(|cluster| cluster.server.rsplit('@').next());
        let label = Label {
            source: self.name().into(),
            server: server.map_or_else(|| wrapped.name(), str::to_owned),
            account: wrapped.name(),
            scope: String::new(),
        };
        let checkable = wrapped.cluster.is_some();
        let mut order = Order::new(identity::key(&wrapped)?, label, wrapped);
        // Variables and arguments may hold passwords.
        (order.worker, order.checkable, order.guessable) = (Worker::Caller, checkable, true);
        Ok(order)
    }

    async fn issue(&self, _work: &Work) -> Result<Issued, Problem> {
        Err(Problem::lasting("the daemon never runs a wrapped plugin"))
    }

    async fn check(&self, work: &Work, lease: &Lease) -> Result<Verdict, Problem> {
        let wrapped: &Wrapped = work.order()?.particulars();
        let Some(cluster) = &wrapped.cluster else { return Ok(Verdict::Good) };
        ClusterApi::new(cluster, &wrapped.call)?.check(&lease.credential).await
    }

    async fn attend(
        &self,
        order: &Order,
        _: &Memory,
        person: &dyn Person,
    ) -> Result<Delivery, Problem> {
        plugin::run(order.particulars(), person).await.map(Delivery::Lease)
    }
}
