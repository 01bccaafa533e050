//! `kubeconfig sync`, `convert` and `restore`: the commands that edit a kubeconfig.

mod convert;
mod files;
mod restore;
mod sync;

use kubecred_protocol::Result;

use crate::kubeconfig::{edit, record};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add, update and remove a context for each of a Rancher server's clusters
    Sync(sync::Arguments),
    /// Make `rancher token`, embedded Rancher token and kubelogin entries use kubecred
    Convert(convert::Arguments),
    /// Undo `convert`
    Restore(restore::Arguments),
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Sync(arguments) => sync::run(arguments),
        Command::Convert(arguments) => convert::run(arguments),
        Command::Restore(arguments) => restore::run(arguments),
    }
}
