//! `keys`: following a rotation of the service-account signing key.

mod history;
mod interruption;
mod phase;
mod refresh;
mod status;
mod survey;

use std::process::ExitCode;

use kubecred_protocol::Problem;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the accepted keys, the signer, and what still depends on an old key
    #[command(after_help = status::EXIT_STATUS)]
    Status(status::Arguments),
    /// Have legacy token Secrets signed again with the current key
    RefreshLegacy(refresh::Arguments),
}

pub fn run(command: &Command) -> Result<ExitCode, Problem> {
    match command {
        Command::Status(arguments) => status::run(arguments),
        Command::RefreshLegacy(arguments) => refresh::run(arguments).map(|()| ExitCode::SUCCESS),
    }
}

/// Enough of a key's id to tell it from another.
fn short(key: &str) -> String {
    key.chars().take(12).collect()
}
