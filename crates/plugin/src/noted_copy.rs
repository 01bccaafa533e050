//! Copies of a program that act as links to it, because creating a real link needs a privilege.
//!
//! A note beside the copy has two lines: the original's path, and a digest of the copy. The digest
//! distinguishes an outdated copy from an unrelated program with the same name.

use std::path::{Path, PathBuf};
use std::{fs, io};

use kubecred_protocol::Key;

pub fn copy_with_note(original: &Path, copy: &Path) -> io::Result<()> {
    fs::write(note_of(copy), format!("{}\n{}\n", original.display(), digest(original)?))?;
    fs::copy(original, copy).map(drop)
}

pub fn remove_with_note(copy: &Path) -> io::Result<()> {
    fs::remove_file(copy)?;
    // A copy that was made by hand has no note.
    let _ = fs::remove_file(note_of(copy));
    Ok(())
}

/// The program that the note beside `copy` names.
pub fn original_of(copy: &Path) -> Option<PathBuf> {
    fs::read_to_string(note_of(copy)).ok()?.lines().next().map(PathBuf::from)
}

/// Whether `program` is still the file that [`copy_with_note`] put there.
pub fn is_noted_copy(program: &Path) -> bool {
    fs::read_to_string(note_of(program))
        .is_ok_and(|note| digest(program).is_ok_and(|it| note.lines().nth(1) == Some(&it)))
}

fn note_of(copy: &Path) -> PathBuf {
    copy.with_extension("kubecred")
}

fn digest(program: &Path) -> io::Result<String> {
    Ok(Key::builder("program").part(fs::read(program)?).finish().prefix())
}
