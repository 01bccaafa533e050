//! Ends every process that the benchmark started, however the benchmark itself ends.
//!
//! SIGKILL runs no destructor, and a daemon leaves its parent's process group. So the command that
//! the user started runs a supervisor, and the supervisor runs a worker that measures. The
//! supervisor adopts orphaned descendants, and kills them all when the worker exits or when the
//! pipe from the user's command closes. If the supervisor is killed, the user's command does so.

use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::{env, fs, io, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tempfile::TempDir;

/// Tells a copy of this program which of the three processes it is.
const ROLE: &str = "KUBECRED_BENCH_ROLE";

/// Runs `work` in the worker process. The other two processes exit with the worker's status.
pub fn supervise(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let code = match env::var(ROLE).as_deref() {
        Ok("worker") => return work(),
        Ok("supervisor") => run_worker()?,
        _ => run_supervisor()?,
    };
    process::exit(code)
}

fn run_supervisor() -> Result<i32> {
    adopt_orphans()?;
    // Its own process group keeps the supervisor alive when the user's whole job is signalled.
    let supervisor = this_program("supervisor").stdin(Stdio::piped()).process_group(0).spawn()?;
    wait_then_kill_descendants(Pid::from_child(&supervisor))
}

fn run_worker() -> Result<i32> {
    adopt_orphans()?;
    // The worker's sandboxes go in here, so that they are removed even if it is killed.
    let temporary = TempDir::new()?;
    let mut command = this_program("worker");
    let worker = command.stdin(Stdio::null()).env("TMPDIR", temporary.path()).spawn()?;
    let worker = Pid::from_child(&worker);
    thread::spawn(move || {
        // Nothing is written to the pipe, so this returns when the user's command has ended.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = kill_process(worker, Signal::KILL);
    });
    wait_then_kill_descendants(worker)
}

/// The path still works after a build has replaced the program's file.
fn this_program(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args(env::args_os().skip(1)).env(ROLE, role);
    command
}

#[cfg_attr(not(target_os = "linux"), expect(clippy::unnecessary_wraps))]
fn adopt_orphans() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Returns the exit code of `child`.
fn wait_then_kill_descendants(child: Pid) -> Result<i32> {
    // Adopted daemons that stop during the run are reaped here too.
    let status = loop {
        let (pid, status) = wait(WaitOptions::empty())?.context("no child process ended")?;
        if pid == child {
            break status;
        }
    };
    // The children of each killed process are adopted, and the next round kills them.
    loop {
        for pid in children()? {
            let _ = kill_process(pid, Signal::KILL);
        }
        if wait(WaitOptions::empty()).is_err() {
            return Ok(status.exit_status().unwrap_or(1));
        }
    }
}

fn children() -> Result<Vec<Pid>> {
    let parent_line = format!("PPid:\t{}", process::id());
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        status.lines().any(|line| line == parent_line).then_some(pid)
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(child).collect())
}
