//! The current user's identity, and access lists that admit only that user.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, LocalFree, WIN32_ERROR};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID,
    SECURITY_ATTRIBUTES, SetKernelObjectSecurity, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_READ_ATTRIBUTES, GetVolumeInformationByHandleW, READ_CONTROL, WRITE_DAC,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::ffi::{check, wide};
use crate::refusal::Refusal;

/// Administrators and the system own what an elevated shell or a service creates. They can take
/// over any file anyway, so their ownership is accepted.
const ADMINISTRATORS_AND_SYSTEM: [&str; 2] = ["S-1-5-32-544", "S-1-5-18"];

static USER: LazyLock<String> =
    LazyLock::new(|| process_user().expect("a process can read its own token"));

/// A name for this user that is safe in a file name: their security identifier.
pub fn user_name() -> String {
    USER.clone()
}

/// Fails unless this user owns the pipe. Nobody can make an object in another user's name, and
/// unlike the server's process id, an owner is never reused.
pub fn check_owner(pipe: impl AsHandle) -> io::Result<()> {
    if owner(pipe)? == *USER { Ok(()) } else { Err(foreign()) }
}

/// Makes `path` a folder that only this user can enter, whatever its parent allows.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_private_folder(parent)?;
    }
    let security = UserOnly::new()?;
    // SAFETY: the path ends in a zero, and it and the descriptor outlive the call.
    match check(unsafe { CreateDirectoryW(wide(path).as_ptr(), &security.attributes()) }) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    for link_or_target in [FILE_FLAG_OPEN_REPARSE_POINT, 0] {
        let owner = owner(open_security(path, READ_CONTROL, link_or_target)?)?;
        if owner != *USER && !ADMINISTRATORS_AND_SYSTEM.contains(&owner.as_str()) {
            return Err(foreign());
        }
    }
    if !path.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    security.apply_to(path)
}

/// Opens, or creates, a file that only this user can read, whatever its folder allows.
pub fn open_private_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.create(true).open(path)?;
    UserOnly::new()?.apply_to(path)?;
    Ok(file)
}

/// Always succeeds: on Windows, an elevated process is still the same user.
pub fn check_may_create(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// A security descriptor that makes this user the owner, and lets nobody else in.
pub struct UserOnly(Allocated);

impl UserOnly {
    pub fn new() -> io::Result<Self> {
        let text = wide(format!("O:{0}D:P(A;OICI;FA;;;{0})", *USER));
        let mut descriptor = Allocated(null_mut());
        // SAFETY: the text ends in a zero, and the size is not asked for.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor.0,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    /// The attributes point into this value, so they must not outlive it.
    #[expect(clippy::cast_possible_truncation, reason = "the structure has three fields")]
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: self.0.0, bInheritHandle: 0 }
    }

    /// Like `chmod`, this leaves alone what a folder already holds.
    fn apply_to(&self, path: &Path) -> io::Result<()> {
        let file = open_security(path, WRITE_DAC, 0)?;
        if lacks_access_lists(&file) {
            return Err(Refusal::NotPrivate.into());
        }
        // SAFETY: the handle is open, and the descriptor is valid.
        check(unsafe {
            SetKernelObjectSecurity(file.as_raw_handle(), DACL_SECURITY_INFORMATION, self.0.0)
        })
    }
}

/// Memory that Windows allocated for a result, or null.
struct Allocated(*mut c_void);

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: it came from `LocalAlloc` or is null, and nothing else frees it.
        unsafe { LocalFree(self.0) };
    }
}

/// Whether the file's volume says that it has no access lists, as FAT and exFAT do.
fn lacks_access_lists(file: &File) -> bool {
    const FILE_PERSISTENT_ACLS: u32 = 8;
    let mut flags = 0;
    // SAFETY: the handle is open, `flags` outlives the call, and every null argument is optional.
    let answered = check(unsafe {
        GetVolumeInformationByHandleW(
            file.as_raw_handle(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            &raw mut flags,
            null_mut(),
            0,
        )
    });
    answered.is_ok() && flags & FILE_PERSISTENT_ACLS == 0
}

fn open_security(path: &Path, access: u32, flags: u32) -> io::Result<File> {
    let (access, flags) = (access | FILE_READ_ATTRIBUTES, flags | FILE_FLAG_BACKUP_SEMANTICS);
    File::options().access_mode(access).custom_flags(flags).open(path)
}

fn owner(object: impl AsHandle) -> io::Result<String> {
    let (mut owner, mut descriptor) = (null_mut(), Allocated(null_mut()));
    // SAFETY: the handle is open, and `owner` points into `descriptor`, which outlives its use.
    unsafe {
        check_code(GetSecurityInfo(
            object.as_handle().as_raw_handle(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &raw mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &raw mut descriptor.0,
        ))?;
        if owner.is_null() { Err(foreign()) } else { identifier_text(owner) }
    }
}

fn process_user() -> io::Result<String> {
    /// The identifier, of 68 bytes at most, follows the structure that points to it.
    #[repr(C)]
    struct Answer(TOKEN_USER, [u8; 68]);
    let (mut token, mut answer) = (null_mut(), Answer(TOKEN_USER::default(), [0; 68]));
    let mut size = size_of::<Answer>().try_into().map_err(io::Error::other)?;
    // SAFETY: the token is a new handle, and `answer` has `size` bytes and stays in place.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let _closed_on_return = OwnedHandle::from_raw_handle(token);
        check(GetTokenInformation(
            token,
            TokenUser,
            (&raw mut answer).cast(),
            size,
            &raw mut size,
        ))?;
        identifier_text(answer.0.User.Sid)
    }
}

/// # Safety
///
/// `identifier` must point to a security identifier.
unsafe fn identifier_text(identifier: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success `text` is an allocated string that ends in a zero.
    unsafe {
        check(ConvertSidToStringSidW(identifier, &raw mut text))?;
        let _freed_on_return = Allocated(text.cast());
        let length = (0..usize::MAX).take_while(|index| *text.add(*index) != 0).count();
        Ok(String::from_utf16_lossy(std::slice::from_raw_parts(text, length)))
    }
}

fn check_code(code: WIN32_ERROR) -> io::Result<()> {
    match code {
        ERROR_SUCCESS => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code.cast_signed())),
    }
}

fn foreign() -> io::Error {
    Refusal::OtherOwner.into()
}
