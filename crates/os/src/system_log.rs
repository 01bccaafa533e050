//! Writing to syslog, or on Windows to the Application event log. Neither reports a failure.

#![expect(unsafe_code, reason = "std cannot write to the system's log")]

#[cfg(unix)]
pub fn write_to_system_log(message: &str) {
    let Ok(message) = std::ffi::CString::new(message) else { return };
    // SAFETY: each string ends in a zero, the name is static, and the format takes one string.
    unsafe {
        libc::openlog(c"kubecred".as_ptr(), libc::LOG_PID, libc::LOG_AUTHPRIV);
        libc::syslog(libc::LOG_NOTICE, c"%s".as_ptr(), message.as_ptr());
    }
}

#[cfg(windows)]
pub fn write_to_system_log(message: &str) {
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
