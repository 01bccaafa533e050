//! `cargo xtask dist`: the files of a release, in `target/dist`.

mod check;
mod deb;
mod manifests;
mod notices;
pub mod smoke_test;
mod system;
mod tree;
mod version;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::workspace;
use system::{file_names, output};
use tree::InstallTree;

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
    let tree = || InstallTree::new(&host, [&command, &plugin], &command);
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
        check::workflows_and_licences()?;
        check::cargo_install()?;
    }
    Ok(())
}

/// Builds the plugin as it is packaged for Linux, statically linked because the dynamic loader
/// would take a large share of a warm call's time.
///
/// Its code is at a fixed address, because relocating it would add a sixth to a warm call. That is
/// safe here: the plugin runs for a millisecond, and reads only what its own user supplies.
pub fn static_plugin() -> Result<PathBuf> {
    let mut cargo = workspace::cargo(&["rustc", "--locked", "--release"]);
    cargo.args(["--package", "kubecred-plugin", "--example", "kubecred-exec"]);
    cargo.args(["--", "-C", "target-feature=+crt-static", "-C", "relocation-model=static"]);
    workspace::run(&mut cargo)?;
    Ok(workspace::target().join("release/examples/kubecred-exec"))
}

fn archive_foreign(built: &Path, host_command: &Path, folder: &Path) -> Result<PathBuf> {
    let target = built.file_name().unwrap_or_default().to_string_lossy();
    let suffix = if target.contains("windows") { ".exe" } else { "" };
    let [command, plugin] =
        ["kubecred", "kubecred-exec"].map(|name| built.join(format!("{name}{suffix}")));
    InstallTree::new(&target, [&command, &plugin], host_command)?.archive(&target, folder)
}

fn write_checksums(folder: &Path) -> Result<String> {
    let checksums =
        output(Command::new("sha256sum").args(file_names(folder)?).current_dir(folder))?;
    fs::write(folder.join("SHA256SUMS"), &checksums)?;
    Ok(checksums)
}
