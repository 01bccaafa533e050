//! `kubeconfig`.

use kubecred_protocol::Problem;

#[derive(clap::Subcommand)]
pub enum Command {
    Status,
}

pub fn run(_: &Command) -> Result<(), Problem> {
    Err(Problem::lasting("this command is not available yet"))
}

pub fn offer_contexts(
    _: &crate::client::RancherLogin,
    _: &dyn kubecred_sources::Person,
) -> Result<(), Problem> {
    Ok(())
}
