//! `cargo xtask cross`: as much of Windows and macOS as a Linux machine can check.

mod windows_job;
mod wine;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kubecred_testbed::{Tool, tools};

use crate::workspace;
use wine::Wine;

const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";
const WINDOWS_COMPILER: &str = "x86_64-w64-mingw32-gcc";
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the linting, and only run the main job under Wine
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
        has(WINDOWS_COMPILER, "gcc-mingw-w64-x86-64-win32") & has("nasm", "nasm");
    let targets = [Some(MACOS), builds_for_windows.then_some(WINDOWS)];
    for target in targets.into_iter().flatten().filter(|_| !arguments.no_lint) {
        println!("Linting for {target}");
        workspace::run(cargo(&toolchain, "clippy", target)?.args(["--", "-D", "warnings"]))?;
    }
    if builds_for_windows && has("wine", "wine and wine64") {
        workspace::run(&mut cargo(&toolchain, "build", WINDOWS)?)?;
        tools::install(&[Tool::Kubectl]);
        println!("Under Wine:");
        let wine = Wine::start(&folder().join("wine"))?;
        windows_job::run(&wine, &folder().join(WINDOWS).join("debug"))?;
    }
    Ok(())
}

/// conda-forge has no standard library for these targets, but has its source to build one from.
fn toolchain() -> Result<PathBuf> {
    let host_library = format!("rust-std-{}-unknown-linux-gnu", env::consts::ARCH);
    let [rust, source, library] =
        ["rust", "rust-src", &host_library].map(|it| format!("{it}={RUST}"));
    tools::environment(&format!("cross-rust-{RUST}"), &["--no-deps", &rust, &source, &library])
}

/// A cargo command for the product's crates.
fn cargo(toolchain: &Path, task: &str, target: &str) -> Result<Command> {
    let (bin, usual_path) = (toolchain.join("bin"), env::var_os("PATH").unwrap_or_default());
    let mut cargo = Command::new(bin.join("cargo"));
    for (removed, _) in workspace::cargo(&[]).get_envs() {
        cargo.env_remove(removed);
    }
    cargo
        .args([task, "--locked", "-Zbuild-std", "--target", target, "--package", "kubecred"])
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

/// Apart from the usual builds, which use another compiler.
fn folder() -> PathBuf {
    workspace::target().join("cross")
}

fn has(program: &str, package: &str) -> bool {
    let found = which::which(program).is_ok();
    if !found {
        tools::skip(package);
    }
    found
}
