//! `kubecred keys`: following a rotation of a cluster's service account signing key.

mod history;
mod refresh;
mod report;
mod rotation;
mod snapshot;
mod status;

use std::process::ExitCode;

use kubecred_protocol::Result;

use crate::services::Services;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the accepted keys, the signing key, and what still depends on an old key
    #[command(after_help = status::AFTER_HELP)]
    Status(status::Arguments),
    /// Have legacy token Secrets signed again with the current key
    #[command(after_help = "Example:\n  kubecred keys refresh-legacy --context admin --dry-run")]
    RefreshLegacy(refresh::Arguments),
}

pub fn run(command: &Command, services: &'static dyn Services) -> Result<ExitCode> {
    match command {
        Command::Status(arguments) => status::run(arguments, services),
        Command::RefreshLegacy(arguments) => {
            refresh::run(arguments, services).map(|()| ExitCode::SUCCESS)
        }
    }
}
