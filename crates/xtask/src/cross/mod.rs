//! `cargo xtask cross`: as much of other systems as Linux on x86-64 can check.

mod arm;
mod windows_dialogs;
mod windows_test;
mod wine;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kubecred_testbed::{Tool, tools};

use crate::workspace;
use arm::{ARM_COMPILER, EMULATOR};
use wine::{WINDOWS_COMPILER, Wine};

const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";
const ARM: &str = "aarch64-unknown-linux-gnu";
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(clap::Args)]
pub struct Arguments {
    /// Leave out the linting, and only run the smoke test under Wine
    #[arg(long)]
    no_lint: bool,
    /// Instead, build for Linux on ARM, and run the smoke test under qemu-user
    #[arg(long, conflicts_with = "no_lint")]
    arm: bool,
    /// The second half of --arm, which runs in a namespace of its own
    #[arg(long, hide = true)]
    arm_smoke_test: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.arm_smoke_test {
        return arm::run(&programs(ARM));
    }
    if arguments.arm {
        return test_arm();
    }
    if !arguments.no_lint {
        lint()?;
    }
    test_windows()
}

fn test_arm() -> Result<()> {
    let Some(toolchain) = toolchain() else { return Ok(()) };
    if is_installed(ARM_COMPILER, "gcc-aarch64-linux-gnu") && is_installed(EMULATOR, "qemu-user") {
        compile(&toolchain, "build", ARM)?;
        tools::install(&[Tool::Kubectl]);
        println!("Under qemu-user:");
        arm::rerun_in_namespace(&["cross", "--arm-smoke-test"])?;
    }
    Ok(())
}

fn test_windows() -> Result<()> {
    let Some(toolchain) = toolchain() else { return Ok(()) };
    if can_build_for_windows() && is_installed("wine", "wine and wine64") {
        compile(&toolchain, "build", WINDOWS)?;
        tools::install(&[Tool::Kubectl]);
        println!("Under Wine:");
        let wine = Wine::start(&folder().join("wine"))?;
        windows_test::run(&wine, &programs(WINDOWS))?;
    }
    Ok(())
}

/// Lints for Windows and macOS. The Windows programs are built in the same compilation.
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
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", ARM_COMPILER)
        // Nothing is linked for macOS, so its C code need not be compiled.
        .env("CC_aarch64_apple_darwin", "true")
        .env("AR_aarch64_apple_darwin", "true");
    Ok(cargo)
}

/// The cross builds have their own target folder, because they use another compiler.
fn folder() -> PathBuf {
    workspace::target().join("cross")
}

fn programs(target: &str) -> PathBuf {
    folder().join(target).join("debug")
}

fn is_installed(program: &str, package: &str) -> bool {
    let found = which::which(program).is_ok();
    if !found {
        tools::skip(package);
    }
    found
}
