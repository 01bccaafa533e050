//! The project's demo, test, bench and dist commands.
#![expect(clippy::print_stdout, reason = "these commands report to whoever runs them")]

mod cross;
mod dist;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Lint for Windows and macOS, and run the main job under Wine
    Cross(cross::Arguments),
    /// Build an archive and a Debian package
    Dist(dist::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Cross(arguments) => cross::run(&arguments),
        Task::Dist(arguments) => dist::run(&arguments),
    }
}
