//! The project's demo, test, bench and dist commands.
#![expect(clippy::print_stdout, reason = "these commands report to whoever runs them")]

mod dist;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build an archive and a Debian package
    Dist(dist::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Dist(arguments) => dist::run(&arguments),
    }
}
