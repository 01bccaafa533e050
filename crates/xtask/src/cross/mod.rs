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
    if !arguments.no_lint {
        lint()?;
    }
    let Some(toolchain) = toolchain() else { return Ok(()) };
    if can_build_for_windows() && is_installed("wine", "wine and wine64") {
        compile(&toolchain, "build", WINDOWS)?;
        tools::install(&[Tool::Kubectl]);
        println!("Under Wine:");
        let wine = Wine::start(&folder().join("wine"))?;
        windows_test::run(&wine, &folder().join(WINDOWS).join("debug"))?;
    }
    Ok(())
}

/// Lints for both systems. The Windows programs are built in the same compilation.
pub fn lint() -> Result<()> {
    let Some(toolchain) = toolchain() else { return Ok(()) };
    let mut compilations = vec![("check", MACOS)];
    if can_build_for_windows() {
        compilations.push(("build", WINDOWS));
    }
    for (task, target) in compilations {
        println!("Linting for {target}");
        // Cargo would reuse an earlier result for a changed file whose modification time is older.
        workspace::run(cargo(&toolchain, "clean", target)?.arg("--workspace"))?;
        compile(&toolchain, task, target)?;
    }
    Ok(())
}

/// Checks or builds every product crate with Clippy as the compiler, and fails on a warning.
/// `cargo clippy` cannot build, so the smoke test would have to compile every dependency again.
fn compile(toolchain: &Path, task: &str, target: &str) -> Result<()> {
    workspace::run(
        cargo(toolchain, task, target)?
            .args(["--workspace", "--exclude", "xtask", "--exclude", "kubecred-testbed"])
            .env("RUSTC_WORKSPACE_WRAPPER", toolchain.join("bin/clippy-driver"))
            .env("CARGO_ENCODED_RUSTFLAGS", "-Dwarnings"),
    )
}

fn can_build_for_windows() -> bool {
    is_installed(WINDOWS_COMPILER, "gcc-mingw-w64-x86-64-win32") && is_installed("nasm", "nasm")
}

/// conda-forge has no standard library for these targets, but has its source to build one from.
/// `None`, announced as a skip, if the toolchain cannot be installed.
fn toolchain() -> Option<PathBuf> {
    let host_library = format!("rust-std-{}-unknown-linux-gnu", env::consts::ARCH);
    let [rust, source, library] =
        ["rust", "rust-src", &host_library].map(|it| format!("{it}={RUST}"));
    tools::environment(&format!("cross-rust-{RUST}"), &["--no-deps", &rust, &source, &library])
        .inspect_err(|error| tools::skip(&format!("a toolchain from conda-forge: {error:#}")))
        .ok()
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
