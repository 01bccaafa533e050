//! Runs the smoke test on the programs for Linux on ARM, under qemu-user.
//!
//! The programs start each other, so the kernel must know how to run them. The emulator is
//! registered with `binfmt_misc` in a private namespace, which leaves the machine unchanged and
//! needs Linux 6.7 or later.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use kubecred_testbed::Person;
use tempfile::TempDir;

use crate::dist::smoke_test::SmokeTest;
use crate::workspace;

pub const ARM_COMPILER: &str = "aarch64-linux-gnu-gcc";
pub const EMULATOR: &str = "qemu-aarch64";

/// The start of a 64-bit little-endian ELF header whose machine is 0xb7, 64-bit ARM.
const MAGIC: &str = r"\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00";
/// Ignores the header's ABI byte, and accepts position-independent programs too.
const MASK: &str =
    r"\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff";

/// Runs xtask again with `arguments`, in a namespace where [`run`] can register the emulator.
pub fn rerun_in_namespace(arguments: &[&str]) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--mount"]).arg(env::current_exe()?);
    workspace::run(unshare.args(arguments))
}

pub fn run(built: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let registry = folder.path().join("binfmt_misc");
    fs::create_dir(&registry)?;
    workspace::run(Command::new("mount").args(["-t", "binfmt_misc", "none"]).arg(&registry))
        .context("cannot register an emulator in a namespace, which needs Linux 6.7")?;

    // The daemon starts with few variables, so a script gives the emulator its library folder.
    let script = folder.path().join("emulator");
    let emulator = which::which(EMULATOR)?;
    let command = format!("exec '{}' -L /usr/aarch64-linux-gnu \"$@\"", emulator.display());
    fs::write(&script, format!("#!/bin/sh\n{command}\n"))?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    let rule = format!(":aarch64:M::{MAGIC}:{MASK}:{}:", script.display());
    fs::write(registry.join("register"), rule)?;

    SmokeTest::new(Person::new(built)).run(|| {});
    workspace::run(Command::new("umount").arg(&registry))
}
