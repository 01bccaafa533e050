//! `cargo xtask dist`: the files of a release, in `target/dist`.

mod check;
mod deb;
pub mod main_job;
mod manifests;
mod notices;
mod tree;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::workspace;
use tree::Tree;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Arguments {
    /// Also install each package outside the checkout and use it, and check licences and workflows
    #[arg(long)]
    check: bool,
    /// Package this folder's kubecred and kubecred-exec instead of building them
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// Also archive binaries that were built elsewhere, in one subfolder for each target triple
    #[arg(long, value_name = "DIR")]
    foreign: Option<PathBuf>,
    /// Fill in the krew and Homebrew files for a release in this GitHub repository
    #[arg(long, value_name = "URL", requires = "foreign")]
    repository: Option<String>,
    /// The Debian package's maintainer
    #[arg(long, value_name = "NAME <ADDRESS>", default_value = "Unknown (local build)")]
    maintainer: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "packages are made on Linux");
    let (command, plugin) = match &arguments.binaries {
        Some(folder) => (folder.join("kubecred"), folder.join("kubecred-exec")),
        None => (workspace::build_release()?.join("kubecred"), static_plugin()?),
    };
    let folder = workspace::target().join("dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;

    let host = format!("{}-unknown-linux-gnu", env::consts::ARCH);
    let tree = || Tree::new(&host, [&command, &plugin], &command);
    let archive = tree()?.archive(&host, &folder)?;
    let deb = deb::build(tree()?, &arguments.maintainer, &folder)?;
    for entry in arguments.foreign.iter().map(fs::read_dir).collect::<Result<Vec<_>, _>>()? {
        for built in entry {
            archive_foreign(&built?.path(), &command, &folder)?;
        }
    }
    let checksums = write_checksums(&folder)?;
    if let Some(repository) = &arguments.repository {
        manifests::write(repository, &checksums, &folder)?;
    }
    for name in file_names(&folder)? {
        println!("{}", folder.join(name).display());
    }
    if arguments.check {
        check::packages(&archive, deb.as_deref())?;
        check::definitions()?;
        check::cargo_install()?;
    }
    Ok(())
}

/// Builds the plugin as it is packaged for Linux, where the dynamic loader would take a good part
/// of a warm call's time.
pub fn static_plugin() -> Result<PathBuf> {
    let mut cargo = workspace::cargo(&["rustc", "--locked", "--release"]);
    cargo.args(["--package", "kubecred-plugin", "--example", "kubecred-exec"]);
    workspace::run(cargo.args(["--", "-C", "target-feature=+crt-static"]))?;
    Ok(workspace::target().join("release/examples/kubecred-exec"))
}

fn archive_foreign(built: &Path, own_command: &Path, folder: &Path) -> Result<PathBuf> {
    let target = built.file_name().unwrap_or_default().to_string_lossy();
    let suffix = if target.contains("windows") { ".exe" } else { "" };
    let [command, plugin] =
        ["kubecred", "kubecred-exec"].map(|name| built.join(format!("{name}{suffix}")));
    Tree::new(&target, [&command, &plugin], own_command)?.archive(&target, folder)
}

fn archive_name(target: &str) -> String {
    format!("kubecred-{VERSION}-{target}.tar.gz")
}

fn write_checksums(folder: &Path) -> Result<String> {
    let checksums =
        output(Command::new("sha256sum").args(file_names(folder)?).current_dir(folder))?;
    fs::write(folder.join("SHA256SUMS"), &checksums)?;
    Ok(checksums)
}

/// In order.
fn file_names(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).with_context(|| format!("list {}", folder.display()))?;
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// What a command prints. What it says on stderr is shown only if it fails.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {complaint}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
