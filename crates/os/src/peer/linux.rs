//! Reading a process on Linux, from `/proc`.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::process::{Process, ProcessId};

/// The kernel cuts a process's name to this many bytes.
const MAX_NAME_LENGTH: usize = 15;

/// A sandbox may keep the `/proc` of another PID namespace, where our ids name other processes.
static IS_OWN_PROC: LazyLock<bool> = LazyLock::new(|| {
    fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*std::process::id().to_string())
});

pub fn read(pid: u32) -> Option<Process> {
    if !*IS_OWN_PROC {
        return None;
    }
    // One read gives the whole line. `fs::read` would make two more system calls.
    let mut line = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    let line = String::from_utf8_lossy(&line[..length]);
    let (name, after_name) = line.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = after_name.split_ascii_whitespace().collect();
    // proc_pid_stat(5) numbers the fields from 1, and the name is the second.
    let field = |number: usize| fields.get(number - 3);
    Some(Process {
        id: ProcessId { pid, started_at: field(22)?.parse().ok()? },
        name: name.to_owned(),
        parent_pid: field(4)?.parse().ok()?,
        session_leader: field(6)?.parse().ok(),
        has_terminal: *field(7)? != "0",
    })
}

/// Completes a name that the kernel has cut, from the program's file.
pub fn full_name(process: Process) -> String {
    if process.name.len() >= MAX_NAME_LENGTH
        && let Ok(program) = fs::read_link(format!("/proc/{}/exe", process.id.pid))
        && let Some(name) = program.file_name().and_then(|name| name.to_str())
        && name.starts_with(&process.name)
    {
        return name.to_owned();
    }
    process.name
}

pub fn folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}
