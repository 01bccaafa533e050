//! The installed files, laid out as under `/usr/local` or `~/.local`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::notices;
use super::system::output;
use super::version::{VERSION, archive_name};
use crate::workspace;

const COMPLETIONS: [(&str, &str); 4] = [
    ("bash", "share/bash-completion/completions/kubecred"),
    ("fish", "share/fish/vendor_completions.d/kubecred.fish"),
    ("zsh", "share/zsh/site-functions/_kubecred"),
    ("powershell", "share/kubecred/completions.ps1"),
];
const COPIES: [(&str, &str); 3] = [
    ("LICENSE", "share/doc/kubecred/LICENSE"),
    ("packaging/systemd/kubecred.service", "share/systemd/user/kubecred.service"),
    ("packaging/launchd/kubecred.plist", "share/kubecred/kubecred.plist"),
];

/// A temporary folder whose `usr` holds the files.
pub struct InstallTree(TempDir);

impl InstallTree {
    /// `host_command` is a kubecred that runs on this machine, to write completions and manual pages.
    pub fn new(target: &str, binaries: [&Path; 2], host_command: &Path) -> Result<Self> {
        let tree = Self(TempDir::new()?);
        for binary in binaries {
            let name = binary.file_name().unwrap_or_default().display();
            let copy = tree.copy(binary, &format!("bin/{name}"))?;
            fs::set_permissions(copy, Permissions::from_mode(0o755))?;
        }
        for (source, destination) in COPIES {
            tree.copy(&workspace::root().join(source), destination)?;
        }
        fs::write(tree.path(notices::PATH)?, notices::text(target)?)?;
        for (shell, destination) in COMPLETIONS {
            let script = output(Command::new(host_command).args(["completions", shell]))?;
            fs::write(tree.path(destination)?, script)?;
        }
        output(Command::new(host_command).arg("man").arg(tree.path("share/man/man1")?))?;
        Ok(tree)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The full path of a file under the prefix. Creates its folder.
    pub fn path(&self, relative: &str) -> Result<PathBuf> {
        let path = self.root().join("usr").join(relative);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    }

    /// Makes the files readable by every user, whatever the umask was.
    pub fn make_world_readable(&self) -> Result<()> {
        output(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(self.root())).map(drop)
    }

    pub fn archive(self, target: &str, folder: &Path) -> Result<PathBuf> {
        let (top, archive) = (format!("kubecred-{VERSION}"), folder.join(archive_name(target)));
        self.make_world_readable()?;
        fs::rename(self.root().join("usr"), self.root().join(&top))?;
        let mut tar = Command::new("tar");
        tar.args([
            "--create",
            "--gzip",
            "--sort=name",
            "--owner=0",
            "--group=0",
            "--numeric-owner",
        ]);
        output(tar.arg("--file").arg(&archive).arg(top).current_dir(self.root()))?;
        Ok(archive)
    }

    fn copy(&self, source: &Path, destination: &str) -> Result<PathBuf> {
        let copy = self.path(destination)?;
        fs::copy(source, &copy).with_context(|| format!("cannot copy {}", source.display()))?;
        Ok(copy)
    }
}
