//! What only a caller does with processes: starting them, and describing its parent and terminal.

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::process::{Pid, Signal};
use rustix::termios::{LocalModes, tcgetattr};

pub use super::socket::connect as open_stream;

pub type Stream = UnixStream;

pub fn parent_process() -> Option<u32> {
    // 0 stands for a parent outside this container, and 1 adopts all orphans.
    Some(std::os::unix::process::parent_id()).filter(|parent| *parent > 1)
}

/// Identifies the parent process, even if its pid is reused. The process group is included because
/// a shell starts a new group for each command that a person types.
#[expect(unsafe_code, reason = "rustix cannot name a group outside this PID namespace")]
pub fn parent_identity() -> String {
    const START_TIME_AFTER_NAME: usize = 19;
    let parent = std::os::unix::process::parent_id();
    // Only Linux has this file. There, each new container gives out the same few ids again.
    let facts = fs::read_to_string(format!("/proc/{parent}/stat")).unwrap_or_default();
    let after_name = facts.rsplit(')').next().unwrap_or_default();
    let started = after_name.split_whitespace().nth(START_TIME_AFTER_NAME).unwrap_or_default();
    // SAFETY: the call takes nothing.
    format!("{parent} {started} {}", unsafe { libc::getpgrp() })
}

/// Whether stderr is a terminal that neither a full-screen program nor a password prompt is using.
pub fn is_terminal_free() -> bool {
    let free = LocalModes::ICANON | LocalModes::ECHO;
    tcgetattr(io::stderr()).is_ok_and(|modes| modes.local_modes.contains(free))
}

/// Makes a command start with no terminal and none of this process's descriptors. Clients wait
/// for the end of the plugin's output, so a child that kept a pipe would stall them.
#[expect(unsafe_code, reason = "std's setsid is unstable")]
pub fn detach(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: these calls are async-signal-safe and allocate nothing.
    unsafe {
        command.pre_exec(|| {
            // A script that ignores SIGTERM must not leave a daemon that ignores it too.
            libc::signal(libc::SIGTERM, libc::SIG_DFL);
            close_fds::set_fds_cloexec(3, &[]);
            Ok(rustix::process::setsid().map(drop)?)
        })
    }
}

/// Puts a command and its children in a group of their own, for [`kill_process_group`].
pub fn start_process_group(command: &mut Command) {
    command.process_group(0);
}

/// Kills the group that a child of this process leads, if it leads one.
pub fn kill_process_group(leader: u32) {
    if let Some(leader) = leader.try_into().ok().and_then(Pid::from_raw) {
        let _ = rustix::process::kill_process_group(leader, Signal::KILL);
    }
}

/// Sends `SIGCONT`, which resumes a suspended daemon and makes it recreate a deleted socket. The
/// signal is harmless to any other process.
pub fn resume_process(process: u32) {
    if let Some(process) = process.try_into().ok().and_then(Pid::from_raw) {
        let _ = rustix::process::kill_process(process, Signal::CONT);
    }
}

/// Replaces this process with `command`. It returns only if that fails.
pub fn exec(command: &mut Command) -> io::Error {
    command.exec()
}
