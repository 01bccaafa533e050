//! Choosing the daemon's folders: the usual ones, or temporary ones if those cannot be written.

use kubecred_daemon::{StoreLock, copy_store};
use kubecred_protocol::{Paths, Result, sys};

/// The paths at which to look for a daemon that is already running.
pub fn existing_paths() -> Paths {
    let usual = Paths::from_environment();
    let has_moved = usual.temporary().root().exists() && StoreLock::create_folders(&usual).is_err();
    if has_moved { usual.temporary() } else { usual }
}

/// Creates the daemon's folders, and returns paths that can be written.
pub fn prepared_paths() -> Result<Paths> {
    let usual = Paths::from_environment();
    let Err(error) = StoreLock::create_folders(&usual) else { return Ok(usual) };
    // A permanent error means that another user owns the folder, which must not be hidden.
    if !error.is_transient() {
        return Err(error);
    }
    let temporary = usual.temporary();
    sys::create_private_folder(temporary.root()).map_err(|_| error.clone())?;
    StoreLock::create_folders(&temporary).map_err(|_| error)?;
    copy_store(&usual, &temporary);
    Ok(temporary)
}
