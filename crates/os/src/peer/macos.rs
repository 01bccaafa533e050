//! Reading a process on macOS, which shows only this user's processes.

#![expect(unsafe_code, reason = "no safe wrapper has proc_pidinfo")]

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::path::PathBuf;

use super::process::{Process, ProcessId};

const NO_DEVICE: u32 = u32::MAX;

pub fn read(pid: u32) -> Option<Process> {
    // SAFETY: this flavor fills this structure.
    let info: libc::proc_bsdinfo = unsafe { query(pid, libc::PROC_PIDTBSDINFO) }?;
    // SAFETY: the call takes and returns a number.
    let session_leader = unsafe { libc::getsid(pid.try_into().ok()?) };
    let name = if info.pbi_name[0] == 0 { text(&info.pbi_comm) } else { text(&info.pbi_name) };
    Some(Process {
        id: ProcessId { pid, started_at: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        name,
        parent_pid: info.pbi_ppid,
        session_leader: session_leader.try_into().ok(),
        has_terminal: info.e_tdev != NO_DEVICE,
    })
}

pub fn full_name(process: Process) -> String {
    process.name
}

pub fn folder(pid: u32) -> Option<PathBuf> {
    // SAFETY: this flavor fills this structure.
    let info: libc::proc_vnodepathinfo = unsafe { query(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    Some(text(info.pvi_cdir.vip_path.as_flattened()).into())
}

/// # Safety
/// `T` must be the structure that `flavor` fills.
unsafe fn query<T>(pid: u32, flavor: c_int) -> Option<T> {
    let mut info = MaybeUninit::<T>::zeroed();
    let size = c_int::try_from(size_of::<T>()).ok()?;
    // SAFETY: `info` has `size` bytes, and is read only if the call has filled them all.
    unsafe {
        let filled =
            libc::proc_pidinfo(pid.try_into().ok()?, flavor, 0, info.as_mut_ptr().cast(), size);
        (filled == size).then(|| info.assume_init())
    }
}

fn text(characters: &[c_char]) -> String {
    let bytes = characters.iter().map(|character| character.cast_unsigned());
    let bytes: Vec<u8> = bytes.take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
