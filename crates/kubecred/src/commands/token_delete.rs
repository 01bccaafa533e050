//! `token delete`, which scripts written for Rancher's CLI call to empty its token cache.

use clap::{Arg, ArgMatches};
use kubecred_api::rancher::Server;
use kubecred_protocol::requests::DropLeases;
use kubecred_protocol::{Error, Result, Selection};
use kubecred_sources::rancher::{self, UNSCOPED};

use crate::config::resolve_server;
use crate::{client, output};

pub fn add_subcommand(token: clap::Command) -> clap::Command {
    let keys = Arg::new("keys").value_name("KEY").num_args(1..).required(true);
    let delete = clap::Command::new("delete")
        .about("Forget cached Rancher tokens, as `rancher token delete` does; nothing is revoked")
        .after_help("Example:\n  kubecred token delete all")
        .arg(keys.help("`all`, or USER_CLUSTER, where the cluster id may be empty"));
    token.subcommand(delete).subcommand_negates_reqs(true).disable_help_subcommand(true)
}

pub fn run(token: &ArgMatches, delete: &ArgMatches) -> Result<()> {
    let server = token.get_one::<String>("server").map(|it| resolve_server(it)).transpose()?;
    let mut dropped = 0;
    for key in delete.get_many::<String>("keys").into_iter().flatten() {
        let (source, server) = (Some(rancher::NAME.into()), server.as_ref().map(Server::to_string));
        let selection = Selection { source, server, account: None, scope: scope_of(key)? };
        dropped += client::send(DropLeases(selection))?;
    }
    let dropped = output::count(dropped, "cached token");
    output::message(&format!(
        "Dropped {dropped}. Nothing was revoked; `kubecred logout` does that."
    ));
    Ok(())
}

/// The lease scope that a key of Rancher's cache names. `None` means every scope.
fn scope_of(key: &str) -> Result<Option<String>> {
    match key.rsplit_once('_') {
        Some((_, "")) => Ok(Some(UNSCOPED.to_owned())),
        Some((_, cluster)) => Ok(Some(cluster.to_owned())),
        None if key == "all" => Ok(None),
        None => Err(Error::permanent("a key is `all`, or USER_CLUSTER")
            .hint("to delete a token on the server, use `kubecred tokens delete NAME`")),
    }
}
