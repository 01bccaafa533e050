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
    if !path.exists() {
        check_may_create(path)?;
    }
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

/// Fails if creating `path`, or a file in that folder, would leave a file of root's in another
/// user's folder. That user could then no longer write there.
pub fn check_may_create(path: &Path) -> io::Result<()> {
    if user_id() != ROOT || path.is_file() {
        return Ok(());
    }
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find_map(|folder| fs::canonicalize(folder).ok());
    let Some(folder) = existing else { return Ok(()) };
    let owner = fs::metadata(&folder)?.uid();
    // sudo may reset `HOME`, and keep other variables that name the user's folders.
    let is_sudo_user = env::var("SUDO_UID").is_ok_and(|id| id.parse() == Ok(owner));
    if owner != ROOT && (is_sudo_user || is_in_other_users_home(&folder)) {
        return Err(Refusal::OtherUsersHome.into());
    }
    Ok(())
}

fn is_in_other_users_home(folder: &Path) -> bool {
    let Some(Ok(home)) = env::var_os("HOME").map(fs::canonicalize) else { return false };
    // A container often has a folder of the host's user mounted as root's own home.
    home != Path::new("/root")
        && folder.starts_with(&home)
        && fs::metadata(&home).is_ok_and(|home| home.uid() != ROOT)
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
