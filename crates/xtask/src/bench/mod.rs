//! `cargo xtask bench`: measures this checkout against its targets and against a baseline build.
//! docs/performance.md has the method and the figures.

mod cleanup;
mod concurrent;
mod daemon;
mod installation;
mod report;
mod sections;
mod timing;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kubecred_testbed::tools;

use crate::{dist, released, workspace};
use installation::{Builds, Installation};
use report::Report;
use sections::Section;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these sections
    #[arg(value_enum, value_name = "SECTION")]
    sections: Vec<Section>,
    /// Compare with this folder's kubecred and kubecred-exec
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Measure this folder's kubecred, kubecred-exec and examples/kubecred-exec (the static plugin)
    /// instead of building them
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    cleanup::supervise(|| measure(arguments))
}

fn measure(arguments: &Arguments) -> Result<()> {
    let (builds, mut report) = (builds(arguments)?, Report::default());
    for section in Section::value_variants() {
        if arguments.sections.is_empty() || arguments.sections.contains(section) {
            section.run(&builds, &mut report)?;
        }
    }
    report.finish()
}

fn builds(arguments: &Arguments) -> Result<Builds> {
    let baseline = match &arguments.baseline {
        Some(folder) => folder.clone(),
        None => released::build(released::Profile::Release)?
            .context("this clone lacks the released commit; pass --baseline DIR")?,
    };
    let (current, static_plugin) = match &arguments.binaries {
        Some(folder) => (folder.clone(), folder.join("examples/kubecred-exec")),
        None => (workspace::build_release()?, dist::static_plugin()?),
    };
    if !static_plugin.is_file() {
        tools::skip(&format!("the static plugin, {}", static_plugin.display()));
    }
    Ok(Builds {
        current: Installation::start(&current).context("cannot use the binaries to measure")?,
        baseline: Installation::start(&baseline).context("cannot use the baseline")?,
        static_plugin: static_plugin.canonicalize().ok(),
    })
}
