//! `cargo xtask dist --check`: install as a user would, away from the checkout, and use the result.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubecred_testbed::{Person, Running, Tool, tools};
use tempfile::TempDir;

use super::notices;
use super::smoke_test::{SmokeTest, step};
use super::system::{file_names, output};
use crate::workspace;

const BINARIES: [&str; 2] = ["kubecred", "kubecred-exec"];
const IN_ARCHIVE: [&str; 6] = [
    "share/bash-completion/completions/kubecred",
    "share/doc/kubecred/LICENSE",
    "share/fish/vendor_completions.d/kubecred.fish",
    "share/man/man1/kubecred-login.1",
    "share/systemd/user/kubecred.service",
    "share/zsh/site-functions/_kubecred",
];
const IN_DEB: [&str; 6] = [
    "lib/systemd/user/kubecred.service",
    "share/bash-completion/completions/kubecred",
    "share/doc/kubecred/copyright",
    "share/fish/vendor_completions.d/kubecred.fish",
    "share/man/man1/kubecred-login.1.gz",
    "share/zsh/vendor-completions/_kubecred",
];

pub fn packages(archive: &Path, deb: Option<&Path>) -> Result<()> {
    tools::install(&[Tool::Kubectl]);
    println!("The archive:");
    let prefix = TempDir::new()?;
    let mut tar = Command::new("tar");
    output(tar.args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(&prefix))?;
    notices::check(prefix.path())?;
    use_installation(prefix.path(), &IN_ARCHIVE)?;
    ensure!(is_static(&prefix.path().join("bin/kubecred-exec"))?, "the plugin is not static");
    step("the plugin works with no HOME", || call_without_home(&prefix.path().join("bin")));

    let Some(deb) = deb else { return Ok(()) };
    println!("The Debian package:");
    let root = TempDir::new()?;
    output(dpkg(root.path())?.arg("--install").arg(deb))?;
    notices::check(&root.path().join("usr"))?;
    use_installation(&root.path().join("usr"), &IN_DEB)?;
    output(dpkg(root.path())?.args(["--purge", "kubecred"]))?;
    ensure!(!root.path().join("usr").exists(), "removing the package left files behind");
    Ok(())
}

/// Installs the last commit, as the README tells people to.
pub fn cargo_install() -> Result<()> {
    println!("cargo install:");
    let (outside, repository) =
        (TempDir::new()?, format!("file://{}", copy_last_commit()?.display()));
    let mut cargo = workspace::cargo(&["install", "--locked", "--git", &repository, "kubecred"]);
    cargo.arg("--root").arg(outside.path()).arg("--target-dir").arg(workspace::target());
    // Only third-party crates may be reused from the target folder. Cargo cannot tell the commit's
    // workspace crates from the checkout's, so they are cleaned before and after.
    let clean = || workspace::run(&mut workspace::cargo(&["clean", "--release", "--workspace"]));
    clean()?;
    let installed = workspace::run(cargo.current_dir(&outside));
    clean().and(installed)?;
    use_installation(outside.path(), &[])
}

/// Copies the last commit into a new repository, because Cargo cannot clone a shallow checkout.
fn copy_last_commit() -> Result<PathBuf> {
    let copy = workspace::target().join("last-commit");
    let _ = fs::remove_dir_all(&copy);
    fs::create_dir_all(&copy)?;
    // Under a git hook, these variables would send the commit to the checkout.
    let script = r#"unset $(git rev-parse --local-env-vars)
        git -C "$0" archive HEAD | tar -x; git init -q; git add --force .
        git -c user.name=xtask -c user.email= -c commit.gpgSign=false commit -qm 'Last commit'"#;
    output(Command::new("sh").args(["-ec", script]).arg(workspace::root()).current_dir(&copy))?;
    Ok(copy)
}

/// Lints the workflows, and checks the dependencies against `deny.toml`.
pub fn workflows_and_licences() -> Result<()> {
    println!("Workflows and licences:");
    tools::install(&[Tool::Actionlint]);
    if let Some(actionlint) = tools::require(Tool::Actionlint) {
        let folder = workspace::root().join(".github/workflows");
        workspace::run(Command::new(actionlint).args(file_names(&folder)?).current_dir(folder))?;
    }
    let pinned = tools::environment("cargo-deny-0.19.0", &["cargo-deny=0.19.0"]);
    let deny = pinned.map(|prefix| prefix.join("bin/cargo-deny"));
    match deny.or_else(|error| which::which("cargo-deny").map_err(|_| error)) {
        // Advisories need the network, so the CI workflow checks those.
        Ok(deny) => workspace::run(
            Command::new(deny)
                .args(["--locked", "check", "licenses", "bans", "sources"])
                .current_dir(workspace::root()),
        )?,
        Err(error) => tools::skip(&format!("cargo-deny: {error:#}")),
    }
    Ok(())
}

fn use_installation(prefix: &Path, files: &[&str]) -> Result<()> {
    let bin = prefix.join("bin");
    let installed = file_names(&bin)?;
    ensure!(installed == BINARIES, "these programs were installed: {installed:?}");
    for file in files {
        let size = fs::metadata(prefix.join(file)).with_context(|| format!("no {file}"))?.len();
        ensure!(size > 0, "{file} is empty");
    }
    let test = SmokeTest::new(Person::new(&bin));
    // krew links one program, under another name, in another folder.
    symlink(bin.join("kubecred"), test.person.bin().join("kubectl-cred"))?;
    test.run(|| {
        step("the shim serves a kubeconfig as downloaded", || {
            test.person.run("kubectl-cred", &["shim", "install", "--dir", "bin"]).success();
            test.use_kubectl("rancher");
        });
    });
    Ok(())
}

/// A service may have no `HOME`, and then its folders come from the user database.
fn call_without_home(bin: &Path) {
    let mut person = Person::new(bin);
    person.unset_env("KUBECRED_HOME");
    person.set_env("XDG_STATE_HOME", person.home().join("state"));
    let test = SmokeTest::new(person);
    test.person.login(&test.rancher, &test.user);
    let mut plugin = test.person.command(bin.join("kubecred-exec"));
    plugin.args(["token", &test.server_flag()]).env_remove("HOME");
    let token = Running::start(&mut plugin).wait().success().token();
    assert!(token == test.call(&[]).success().token(), "it reached another daemon");
}

fn is_static(program: &Path) -> Result<bool> {
    let headers = output(Command::new("readelf").arg("--program-headers").arg(program))?;
    Ok(!headers.contains("INTERP"))
}

/// A dpkg command that installs under `root`, ignoring dependencies on system packages.
fn dpkg(root: &Path) -> Result<Command> {
    fs::create_dir_all(root.join("var/lib/dpkg"))?;
    let mut dpkg = Command::new("dpkg");
    dpkg.arg("--root").arg(root).arg("--log").arg(root.join("log"));
    // Container images tell dpkg to leave out manual pages.
    dpkg.args(["--force-depends,not-root,bad-path", "--path-include=*"]);
    Ok(dpkg)
}
