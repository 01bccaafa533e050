//! `doctor`.

use kubecred_protocol::Problem;

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: &Arguments) -> Result<std::process::ExitCode, Problem> {
    Err(Problem::lasting("this command is not available yet"))
}
