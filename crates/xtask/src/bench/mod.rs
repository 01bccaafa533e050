//! `cargo xtask bench`: measures this checkout against its targets and, if asked, another commit.
//! docs/performance.md has the method and the figures.

mod approved;
mod cleanup;
mod compared;
mod concurrent;
mod daemon;
mod fleet;
mod installation;
mod report;
mod sections;
mod timing;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kubecred_testbed::tools;

use crate::{dist, released, workspace};
pub use approved::time_calls;
use concurrent::{Busy, join, wait_until_quiet};
use installation::{Builds, Installation};
use report::Report;
use sections::Section;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these sections
    #[arg(value_enum, value_name = "SECTION")]
    sections: Vec<Section>,
    /// Also compare with this commit, or with this folder's kubecred and kubecred-exec
    #[arg(long, value_name = "COMMIT|DIR")]
    baseline: Option<String>,
    /// Measure this folder's kubecred, kubecred-exec and examples/kubecred-exec (the static plugin)
    /// instead of building them
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    cleanup::supervise(|| measure(arguments))
}

/// The sections that mostly wait start together. The others then run one at a time.
fn measure(arguments: &Arguments) -> Result<()> {
    let (builds, start) = (&builds(arguments)?, Instant::now());
    let is_chosen = |it: &Section| arguments.sections.is_empty() || arguments.sections.contains(it);
    let chosen = Section::value_variants().iter().copied().filter(is_chosen);
    let (waiting, timed): (Vec<_>, Vec<_>) = chosen.partition(|section| section.mostly_waits());
    let run = move |section: Section, busy: Option<Busy>| {
        let mut report = Report::default();
        section.run(builds, &mut report, busy).map(|()| report)
    };
    let mut report = Report::default();
    thread::scope(|scope| {
        let threads = wait_until_quiet(|busy| {
            let spawn = |section| {
                let busy = busy.clone();
                scope.spawn(move || run(section, Some(busy)))
            };
            waiting.into_iter().map(spawn).collect::<Vec<_>>()
        });
        for section in timed {
            println!("[{:.0} s] {}", start.elapsed().as_secs_f64(), section.name());
            report.add(&run(section, None)?);
        }
        for thread in threads {
            report.add(&join(thread)?);
        }
        anyhow::Ok(())
    })?;
    println!("[{:.0} s] finished", start.elapsed().as_secs_f64());
    report.finish()
}

fn baseline(commit_or_folder: &str) -> Result<Installation> {
    if Path::new(commit_or_folder).is_dir() {
        return Installation::start(Path::new(commit_or_folder));
    }
    let commit = released::resolve(commit_or_folder)?;
    let binaries = released::build_commit(&commit, released::Profile::Release)?;
    Installation::start(&binaries)
}

fn builds(arguments: &Arguments) -> Result<Builds> {
    let baseline = arguments.baseline.as_deref().map(baseline).transpose();
    let baseline = baseline.context("cannot use the baseline")?;
    let (current, static_plugin) = match &arguments.binaries {
        Some(folder) => (folder.clone(), folder.join("examples/kubecred-exec")),
        None => (workspace::build_release()?, dist::static_plugin()?),
    };
    if !static_plugin.is_file() {
        tools::skip(&format!("the static plugin, {}", static_plugin.display()));
    }
    Ok(Builds {
        current: Installation::start(&current).context("cannot use the binaries to measure")?,
        baseline,
        static_plugin: static_plugin.canonicalize().ok(),
    })
}
