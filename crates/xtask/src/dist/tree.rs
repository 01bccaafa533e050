//! The installed files, laid out as under `/usr/local` or `~/.local`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{VERSION, archive_name, notices, output};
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
pub struct Tree(TempDir);

impl Tree {
    /// `describer` is a kubecred that runs here, which writes the completions and manual pages.
    pub fn new(target: &str, binaries: [&Path; 2], describer: &Path) -> Result<Self> {
        let tree = Self(TempDir::new()?);
        for binary in binaries {
            let name = binary.file_name().unwrap_or_default().display();
            let copy = tree.copy(binary, &format!("bin/{name}"))?;
            fs::set_permissions(copy, Permissions::from_mode(0o755))?;
        }
        for (source, place) in COPIES {
            tree.copy(&workspace::root().join(source), place)?;
        }
        fs::write(tree.place(notices::PLACE)?, notices::text(target)?)?;
        for (shell, place) in COMPLETIONS {
            let script = output(Command::new(describer).args(["completions", shell]))?;
            fs::write(tree.place(place)?, script)?;
        }
        output(Command::new(describer).arg("man").arg(tree.place("share/man/man1")?))?;
        Ok(tree)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// A path under the prefix, whose folder exists.
    pub fn place(&self, relative: &str) -> Result<PathBuf> {
        let path = self.root().join("usr").join(relative);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    }

    /// Gives the files the modes of installed ones, whatever the umask was.
    pub fn open_to_all(&self) -> Result<()> {
        output(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(self.root())).map(drop)
    }

    pub fn archive(self, target: &str, folder: &Path) -> Result<PathBuf> {
        let (top, archive) = (format!("kubecred-{VERSION}"), folder.join(archive_name(target)));
        self.open_to_all()?;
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

    fn copy(&self, source: &Path, place: &str) -> Result<PathBuf> {
        let copy = self.place(place)?;
        fs::copy(source, &copy).with_context(|| format!("cannot copy {}", source.display()))?;
        Ok(copy)
    }
}
