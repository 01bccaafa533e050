//! The Node that installs and runs npm packages: a pinned conda-forge build, or else that on `PATH`.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::tools;

/// `oidc-provider` needs Node 22, which is newer than Debian 12's.
const PACKAGE: &str = "nodejs=22.22.3";

pub fn install() {
    if let Err(error) = tools::environment(&environment_name(), &[PACKAGE]) {
        let _ = writeln!(io::stderr(), "could not install {PACKAGE}, so PATH is used: {error:#}");
    }
}

pub fn find() -> Option<PathBuf> {
    pinned_folder().map(|bin| bin.join("node")).or_else(|| which::which("node").ok())
}

pub fn install_packages(prefix: &Path, packages: &[&str]) -> anyhow::Result<()> {
    // npm is a script, which runs on the first node on `PATH`.
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(pinned_folder().into_iter().chain(env::split_paths(&inherited)))?;
    let flags = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"];
    tools::run(Command::new("npm").env("PATH", path).args(flags).arg(prefix).args(packages))
}

fn environment_name() -> String {
    PACKAGE.replace('=', "-")
}

fn pinned_folder() -> Option<PathBuf> {
    let prefix = tools::cache_folder().join(environment_name());
    prefix.join(tools::INSTALLED).exists().then(|| prefix.join("bin"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_issuers_script_parses() {
        install();
        let Some(node) = find() else { return tools::skip("node") };
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/oidc/server.mjs");
        tools::run(Command::new(node).args(["--check", script])).unwrap();
    }
}
