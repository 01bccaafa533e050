//! Choosing the daemon's folders: this machine's in the user's home, or temporary ones if those
//! cannot be written.

use std::env;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use kubecred_daemon::is_listening;
use kubecred_os::Refusal;
use kubecred_protocol::{Error, Paths, Result, file_error};

use super::machine;

/// The paths at which to look for a daemon that is already running.
pub fn existing_paths() -> Paths {
    let usual = Paths::from_environment();
    let temporary = usual.temporary();
    let is_unwritable = || {
        kubecred_daemon::create_folders(&usual).is_err_and(|(_, error)| means_unwritable(&error))
    };
    if is_still_in_use(&temporary, &usual) || temporary.root().exists() && is_unwritable() {
        return temporary;
    }
    machine::find_own_root(usual)
}

/// Creates the daemon's folders, and returns paths that can be written.
pub fn prepared_paths() -> Result<Paths> {
    prepare()?.map_err(|Unwritable(error)| error)
}

/// Neither the usual folder nor a temporary one can be written.
pub struct Unwritable(pub Error);

/// Like [`prepared_paths`], for a caller that can do without any folder.
pub fn prepare() -> Result<Result<Paths, Unwritable>> {
    let usual = Paths::from_environment();
    let temporary = usual.temporary();
    if is_still_in_use(&temporary, &usual) {
        return Ok(Ok(temporary));
    }
    let unwritable = match create_folders(&usual)? {
        Ok(()) => return machine::claim_own_root(usual).map(Ok),
        Err(unwritable) => unwritable,
    };
    Ok(create_folders(&temporary)?.map(|()| temporary).map_err(|_| unwritable))
}

fn create_folders(paths: &Paths) -> Result<Result<(), Unwritable>> {
    let create = || -> Result<(), (PathBuf, io::Error)> {
        // Anyone can make a folder of this name under `TMPDIR`, so its owner is checked.
        if paths.is_temporary() {
            let root = paths.root();
            kubecred_os::create_private_folder(root).map_err(|error| (root.to_owned(), error))?;
        }
        kubecred_daemon::create_folders(paths)
    };
    let Err((path, cause)) = create() else { return Ok(Ok(())) };
    let error = file_error("use", &path, &cause);
    if means_unwritable(&cause) { Ok(Err(Unwritable(error))) } else { Err(error) }
}

/// A daemon in the temporary folder has logins that are nowhere else. So it stays in use after the
/// usual folder has become writable, and no second daemon is started beside it.
fn is_still_in_use(temporary: &Paths, usual: &Paths) -> bool {
    temporary.root().exists() && is_listening(temporary) && !is_listening(usual)
}

/// Whether the error is a fact about the folder. Any other error, such as a lack of descriptors,
/// says nothing about where the user's daemon is.
fn means_unwritable(error: &io::Error) -> bool {
    match Refusal::of(error) {
        // A CI runner gives a job's container a home of the runner's user, with no sudo.
        Some(Refusal::OtherUsersHome) => env::var_os("SUDO_UID").is_none(),
        Some(Refusal::OtherOwner | Refusal::NotPrivate) => false,
        None => matches!(
            error.kind(),
            ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
                | ErrorKind::NotADirectory
                | ErrorKind::NotFound
                | ErrorKind::StorageFull
                | ErrorKind::QuotaExceeded
        ),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_descriptors_or_memory_is_not_a_read_only_home() {
        let means_unwritable = |code| means_unwritable(&io::Error::from_raw_os_error(code));
        for code in [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::EIO, libc::ESTALE] {
            assert!(!means_unwritable(code), "{code}");
        }
        for code in [libc::EROFS, libc::EACCES, libc::ENOTDIR] {
            assert!(means_unwritable(code), "{code}");
        }
    }
}
