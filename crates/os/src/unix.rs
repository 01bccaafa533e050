//! Sockets, private files and processes on Unix.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::termios::{LocalModes, tcgetattr};

pub type Stream = UnixStream;

/// The longest socket path that every Unix takes.
const SOCKET_PATH_LIMIT: usize = 100;

/// Connects to a daemon of this user. No read or write waits for longer than `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<Stream> {
    // The timeouts are set before connecting, because `connect` itself blocks once a stopped daemon's backlog is full.
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    let stream = UnixStream::from(socket);
    stream.set_write_timeout(Some(timeout))?;
    stream.set_read_timeout(Some(timeout))?;
    with_short_path(path, |path| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
    if peer_user(&stream)? != user_id() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(stream)
}

/// Runs `action` on a path that fits a socket address, entering the socket's folder if need be.
pub fn with_short_path<T>(
    socket: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let too_long = socket.as_os_str().len() > SOCKET_PATH_LIMIT;
    let (true, Some(folder), Some(name)) = (too_long, socket.parent(), socket.file_name()) else {
        return action(socket);
    };
    let back = rustix::fs::open(".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    std::env::set_current_dir(folder)?;
    let result = action(Path::new(name));
    // If the old working directory cannot be opened, no relative path worked in it anyway.
    if let Ok(back) = back {
        rustix::process::fchdir(back)?;
    }
    result
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix cannot describe a peer outside this PID namespace")]
fn peer_user(stream: &UnixStream) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut size = libc::socklen_t::try_from(size_of_val(&peer)).map_err(io::Error::other)?;
    let (socket, answer) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the descriptor is open, and `size` is that of the live structure behind `answer`.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, answer, &raw mut size)
    } {
        0 => Ok(peer.uid),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
#[expect(unsafe_code, reason = "no safe wrapper has getpeereid")]
fn peer_user(stream: &UnixStream) -> io::Result<u32> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: the descriptor is open, and both pointers are to live integers.
    match unsafe { libc::getpeereid(stream.as_raw_fd(), &raw mut user, &raw mut group) } {
        0 => Ok(user),
        _ => Err(io::Error::last_os_error()),
    }
}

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

/// Makes `path` a folder that only this user can enter, whatever the umask.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_private_folder(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let (link, folder) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
    if link.uid() != user_id() || folder.uid() != user_id() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    if folder.mode() & 0o777 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Opens, or creates, a file that only this user can read, whatever the umask.
pub fn open_private_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.create(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

/// Makes a command start with no terminal and none of this process's descriptors. Clients wait
/// for the end of the plugin's output, so a child that kept a pipe would stall them.
#[expect(unsafe_code, reason = "std's setsid is unstable")]
pub fn detach(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: both calls are async-signal-safe and allocate nothing.
    unsafe {
        command.pre_exec(|| {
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

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    file.metadata().is_ok_and(|open| fs::metadata(path).map(identity).ok() == Some(identity(open)))
}
