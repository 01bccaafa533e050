//! Reading and writing the client's end of the daemon's named pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, ERROR_PIPE_NOT_CONNECTED, HANDLE, TRUE,
    WAIT_OBJECT_0,
};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::{CreateEventW, WaitForSingleObject};
use windows_sys::core::BOOL;

use super::ffi::check;
use super::pipe::{connect, is_code};

/// Pipes have no timeouts, so this one does overlapped transfers and cancels those that are late.
pub struct Stream {
    pipe: File,
    finished: OwnedHandle,
    timeout: Duration,
}

/// Connects to a daemon of this user. No read or write waits for longer than `timeout`.
pub fn open_stream(name: &Path, timeout: Duration) -> io::Result<Stream> {
    let pipe = connect(name, timeout)?;
    // SAFETY: the call takes null for both pointers, and returns a new handle or null.
    let event = unsafe { HandleOrNull::from_raw_handle(CreateEventW(null(), TRUE, 0, null())) };
    let finished = event.try_into().map_err(|_| io::Error::last_os_error())?;
    Ok(Stream { pipe, finished, timeout })
}

impl Stream {
    /// Returns only when the transfer that `start` began has ended, one way or another.
    fn transfer(&self, start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> BOOL) -> io::Result<usize> {
        let (pipe, event) = (self.pipe.as_raw_handle(), self.finished.as_raw_handle());
        let timeout = self.timeout.as_millis().try_into().map_err(io::Error::other)?;
        let mut state = OVERLAPPED { hEvent: event, ..OVERLAPPED::default() };
        let (state, mut length) = (&raw mut state, 0);
        let ended = match check(start(pipe, state)) {
            Err(error) if !is_code(&error, ERROR_IO_PENDING) => Err(error),
            // SAFETY: both handles are open, and the last call waits until `state` is out of use.
            _ => check(unsafe {
                if WaitForSingleObject(event, timeout) != WAIT_OBJECT_0 {
                    CancelIoEx(pipe, state);
                }
                GetOverlappedResult(pipe, state, &raw mut length, TRUE)
            }),
        };
        ended.map(|()| length as usize).map_err(|error| match error {
            _ if is_code(&error, ERROR_OPERATION_ABORTED) => ErrorKind::TimedOut.into(),
            _ if is_code(&error, ERROR_PIPE_NOT_CONNECTED) => ErrorKind::NotConnected.into(),
            _ => error,
        })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().try_into().unwrap_or(u32::MAX);
        // SAFETY: the buffer has room for `length` bytes, and outlives the transfer.
        self.transfer(|pipe, state| unsafe {
            ReadFile(pipe, buffer.as_mut_ptr(), length, null_mut(), state)
        })
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().try_into().unwrap_or(u32::MAX);
        // SAFETY: there are at least `length` bytes, and they outlive the transfer.
        self.transfer(|pipe, state| unsafe {
            WriteFile(pipe, bytes.as_ptr(), length, null_mut(), state)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
