//! Overwriting a file that a rename cannot replace, such as one that is mounted by itself.
//!
//! The file is never emptied, and its old content is in a backup beside it until the new content
//! is on disk.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

/// `backup` is an empty file in the folder of `target`.
pub(super) fn write(
    target: &Path,
    mut backup: NamedTempFile,
    old: &[u8],
    new: &[u8],
) -> Result<(), Error> {
    let failed = Error::io("write", target);
    let mut file = File::options().write(true).open(target).map_err(&failed)?;
    let backup_path = backup_path(target);
    backup.write_all(old).and_then(|()| backup.as_file().sync_all()).map_err(&failed)?;
    backup.persist(&backup_path).map_err(|error| failed(error.error))?;
    sync_folder_of(target);

    let written = overwrite(&mut file, new);
    if written.is_err() && overwrite(&mut file, old).is_err() {
        return Err(Error::Interrupted { path: target.to_owned(), backup: backup_path });
    }
    fs::remove_file(&backup_path).map_err(Error::io("remove", &backup_path))?;
    written.map_err(&failed)
}

/// Fails if a backup is left, because an edit of a half-written file would hide the damage.
pub(super) fn check_last_write_finished(target: &Path) -> Result<(), Error> {
    let backup = backup_path(target);
    if backup.exists() {
        return Err(Error::Interrupted { path: target.to_owned(), backup });
    }
    Ok(())
}

/// Makes a rename durable. Not every system can sync a folder.
pub(super) fn sync_folder_of(path: &Path) {
    let _ = File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all());
}

/// After each step, the file holds its old or its new content, followed only by blank lines.
fn overwrite(file: &mut File, content: &[u8]) -> io::Result<()> {
    let old_length = usize::try_from(file.seek(SeekFrom::End(0))?).map_err(io::Error::other)?;
    // Growing the file first lets a full disk fail before any old content has changed.
    file.write_all(&vec![b'\n'; content.len().saturating_sub(old_length)])?;
    file.sync_all()?;
    let mut padded = content.to_owned();
    padded.resize(content.len().max(old_length), b'\n');
    file.rewind()?;
    file.write_all(&padded)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

/// A file of this name stops every edit, so it must be a name that nobody gives their own backup.
fn backup_path(target: &Path) -> PathBuf {
    target.with_added_extension("kubecred-backup")
}
