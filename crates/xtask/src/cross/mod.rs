//! `cargo xtask cross`: as much of Windows and macOS as a Linux machine can check.

mod windows_test;
mod wine;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kubecred_testbed::{Tool, tools};

use crate::workspace;
use wine::{WINDOWS_COMPILER, Wine};

const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the linting, and only run the smoke test under Wine
    #[arg(long)]
    no_lint: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let toolchain = match toolchain() {
        Ok(toolchain) => toolchain,
        Err(error) => {
            tools::skip(&format!("a toolchain from conda-forge: {error:#}"));
            return Ok(());
        }
    };
    let builds_for_windows =
        is_installed(WINDOWS_COMPILER, "gcc-mingw-w64-x86-64-win32") & is_installed("nasm", "nasm");
    let targets = [Some(MACOS), builds_for_windows.then_some(WINDOWS)];
    for target in targets.into_iter().flatten().filter(|_| !arguments.no_lint) {
        println!("Linting for {target}");
        lint(&toolchain, target)?;
    }
    if builds_for_windows && is_installed("wine", "wine and wine64") {
        workspace::run(cargo(&toolchain, "build", WINDOWS)?.args(["--package", "kubecred"]))?;
        tools::install(&[Tool::Kubectl]);
        println!("Under Wine:");
        let wine = Wine::start(&folder().join("wine"))?;
        windows_test::run(&wine, &folder().join(WINDOWS).join("debug"))?;
    }
    Ok(())
}

/// Lints every product crate, whether or not the programs depend on it.
fn lint(toolchain: &Path, target: &str) -> Result<()> {
    // Cargo would reuse an earlier result for a changed file whose modification time is older.
    workspace::run(cargo(toolchain, "clean", target)?.arg("--workspace"))?;
    let mut clippy = cargo(toolchain, "clippy", target)?;
    clippy.args(["--workspace", "--exclude", "xtask", "--exclude", "kubecred-testbed"]);
    workspace::run(clippy.args(["--", "-D", "warnings"]))
}

/// conda-forge has no standard library for these targets, but has its source to build one from.
fn toolchain() -> Result<PathBuf> {
    let host_library = format!("rust-std-{}-unknown-linux-gnu", env::consts::ARCH);
    let [rust, source, library] =
        ["rust", "rust-src", &host_library].map(|it| format!("{it}={RUST}"));
    tools::environment(&format!("cross-rust-{RUST}"), &["--no-deps", &rust, &source, &library])
}

/// A cargo command that runs the cross toolchain for `target`.
fn cargo(toolchain: &Path, task: &str, target: &str) -> Result<Command> {
    let (bin, usual_path) = (toolchain.join("bin"), env::var_os("PATH").unwrap_or_default());
    let mut cargo = Command::new(bin.join("cargo"));
    for (removed, _) in workspace::cargo(&[]).get_envs() {
        cargo.env_remove(removed);
    }
    cargo
        .args([task, "--locked", "-Zbuild-std", "--target", target])
        .current_dir(workspace::root())
        .env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&usual_path)))?)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_TARGET_DIR", folder())
        .env_remove("CARGO")
        // rustup points this at its own compiler's library, which decides where rustc looks for std.
        .env_remove("LD_LIBRARY_PATH")
        // Nothing is linked for macOS, so its C code need not be compiled.
        .env("CC_aarch64_apple_darwin", "true")
        .env("AR_aarch64_apple_darwin", "true");
    Ok(cargo)
}

/// The cross builds have their own target folder, because they use another compiler.
fn folder() -> PathBuf {
    workspace::target().join("cross")
}

fn is_installed(program: &str, package: &str) -> bool {
    let found = which::which(program).is_ok();
    if !found {
        tools::skip(package);
    }
    found
}
