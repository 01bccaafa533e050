//! Writing kubecred's own files atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

#[cfg(unix)]
use crate::unix::open_private_file;
#[cfg(windows)]
use crate::windows::open_private_file;

const TEMPORARY_PREFIX: &str = ".draft";
/// How many letters and digits `tempfile` puts after the prefix.
const RANDOM_LENGTH: usize = 6;

/// Writes a private file so that a crash leaves either the old contents or the new.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_file(path, |file| file.write_all(bytes))
}

/// Like [`write_atomically`], with `fill` writing the contents.
pub fn replace_file(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let private =
        |path: &Path| open_private_file(path, File::options().write(true).create_new(true));
    let mut temporary =
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, private)?;
    fill(temporary.as_file_mut())?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    // Syncing the folder makes the rename durable. Windows cannot open a folder, and journals it.
    match File::open(folder) {
        Ok(folder) => folder.sync_all(),
        Err(_) => Ok(()),
    }
}

/// A process that was killed while saving leaves a temporary file with secrets in it.
pub fn remove_temporary_files(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        // The folder may be the user's, with a file such as `.draft.md`.
        let name = entry.file_name();
        let random =
            name.to_str().and_then(|name| name.strip_prefix(TEMPORARY_PREFIX)).unwrap_or("");
        if random.len() == RANDOM_LENGTH && random.chars().all(char::is_alphanumeric) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
