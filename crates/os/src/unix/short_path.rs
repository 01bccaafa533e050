//! Using a socket whose path is too long for a socket address.

use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// The longest socket path that every Unix takes.
const SOCKET_PATH_LIMIT: usize = 100;

/// Runs `action` on a path that fits a socket address, entering the socket's folder if need be.
pub fn with_short_path<T>(
    socket: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    if socket.as_os_str().len() <= SOCKET_PATH_LIMIT {
        return action(socket);
    }
    let (Some(folder), Some(name)) = (socket.parent(), socket.file_name()) else {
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
