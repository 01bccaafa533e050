//! Writing to syslog, or on Windows to the Application event log.

#![expect(unsafe_code, reason = "std cannot write to the system's log")]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

const TIMEOUT: Duration = Duration::from_secs(2);

/// The system's call blocks for as long as its log service is stuck, so a thread makes it. Until
/// that call returns, further messages fail at once.
pub fn write_to_system_log(message: String) -> io::Result<()> {
    static IS_WRITING: AtomicBool = AtomicBool::new(false);
    if IS_WRITING.swap(true, Ordering::SeqCst) {
        return Err(io::ErrorKind::TimedOut.into());
    }
    let (sender, finished) = mpsc::channel();
    let started = thread::Builder::new().spawn(move || {
        write(&message);
        IS_WRITING.store(false, Ordering::SeqCst);
        sender.send(())
    });
    started.inspect_err(|_| IS_WRITING.store(false, Ordering::SeqCst))?;
    finished.recv_timeout(TIMEOUT).map_err(|_| io::ErrorKind::TimedOut.into())
}

#[cfg(unix)]
fn write(message: &str) {
    let Ok(message) = std::ffi::CString::new(message) else { return };
    // SAFETY: each string ends in a zero, the name is static, and the format takes one string.
    unsafe {
        libc::openlog(c"kubecred".as_ptr(), libc::LOG_PID, libc::LOG_AUTHPRIV);
        libc::syslog(libc::LOG_NOTICE, c"%s".as_ptr(), message.as_ptr());
    }
}

#[cfg(windows)]
fn write(message: &str) {
    use std::ptr::{null, null_mut};

    use windows_sys::Win32::System::EventLog::{
        DeregisterEventSource, EVENTLOG_INFORMATION_TYPE, RegisterEventSourceW, ReportEventW,
    };

    const EVENT_ID: u32 = 1;
    let message: Vec<u16> = message.encode_utf16().chain([0]).collect();
    let strings = [message.as_ptr()];
    // SAFETY: each string ends in a zero and outlives the calls, and the handle is closed once.
    unsafe {
        let log = RegisterEventSourceW(null(), windows_sys::w!("kubecred"));
        if !log.is_null() {
            let kind = EVENTLOG_INFORMATION_TYPE;
            ReportEventW(log, kind, 0, EVENT_ID, null_mut(), 1, 0, strings.as_ptr(), null());
            DeregisterEventSource(log);
        }
    }
}
