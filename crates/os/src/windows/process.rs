//! The limits of this process.

use std::io;

use windows_sys::Win32::System::Diagnostics::Debug::{
    GetErrorMode, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::ErrorReporting::{WER_FAULT_REPORTING_FLAG_NOHEAP, WerSetFlags};

/// Keeps this process's memory out of crash reports.
pub fn disable_core_dumps() -> io::Result<()> {
    // SAFETY: these calls take and return plain numbers.
    unsafe {
        SetErrorMode(GetErrorMode() | SEM_NOGPFAULTERRORBOX);
        // For the faults that are reported whatever the error mode.
        WerSetFlags(WER_FAULT_REPORTING_FLAG_NOHEAP);
    }
    Ok(())
}

/// Does nothing: the Windows heap gives freed memory back by itself.
pub fn release_free_memory() {}

/// Does nothing: a Windows process may open millions of handles.
pub fn raise_open_file_limit() {}
