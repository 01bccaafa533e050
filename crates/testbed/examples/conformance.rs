//! Compares the Rancher double with a file of recorded replies.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use kubecred_testbed::rancher::conformance;

fn main() -> anyhow::Result<ExitCode> {
    let file = std::env::args_os().nth(1).context("usage: conformance REPLIES.jsonl")?;
    let report = conformance::replay(Path::new(&file))?;
    writeln!(std::io::stdout(), "{report}\n{}", conformance::METHOD)?;
    Ok(if report.disagreements.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
