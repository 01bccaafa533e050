//! A killed benchmark leaves no process or sandbox behind.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use kubecred_testbed::{PATIENCE, Running, wait_until};
use tempfile::TempDir;

/// Detaches a process as the real daemon does, records its id, and then hangs.
const KUBECRED: &str = r#"#!/bin/sh
setsid --fork sh -c 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 200' "$0.pid"
exec sleep 200
"#;

#[test]
fn sigkill_to_the_process_group_ends_a_detached_daemon() {
    let (binaries, temporary) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for name in ["kubecred", "kubecred-exec"] {
        let path = binaries.path().join(name);
        fs::write(&path, KUBECRED).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir(binaries.path().join("examples")).unwrap();
    fs::write(binaries.path().join("examples/kubecred-exec"), "").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.args(["bench", "idle", "--binaries", ".", "--baseline", "."]).current_dir(&binaries);
    let benchmark = Running::start(command.env("TMPDIR", temporary.path()).process_group(0));
    let pid_file = binaries.path().join("kubecred.pid");
    wait_until("the daemon's start", PATIENCE, || pid_file.exists());
    let daemon = Path::new("/proc").join(fs::read_to_string(pid_file).unwrap().trim());
    assert!(daemon.exists());

    // Dropping it sends SIGKILL to its process group.
    drop(benchmark);

    wait_until("the daemon's end", PATIENCE, || !daemon.exists());
    let is_empty = || fs::read_dir(&temporary).unwrap().next().is_none();
    wait_until("the sandbox's removal", PATIENCE, is_empty);
}
