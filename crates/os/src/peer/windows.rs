//! Reading a process on Windows.

#![expect(unsafe_code, reason = "std wraps none of these Windows calls")]

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, PROCESSINFOCLASS, ProcessBasicInformation,
};
use windows_sys::Win32::Foundation::{FALSE, FILETIME, UNICODE_STRING};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PEB, PROCESS_ACCESS_RIGHTS, PROCESS_BASIC_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_VM_READ, QueryFullProcessImageNameW,
};

use super::process::{Process, ProcessId};

/// `ProcessConsoleHostProcess`, which windows-sys lacks. Its answer is a pid and two bits of flags.
const CONSOLE_HOST: PROCESSINFOCLASS = 49;
const FLAG_BITS: usize = 0b11;
/// The flags of a process that has a console. With others, the pid is the parent's.
const HAS_CONSOLE: usize = 0b01;
/// Where `RTL_USER_PROCESS_PARAMETERS` has `CurrentDirectory`, which windows-sys calls reserved.
const FOLDER_OFFSET: usize = 16 + 5 * size_of::<usize>();

pub fn read(pid: u32) -> Option<Process> {
    let process = open(pid, PROCESS_QUERY_LIMITED_INFORMATION)?;
    // SAFETY: each class fills the type that it is read as.
    let (basic, console) = unsafe {
        let basic = query::<PROCESS_BASIC_INFORMATION>(&process, ProcessBasicInformation)?;
        (basic, query::<usize>(&process, CONSOLE_HOST))
    };
    let console = console.filter(|console| console & FLAG_BITS == HAS_CONSOLE);
    Some(Process {
        id: ProcessId { pid, started_at: start_time(&process)? },
        name: name(&process).unwrap_or_default(),
        parent_pid: basic.InheritedFromUniqueProcessId.try_into().ok()?,
        session_leader: console.and_then(|console| (console & !FLAG_BITS).try_into().ok()),
        has_terminal: console.is_some(),
    })
}

pub fn full_name(process: Process) -> String {
    process.name
}

/// Windows keeps a process's working directory only in that process's memory.
pub fn folder(pid: u32) -> Option<PathBuf> {
    let process = open(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ)?;
    let mut block = [PEB::default()];
    let mut path = [UNICODE_STRING::default()];
    // SAFETY: the class fills the type that it is read as, and any bytes are valid for the others.
    unsafe {
        let basic = query::<PROCESS_BASIC_INFORMATION>(&process, ProcessBasicInformation)?;
        copy_from(&process, basic.PebBaseAddress.cast(), &mut block)?;
        let address = block[0].ProcessParameters.wrapping_byte_add(FOLDER_OFFSET);
        copy_from(&process, address.cast(), &mut path)?;
        let mut units = vec![0_u16; usize::from(path[0].Length) / 2];
        copy_from(&process, path[0].Buffer.cast(), &mut units)?;
        // Collecting the components drops the final backslash.
        Some(Path::new(&String::from_utf16_lossy(&units)).components().collect())
    }
}

fn open(pid: u32, access: PROCESS_ACCESS_RIGHTS) -> Option<OwnedHandle> {
    // SAFETY: the call takes numbers, and returns null or a handle that nothing else owns.
    unsafe {
        let handle = OpenProcess(access, FALSE, pid);
        (!handle.is_null()).then(|| OwnedHandle::from_raw_handle(handle))
    }
}

fn start_time(process: &OwnedHandle) -> Option<u64> {
    let mut times = [FILETIME::default(); 4];
    let [created, exited, kernel, user] = &mut times;
    // SAFETY: the handle is open, and the pointers are to live structures.
    let succeeded =
        unsafe { GetProcessTimes(process.as_raw_handle(), created, exited, kernel, user) } != 0;
    succeeded.then(|| (u64::from(created.dwHighDateTime) << 32) | u64::from(created.dwLowDateTime))
}

fn name(process: &OwnedHandle) -> Option<String> {
    let mut units = [0_u16; 1024];
    let mut length = u32::try_from(units.len()).ok()?;
    // SAFETY: the handle is open, and `units` has room for `length` units.
    let succeeded = unsafe {
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, units.as_mut_ptr(), &raw mut length)
    };
    if succeeded == 0 {
        return None;
    }
    let path = String::from_utf16_lossy(units.get(..usize::try_from(length).ok()?)?);
    Some(Path::new(&path).file_stem()?.to_string_lossy().into_owned())
}

/// # Safety
/// `T` must be the type that `class` fills.
unsafe fn query<T: Default>(process: &OwnedHandle, class: PROCESSINFOCLASS) -> Option<T> {
    let mut answer = T::default();
    let size = size_of::<T>().try_into().ok()?;
    let pointer = (&raw mut answer).cast();
    // SAFETY: the handle is open, and `answer` has `size` bytes.
    let status = unsafe {
        NtQueryInformationProcess(process.as_raw_handle(), class, pointer, size, null_mut())
    };
    (status == 0).then_some(answer)
}

/// Fills `target` from the memory of another process.
///
/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn copy_from<T>(process: &OwnedHandle, from: *const c_void, target: &mut [T]) -> Option<()> {
    let size = size_of_val(target);
    let target = target.as_mut_ptr().cast();
    // SAFETY: the handle is open, `target` has `size` bytes, and the system checks `from`.
    let succeeded =
        unsafe { ReadProcessMemory(process.as_raw_handle(), from, target, size, null_mut()) };
    (succeeded != 0).then_some(())
}
