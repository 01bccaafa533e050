//! The commands that print a credential: `token`, `service-account`, `oidc` and `wrap`.

use clap::{Arg, ArgMatches};
use kubecred_protocol::{Answer, Ask, Asker, Call, Connection, Problem, Selection, variables};
use kubecred_sources::rancher::{self, Server, UNSCOPED};
use kubecred_sources::{Nobody, Placed};

use crate::client::{self, Link};
use crate::terminal::Terminal;
use crate::{block_on, output};

pub fn print(arguments: &[String]) -> Result<(), Problem> {
    let mut link = Link::new();
    let (output, renew) = link.obtain(&Call::here(arguments), &Terminal::open()?)?;
    kubecred_plugin::serve(&output, renew, arguments)
}

/// Waits for the daemon's word, then runs a wrapped plugin. It starts no daemon: with none, there
/// is nothing to renew.
pub fn renew(arguments: &[String]) -> Result<(), Problem> {
    let call = Call::here(arguments);
    let Ok(mut connection) = Connection::open(&client::existing_places()) else { return Ok(()) };
    let ask = Ask::Credential { call: call.clone(), asker: Asker::Background };
    if let Ok(Ok(Answer::YourTurn(memory))) = connection.exchange(&ask) {
        let placed = Placed::require(&call)?;
        let result = Box::new(block_on(placed.source.attend(&placed.order, &memory, &Nobody)));
        let _ = connection
            .exchange::<Option<kubecred_protocol::Secret>>(&Ask::Deliver { call, result });
    }
    Ok(())
}

/// Shows a client's wrong command line to the daemon, so that `status` and the log have it.
pub fn record_misuse(arguments: &[String]) {
    let call = Call::here(arguments);
    if call.variable(variables::EXEC_INFO).is_some() && Placed::complaint(&call).is_some() {
        let _ = client::ask::<Answer>(Ask::Credential { call, asker: Asker::Plugin });
    }
}

pub fn add_delete(token: clap::Command) -> clap::Command {
    let keys = Arg::new("keys").value_name("KEY").num_args(1..).required(true);
    let delete = clap::Command::new("delete")
        .about("Drop held Rancher leases, as `rancher token delete` does; nothing is revoked")
        .arg(keys.help("`all`, or USER_CLUSTER, where the cluster id may be empty"));
    token.subcommand(delete).subcommand_negates_reqs(true).disable_help_subcommand(true)
}

pub fn delete(token: &ArgMatches, delete: &ArgMatches) -> Result<(), Problem> {
    let server = token.get_one::<String>("server").map(|it| it.parse::<Server>()).transpose()?;
    let mut dropped = 0;
    for key in delete.get_many::<String>("keys").into_iter().flatten() {
        let scope = match key.rsplit_once('_') {
            None if key == "all" => None,
            None => {
                return Err(Problem::lasting("a key is `all`, or USER_CLUSTER")
                    .hint("to delete a token on the server, use `kubecred tokens delete`"));
            }
            Some((_, "")) => Some(UNSCOPED.to_owned()),
            Some((_, cluster)) => Some(cluster.to_owned()),
        };
        let (source, server) = (Some(rancher::NAME.into()), server.as_ref().map(Server::to_string));
        dropped += client::ask::<usize>(Ask::DropLeases(Selection {
            source,
            server,
            account: None,
            scope,
        }))?;
    }
    output::note(&format!(
        "Dropped {}. Nothing was revoked; `kubecred logout` does that.",
        output::count(dropped, "lease")
    ));
    Ok(())
}
