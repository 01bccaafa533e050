//! The client's end of the daemon's socket.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

use super::process::user_id;
use super::short_path::with_short_path;
use crate::refusal::Refusal;

/// Connects to a daemon of this user. No read or write waits for longer than `timeout`.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<UnixStream> {
    // The timeouts are set before connecting, because `connect` itself blocks once a stopped
    // daemon's backlog is full.
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    let stream = UnixStream::from(socket);
    stream.set_write_timeout(Some(timeout))?;
    stream.set_read_timeout(Some(timeout))?;
    with_short_path(path, |path| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
    if peer_user(&stream)? != user_id() {
        return Err(Refusal::OtherOwner.into());
    }
    Ok(stream)
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix cannot describe a peer outside this PID namespace")]
fn peer_user(stream: &UnixStream) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut size = libc::socklen_t::try_from(size_of_val(&peer)).map_err(io::Error::other)?;
    let socket = stream.as_raw_fd();
    let answer = (&raw mut peer).cast();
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
