//! Locks, and writes that lose nothing if they are interrupted.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::in_place;
use crate::{Error, FileList, file};

/// kubectl holds its lock for milliseconds, so an older lock is probably stale.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// The most symbolic links that are followed, as on Linux.
const MAX_LINKS: usize = 40;

/// kubectl's `<file>.lock` files, removed on drop.
pub(super) struct Locks {
    lock_files: Vec<PathBuf>,
}

impl Locks {
    pub(super) fn acquire_all(files: &FileList) -> Result<Self, Error> {
        let destination = files.destination();
        create_private_folder(folder(&follow_links(destination)))?;
        // kubectl locks the name that it was given, which may be a link or the file behind it.
        // Locking in sorted order prevents a deadlock between two callers.
        let mut names = BTreeSet::new();
        for path in files.paths() {
            if path.is_file() || path == destination && !path.exists() {
                names.extend([with_canonical_folder(path)?, canonical_path(path)?]);
            }
        }
        let deadline = Instant::now() + LOCK_TIMEOUT;
        let mut locks = Self { lock_files: Vec::new() };
        for name in &names {
            locks.acquire(lock_path(name), deadline)?;
        }
        for name in &names {
            in_place::check_last_write_finished(name)?;
        }
        Ok(locks)
    }

    /// Fails if no lock could be created for `target`, which means that it cannot be replaced.
    pub(super) fn ensure_locked(&self, target: &Path) -> Result<(), Error> {
        if self.lock_files.contains(&lock_path(target)) {
            return Ok(());
        }
        let reason = "is not an ordinary file in a folder that you can write to; \
                      make the folder writable, or use another file";
        Err(Error::not_saved(target, reason))
    }

    fn acquire(&mut self, lock: PathBuf, deadline: Instant) -> Result<(), Error> {
        while let Err(error) = File::create_new(&lock) {
            match error.kind() {
                ErrorKind::AlreadyExists if Instant::now() < deadline => {}
                ErrorKind::AlreadyExists => return Err(Error::Locked { lock }),
                // Windows returns this error while a lock file is being deleted.
                ErrorKind::PermissionDenied if cfg!(windows) && Instant::now() < deadline => {}
                // A shared, read-only file in the list must not stop edits to the others.
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => return Ok(()),
                _ => return Err(Error::io("create", &lock)(error)),
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
        self.lock_files.push(lock);
        Ok(())
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        for lock in &self.lock_files {
            let _ = fs::remove_file(lock);
        }
    }
}

/// New content, on disk beside the file that it will replace. Removed on drop.
pub(super) struct StagedFile<'a> {
    file: NamedTempFile,
    target: &'a Path,
    old: Option<&'a [u8]>,
    new: Vec<u8>,
    /// Whether a rename would change the file's owner or break its hard links.
    prefers_in_place: bool,
}

impl<'a> StagedFile<'a> {
    pub(super) fn write(
        target: &'a Path,
        old: Option<&'a [u8]>,
        new: &[u8],
    ) -> Result<Self, Error> {
        // A text editor ignores the lock, so the file may have changed since it was read.
        if file::read_if_present(target)?.as_deref() != old {
            return Err(Error::not_saved(target, "was just changed by another program; try again"));
        }
        let failed = Error::io("write", target);
        let metadata = old.map(|_| fs::metadata(target)).transpose().map_err(&failed)?;
        let open_error = File::options().write(true).open(target).err().map(|error| error.kind());
        if open_error == Some(ErrorKind::ReadOnlyFilesystem)
            || metadata.as_ref().is_some_and(|metadata| metadata.permissions().readonly())
        {
            return Err(Error::not_saved(target, "is read-only; make it writable and try again"));
        }
        let mut file = temporary_file_beside(target).map_err(&failed)?;
        file.write_all(new).map_err(&failed)?;
        let mut prefers_in_place = false;
        if let Some(metadata) = metadata {
            copy_owner_and_mode(&metadata, file.as_file()).map_err(&failed)?;
            let staged = file.as_file().metadata().map_err(&failed)?;
            prefers_in_place =
                open_error.is_none() && !rename_keeps_owner_and_links(&staged, &metadata);
        }
        file.as_file().sync_all().map_err(&failed)?;
        Ok(Self { file, target, old, new: new.to_owned(), prefers_in_place })
    }

    pub(super) fn replace_target(self) -> Result<(), Error> {
        let Self { file, target, old, new, prefers_in_place } = self;
        if !prefers_in_place {
            match file.persist(target).map_err(|error| error.error) {
                Ok(_) => {
                    in_place::sync_folder_of(target);
                    return Ok(());
                }
                // The file is a mount point, as `docker -v` makes it, or on Windows it is open.
                Err(error)
                    if old.is_some()
                        && matches!(
                            error.kind(),
                            ErrorKind::ResourceBusy
                                | ErrorKind::CrossesDevices
                                | ErrorKind::PermissionDenied
                        ) => {}
                Err(error) => return Err(Error::io("replace", target)(error)),
            }
        }
        let backup = temporary_file_beside(target).map_err(Error::io("write", target))?;
        in_place::write(target, backup, old.unwrap_or_default(), &new)
    }
}

/// The file starts as 0600.
fn temporary_file_beside(target: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(".kubeconfig-", folder(target))
}

/// Whether renaming `staged` over `original` keeps the owner, and every hard link.
#[cfg(unix)]
fn rename_keeps_owner_and_links(staged: &fs::Metadata, original: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    original.nlink() <= 1 && staged.uid() == original.uid()
}

#[cfg(not(unix))]
fn rename_keeps_owner_and_links(_staged: &fs::Metadata, _original: &fs::Metadata) -> bool {
    true
}

/// Resolves the symbolic links in `path`. The file need not exist yet.
pub(super) fn canonical_path(path: &Path) -> Result<PathBuf, Error> {
    with_canonical_folder(&follow_links(path))
}

fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = folder(&path).join(next);
    }
    path
}

fn with_canonical_folder(path: &Path) -> Result<PathBuf, Error> {
    match fs::canonicalize(folder(path)) {
        Ok(folder) => Ok(folder.join(path.file_name().unwrap_or_default())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(path.to_owned()),
        Err(error) => Err(Error::io("open the folder of", path)(error)),
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn lock_path(path: &Path) -> PathBuf {
    path.with_added_extension("lock")
}

fn create_private_folder(path: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(Error::io("create", path))
}

fn copy_owner_and_mode(from: &fs::Metadata, to: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may change the owner, but any member of the file's group may set the group.
        let _ = fchown(to, Some(from.uid()), Some(from.gid()))
            .or_else(|_| fchown(to, None, Some(from.gid())));
    }
    to.set_permissions(from.permissions())
}
