//! `keys`.

use kubecred_protocol::Problem;

#[derive(clap::Subcommand)]
pub enum Command {
    Status,
}

pub fn run(_: &Command) -> Result<std::process::ExitCode, Problem> {
    Err(Problem::lasting("this command is not available yet"))
}
