//! Files and folders that only this user can read.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::{env, io};

use super::process::user_id;
use crate::refusal::Refusal;

const ROOT: u32 = 0;

/// Makes `path` a folder that only this user can enter, whatever the umask.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    check_may_create(path)?;
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_private_folder(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let link = fs::symlink_metadata(path)?;
    let folder = fs::metadata(path)?;
    if link.uid() != user_id() || folder.uid() != user_id() {
        return Err(Refusal::OtherOwner.into());
    }
    if !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    if folder.mode() & 0o777 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        if !is_private(&fs::metadata(path)?) {
            return Err(Refusal::NotPrivate.into());
        }
    }
    Ok(())
}

/// Opens, or creates, a file that only this user can read, whatever the umask.
pub fn open_private_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    check_may_create(path)?;
    let file = options.create(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    let metadata = file.metadata()?;
    if is_private(&metadata) {
        return Ok(file);
    }
    if metadata.len() == 0 {
        let _ = fs::remove_file(path);
    }
    Err(Refusal::NotPrivate.into())
}

/// Fails if `path` does not exist, and creating it would leave a file of root's in the home of the
/// user whom `HOME` names. That user could then no longer write there.
pub fn check_may_create(path: &Path) -> io::Result<()> {
    if user_id() != ROOT || path.exists() {
        return Ok(());
    }
    let Some(home) = env::var_os("HOME") else { return Ok(()) };
    let Ok(home) = fs::canonicalize(home) else { return Ok(()) };
    // A container often has a folder of the host's user mounted as root's own home.
    if home == Path::new("/root") || fs::metadata(&home)?.uid() == ROOT {
        return Ok(());
    }
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find_map(|folder| fs::canonicalize(folder).ok());
    match existing {
        Some(folder) if folder.starts_with(&home) && fs::metadata(&folder)?.uid() != ROOT => {
            Err(Refusal::OtherUsersHome.into())
        }
        _ => Ok(()),
    }
}

/// Some file systems accept a change of mode, and do nothing.
#[expect(clippy::verbose_bit_mask, reason = "modes are written in octal")]
fn is_private(file: &fs::Metadata) -> bool {
    file.mode() & 0o077 == 0
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => identity(open) == identity(named),
        _ => false,
    }
}
