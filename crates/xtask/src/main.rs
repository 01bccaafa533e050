//! The project's demo, test, bench and dist commands.
#![expect(clippy::print_stdout, reason = "these commands report to whoever runs them")]

mod bench;
mod compile;
mod cross;
mod demo;
mod dist;
mod released;
mod structure;
mod test;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Log in to a Rancher double, and watch requests succeed while tokens expire
    Demo(demo::Arguments),
    /// Install the tools that the tests use, and run every test
    Test(test::Arguments),
    /// Check that this client replaces a running daemon of the last release
    Upgrade,
    /// Measure speed and memory against their targets
    Bench(bench::Arguments),
    /// Time the calls in this file, for the benchmark
    #[command(hide = true)]
    TimeCalls { file: std::path::PathBuf },
    /// Lint for Windows and macOS, and run the smoke test under Wine
    Cross(cross::Arguments),
    /// Build an archive and a Debian package
    Dist(dist::Arguments),
    /// Lint for Windows and macOS, and build the programs that upgrade, cross and dist run
    Compile,
    /// Find import circles and missing module headers, and count lines
    Structure(structure::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(arguments) => demo::run(&arguments),
        Task::Test(arguments) => test::run(&arguments),
        Task::Upgrade => released::upgrade(),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::TimeCalls { file } => bench::time_calls(&file),
        Task::Cross(arguments) => cross::run(&arguments),
        Task::Dist(arguments) => dist::run(&arguments),
        Task::Compile => compile::run(),
        Task::Structure(arguments) => structure::run(&arguments),
    }
}
