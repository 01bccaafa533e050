//! `cargo xtask cross`.

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: &Arguments) -> anyhow::Result<()> {
    anyhow::bail!("this task is not available yet")
}
