//! What tells this machine from others.

/// A name that a person or a DHCP server may change at any time.
pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// An id that all containers of this host share until it restarts. Only Linux has one.
pub fn boot_id() -> Option<String> {
    read_id("/proc/sys/kernel/random/boot_id")
}

fn read_id(path: &str) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    let id = text.trim();
    // systemd writes this word until the first boot has finished.
    if id.is_empty() || id == "uninitialized" { None } else { Some(id.to_owned()) }
}

/// An id that outlasts a restart and a new host name. `None` in a container, whose id is missing or
/// is its image's.
#[cfg(target_os = "linux")]
pub fn id() -> Option<String> {
    const OVERLAY: rustix::fs::FsWord = 0x794c_7630;
    const FUSE: rustix::fs::FsWord = 0x6573_5546;
    let is_container =
        rustix::fs::statfs("/").is_ok_and(|root| [OVERLAY, FUSE].contains(&root.f_type));
    if is_container { None } else { read_id("/etc/machine-id") }
}

/// The hardware's id.
#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no safe wrapper has gethostuuid")]
pub fn id() -> Option<String> {
    let mut id = [0_u8; 16];
    let timeout = libc::timespec { tv_sec: 5, tv_nsec: 0 };
    // SAFETY: `id` has the 16 bytes of a UUID, and both pointers outlive the call.
    match unsafe { libc::gethostuuid(id.as_mut_ptr(), &raw const timeout) } {
        0 => Some(format!("{:032x}", u128::from_be_bytes(id))),
        _ => None,
    }
}

/// The id that Windows made when it was installed.
#[cfg(windows)]
#[expect(unsafe_code, reason = "std cannot read the registry")]
pub fn id() -> Option<String> {
    use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW};
    use windows_sys::w;

    let mut units = [0_u16; 64];
    let mut size = u32::try_from(size_of_val(&units)).ok()?;
    // SAFETY: both names end in a zero, and `units` has `size` bytes.
    let status = unsafe {
        RegGetValueW(
            HKEY_LOCAL_MACHINE,
            w!("SOFTWARE\\Microsoft\\Cryptography"),
            w!("MachineGuid"),
            RRF_RT_REG_SZ,
            std::ptr::null_mut(),
            units.as_mut_ptr().cast(),
            &raw mut size,
        )
    };
    let length = units.iter().position(|unit| *unit == 0)?;
    (status == 0).then(|| String::from_utf16_lossy(&units[..length]))
}
