//! Starting, signalling and describing processes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::termios::{LocalModes, tcgetattr};

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// A name for this user that is safe in a file name: their uid.
pub fn user_name() -> String {
    user_id().to_string()
}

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

/// Replaces this process with `command`. It returns only if that fails.
pub fn exec(command: &mut Command) -> io::Error {
    command.exec()
}

/// Sends `SIGCONT`, which resumes a suspended daemon and makes it recreate a deleted socket. The
/// signal is harmless to any other process.
pub fn resume_process(process: u32) {
    if let Some(process) = process.try_into().ok().and_then(Pid::from_raw) {
        let _ = rustix::process::kill_process(process, Signal::CONT);
    }
}

/// Keeps this process's memory out of core dumps and away from the user's debuggers.
pub fn disable_core_dumps() -> io::Result<()> {
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    rustix::process::setrlimit(Resource::Core, none)?;
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Gives freed memory back to the system. glibc keeps it by default, and parsing a kubeconfig frees
/// many times the file's size.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "no safe wrapper has malloc_trim"))]
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes an integer, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// macOS starts processes with room for 256 descriptors.
pub fn raise_open_file_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_000);
    let current = limit.current.map(|current| current.max(wanted));
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}
