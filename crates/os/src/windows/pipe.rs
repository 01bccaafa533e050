//! Connecting to the daemon's named pipe.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, SECURITY_IDENTIFICATION};
use windows_sys::Win32::System::Pipes::WaitNamedPipeW;

use super::ffi::wide;
use super::security::check_owner;

/// Waiting for a free pipe instance does not end when the daemon exits, so each wait is short.
const BUSY_WAIT_MILLISECONDS: u32 = 50;

/// Connects to a daemon of this user. The pipe is opened for overlapped transfers.
pub fn connect(name: &Path, timeout: Duration) -> io::Result<File> {
    let began = Instant::now();
    let mut options = File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    // By default, whoever made the pipe could act as this user.
    options.security_qos_flags(SECURITY_IDENTIFICATION);
    let pipe = loop {
        match options.open(name) {
            Err(error) if is_code(&error, ERROR_PIPE_BUSY) => {}
            opened => break opened?,
        }
        if began.elapsed() > timeout {
            return Err(ErrorKind::TimedOut.into());
        }
        // SAFETY: the name ends in a zero and outlives the call.
        unsafe { WaitNamedPipeW(wide(name).as_ptr(), BUSY_WAIT_MILLISECONDS) };
    };
    check_owner(&pipe)?;
    Ok(pipe)
}

pub fn is_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}
