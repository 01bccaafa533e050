//! The `kubecred` command: its subcommands, its prompts, and its way to the daemon.

mod cli;
mod client;
mod commands;
mod output;
#[cfg(unix)]
mod signals;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use kubecred_protocol::Problem;

pub fn main() -> ExitCode {
    cli::run(std::env::args_os().collect()).unwrap_or_else(|problem| {
        let _ = io::stderr().write_all(problem.report().as_bytes());
        ExitCode::FAILURE
    })
}

/// Runs a source's part of a command.
fn block_on<T>(work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Problem::passing(format!("cannot start: {error}")))?.block_on(work)
}
