//! The Debian package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kubecred_testbed::tools;
use tempfile::TempDir;

use super::manifests;
use super::system::output;
use super::tree::InstallTree;
use super::version::VERSION;

/// Folders that Debian puts elsewhere than the archive does: the archive's path, then Debian's.
const MOVES: [(&str, &str); 2] = [
    ("share/systemd", "lib/systemd"),
    ("share/zsh/site-functions", "share/zsh/vendor-completions"),
];

/// `None` on a system without Debian's tools.
pub fn build(tree: InstallTree, maintainer: &str, folder: &Path) -> Result<Option<PathBuf>> {
    if which::which("dpkg-shlibdeps").is_err() {
        tools::skip("dpkg-dev");
        return Ok(None);
    }
    for (from, to) in MOVES {
        fs::rename(tree.path(from)?, tree.path(to)?)?;
    }
    fs::remove_dir_all(tree.path("share/kubecred")?)?;
    fs::remove_file(tree.path("share/doc/kubecred/LICENSE")?)?;
    let copyright = manifests::fill("deb/copyright", &[])?;
    fs::write(tree.path("share/doc/kubecred/copyright")?, copyright)?;
    output(Command::new("gzip").args(["-9", "-n", "-r"]).arg(tree.path("share/man")?))?;

    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
    let size = output(Command::new("du").args(["-k", "-s", "usr"]).current_dir(tree.root()))?;
    let fields = [
        ("VERSION", VERSION),
        ("ARCHITECTURE", architecture.trim()),
        ("MAINTAINER", maintainer),
        ("SIZE", size.split_whitespace().next().context("du printed no size")?),
        ("DEPENDS", &libraries(&tree.path("bin/kubecred")?)?),
    ];
    fs::create_dir(tree.root().join("DEBIAN"))?;
    fs::write(tree.root().join("DEBIAN/control"), manifests::fill("deb/control", &fields)?)?;
    tree.make_world_readable()?;

    let package = folder.join(format!("kubecred_{VERSION}_{}.deb", architecture.trim()));
    let mut dpkg = Command::new("dpkg-deb");
    // Ubuntu's default, zstd, is too new for some systems that can run the binaries.
    output(dpkg.args(["--root-owner-group", "-Zgzip", "--build"]).arg(tree.root()).arg(&package))?;
    drop(tree);
    Ok(Some(package))
}

/// The packages, and their oldest versions, that `program` links to.
fn libraries(program: &Path) -> Result<String> {
    // dpkg-shlibdeps runs only in what looks like a source package.
    let source = TempDir::new()?;
    fs::create_dir(source.path().join("debian"))?;
    fs::write(source.path().join("debian/control"), "")?;
    let found = output(Command::new("dpkg-shlibdeps").arg("-O").arg(program).current_dir(&source))?;
    let found = found.trim().strip_prefix("shlibs:Depends=");
    Ok(found.context("dpkg-shlibdeps named no library")?.to_owned())
}
