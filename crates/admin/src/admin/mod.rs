//! `kubecred admin`: every user's tokens on a Rancher server, and the server's token settings.
//!
//! These commands are Kubernetes clients of the cluster `local`. The daemon only supplies their
//! credential.

mod audit;
mod filters;
mod groups;
mod last_use;
mod lifetimes;
mod list;
mod logins;
mod revoke;
mod rows;
mod selection;
mod set;
mod target;
mod users;

use std::process::ExitCode;

use kubecred_protocol::Result;

use crate::services::Services;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report risky tokens and settings, each with the command that fixes it
    Audit(audit::Arguments),
    /// List every user's tokens
    Tokens(list::Arguments),
    /// Delete or disable any user's tokens, after showing them and asking
    Revoke(revoke::Arguments),
    /// Change a token setting, or turn token hashing on
    Set(set::Arguments),
}

pub fn run(command: &Command, services: &'static dyn Services) -> Result<ExitCode> {
    match command {
        Command::Audit(arguments) => return audit::run(arguments, services),
        Command::Tokens(arguments) => list::run(arguments, services)?,
        Command::Revoke(arguments) => revoke::run(arguments, services)?,
        Command::Set(arguments) => set::run(arguments, services)?,
    }
    Ok(ExitCode::SUCCESS)
}
