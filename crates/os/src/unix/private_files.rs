//! Files and folders that only this user can read.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::process::user_id;
use crate::refusal::Refusal;

/// Makes `path` a folder that only this user can enter, whatever the umask.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        create_private_folder(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let (link, folder) = (fs::symlink_metadata(path)?, fs::metadata(path)?);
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

/// Some file systems accept a change of mode, and do nothing.
#[expect(clippy::verbose_bit_mask, reason = "modes are written in octal")]
fn is_private(file: &fs::Metadata) -> bool {
    file.mode() & 0o077 == 0
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    file.metadata().is_ok_and(|open| fs::metadata(path).map(identity).ok() == Some(identity(open)))
}
