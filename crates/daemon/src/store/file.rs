//! Reading and writing the store's file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use kubecred_lifecycle::Snapshot;
use kubecred_os::{remove_temporary_files, write_atomically};
use kubecred_protocol::{
    Component, FailureStatus, Key, LoginEnd, Paths, Result, StoreKind, Timestamp, file_error,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use zeroize::Zeroizing;

use super::format::{FORMAT, PLAIN, SEALED, Versioned, read_bytes, write_versioned};
use super::login_ends;
use super::seal::{Sealed, SealingKey};
use super::sealer::{Sealer, requested_store};
use super::undo_file::UndoFile;
use crate::store_lock::StoreLock;

/// Marks a store made by [`copy_store`]. From the store's first opening, it lists the ids of the
/// logins that were copied.
const COPIED: &str = "copied";
/// The file with a warning that the next command must show the user.
const WARNING: &str = "warning";

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The salt of the slow hash for keys that are derived from a password.
    pub salt: Key,
    pub lifecycle: Snapshot,
    pub failures: Vec<FailureStatus>,
}

pub struct Store {
    /// `None` keeps everything in memory.
    folder: Option<PathBuf>,
    /// `Some` whenever `folder` is.
    pub sealer: Option<Sealer>,
    /// Signalled by each request, which is a chance to find the keyring unlocked.
    pub request_arrived: Notify,
    lock: Option<StoreLock>,
    notes: Vec<String>,
    /// The ids of the logins that the original of a copied store holds too.
    shared_logins: Vec<String>,
    /// Whether [`WARNING`] existed when it was last looked for.
    had_warning: AtomicBool,
}

impl Store {
    pub fn in_memory(lock: Option<StoreLock>) -> Self {
        let notes = vec!["logins are held in memory only, and end with this process".into()];
        Self {
            folder: None,
            sealer: None,
            request_arrived: Notify::new(),
            lock,
            notes,
            shared_logins: Vec::new(),
            had_warning: AtomicBool::new(false),
        }
    }

    /// Returns the store and its contents, oldest first. There are two sets of contents if a plain
    /// store was written while the keyring was not available.
    pub fn open(paths: &Paths, lock: StoreLock) -> Result<(Self, Vec<Contents>)> {
        Self::open_folder(&paths.store(), lock).map_err(|error| error.component(Component::Store))
    }

    fn open_folder(folder: &Path, lock: StoreLock) -> Result<(Self, Vec<Contents>)> {
        let requested = requested_store()?;
        if requested == Some(StoreKind::Memory) {
            return Ok((Self::in_memory(Some(lock)), Vec::new()));
        }
        remove_temporary_files(folder);
        let mut store =
            Self { folder: Some(folder.into()), notes: Vec::new(), ..Self::in_memory(Some(lock)) };
        let opened = match requested {
            Some(StoreKind::File) => None,
            _ => store.read_sealed(&folder.join(SEALED))?,
        };
        let (mut stored, sealer) = match opened {
            Some((contents, key)) => (vec![contents], Sealer::with_key(folder, key)),
            None => (Vec::new(), Sealer::new(folder)?),
        };
        store.sealer = Some(sealer);
        stored.extend(store.read::<Contents>(&folder.join(PLAIN))?);
        stored.sort_by_key(|contents| contents.lifecycle.taken_at);
        store.shared_logins = shared_logins(&folder.join(COPIED), &stored)?;
        store.had_warning = folder.join(WARNING).exists().into();
        Ok((store, stored))
    }

    fn read_sealed(&mut self, path: &Path) -> Result<Option<(Contents, SealingKey)>> {
        let Some(sealed) = self.read::<Sealed>(path)? else { return Ok(None) };
        let Some(key) = SealingKey::find(&sealed.key_id)? else {
            return self.rename_unreadable(path, "its key is not in the keyring").map(|()| None);
        };
        match key.open(&sealed).and_then(|plain| serde_json::from_slice(&plain).ok()) {
            Some(contents) => Ok(Some((contents, key))),
            None => self.rename_unreadable(path, "it is damaged").map(|()| None),
        }
    }

    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<T>> {
        let Some(bytes) = read_bytes(path)? else { return Ok(None) };
        if let Ok(Versioned { format: FORMAT, contents }) = serde_json::from_slice(&bytes) {
            return Ok(Some(contents));
        }
        let any_format = serde_json::from_slice::<Versioned<Option<IgnoredAny>>>(&bytes);
        let is_newer = any_format.is_ok_and(|file| file.format > FORMAT);
        self.rename_unreadable(
            path,
            if is_newer { "a newer kubecred wrote it" } else { "it is damaged" },
        )?;
        Ok(None)
    }

    fn rename_unreadable(&mut self, path: &Path, why: &str) -> Result<()> {
        let aside = path.with_added_extension(format!("unreadable-{}", Timestamp::now().0));
        fs::rename(path, &aside).map_err(|error| file_error("set aside", path, &error))?;
        let note =
            format!("the store could not be read, as {why}; it is kept as {}", aside.display());
        tracing::error!("{note}");
        // `status` shows the note even if this fails.
        let _ = write_atomically(&path.with_file_name(WARNING), note.as_bytes());
        self.notes.push(note);
        Ok(())
    }

    pub fn save(&self, contents: &Contents) -> Result<()> {
        let (Some(folder), Some(sealer)) = (&self.folder, &self.sealer) else { return Ok(()) };
        if self.is_lock_deleted() {
            return Err(file_error("save to", folder, &io::Error::other("it was removed")));
        }
        let plain = folder.join(PLAIN);
        let Some(key) = sealer.key()? else {
            return write_versioned(&plain, contents).map_err(|it| file_error("save", &plain, &it));
        };
        let path = folder.join(SEALED);
        let write = || {
            write_versioned(&path, &key.seal(Zeroizing::new(serde_json::to_vec(contents)?))?)?;
            if plain.exists() { fs::remove_file(&plain) } else { Ok(()) }
        };
        write().map_err(|error| file_error("save", &path, &error))?;
        // The store is saved even if this fails, and the next save tries again.
        let _ = UndoFile::seal(folder, &key).inspect_err(|error| tracing::warn!("{error}"));
        Ok(())
    }

    /// Does nothing unless the store is on disk.
    pub fn save_login_ends(&self, ends: &[LoginEnd]) {
        if let Some(folder) = &self.folder
            && self.path().is_some_and(|path| path.exists())
        {
            login_ends::write(folder, ends);
        }
    }

    /// Whether the next save will seal a file that is now plain.
    pub fn has_unsealed_copy(&self) -> bool {
        let has_plain_file = |folder: &PathBuf| {
            folder.join(PLAIN).exists() || UndoFile::in_folder(folder, None).is_plain()
        };
        self.kind() == StoreKind::Keyring && self.folder.as_ref().is_some_and(has_plain_file)
    }

    /// Whether the store that this one was copied from still needs the login with this id.
    pub fn shares_login_with_original(&self, login_id: &str) -> bool {
        self.shared_logins.iter().any(|id| id == login_id)
    }

    /// Whether no command has yet called [`take_store_warning`] for a store that was renamed as
    /// unreadable.
    pub fn has_warning(&self) -> bool {
        let exists = || self.folder.as_ref().is_some_and(|folder| folder.join(WARNING).exists());
        let has_warning = self.had_warning.load(Ordering::Relaxed) && exists();
        self.had_warning.store(has_warning, Ordering::Relaxed);
        has_warning
    }

    /// Fails if a save would probably fail: a file of the store's size cannot be written beside it.
    pub fn check_writable(&self) -> Result<()> {
        let (Some(folder), Some(path)) = (&self.folder, self.path()) else { return Ok(()) };
        let write = || {
            let size = match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                metadata => metadata.map_or(1, |it| it.len()),
            };
            io::copy(&mut io::repeat(0).take(size), &mut tempfile::tempfile_in(folder)?)
        };
        write().map(drop).map_err(|it| file_error("save", &path, &it).component(Component::Store))
    }

    pub fn kind(&self) -> StoreKind {
        match &self.sealer {
            None => StoreKind::Memory,
            Some(sealer) if sealer.why_plain().is_some() => StoreKind::File,
            Some(_) => StoreKind::Keyring,
        }
    }

    pub fn path(&self) -> Option<PathBuf> {
        let name = if self.kind() == StoreKind::Keyring { SEALED } else { PLAIN };
        Some(self.folder.as_ref()?.join(name))
    }

    pub fn notes(&self) -> Vec<String> {
        let why_plain = self.sealer.as_ref().and_then(Sealer::why_plain);
        let note =
            |why| format!("the store is a plain file that only you can read, not sealed: {why}");
        why_plain.map(note).into_iter().chain(self.notes.iter().cloned()).collect()
    }

    /// Whether the lock file is gone, so that another process could own the store by now.
    pub fn is_lock_deleted(&self) -> bool {
        self.lock.as_ref().is_some_and(StoreLock::is_deleted)
    }

    pub fn write_pid_file(&self) {
        self.lock.iter().for_each(StoreLock::write_pid_file);
    }

    pub fn unlock(&self) {
        self.lock.iter().for_each(StoreLock::release);
    }
}

/// Reads the list in a copied store's marker, and fills it in at the store's first opening.
fn shared_logins(marker: &Path, stored: &[Contents]) -> Result<Vec<String>> {
    let Some(bytes) = read_bytes(marker)? else { return Ok(Vec::new()) };
    Ok(serde_json::from_slice(&bytes).unwrap_or_else(|_| {
        let ids: Vec<_> = stored.iter().flat_map(|it| it.lifecycle.login_ids()).collect();
        // If this fails, the next opening makes the list again.
        let _ = write_atomically(marker, serde_json::json!(ids).to_string().as_bytes());
        ids
    }))
}

/// The warning that an unreadable store was renamed. Only the first caller gets it.
pub fn take_store_warning(paths: &Paths) -> Option<String> {
    let path = paths.store().join(WARNING);
    let warning = fs::read_to_string(&path).ok()?;
    let _ = fs::remove_file(path);
    Some(warning)
}

/// Copies the store of a read-only home to a temporary folder, unless that has a store already.
pub fn copy_store(from: &Paths, to: &Paths) {
    let names = [PLAIN, SEALED];
    if names.iter().any(|name| to.store().join(name).exists()) {
        return;
    }
    for name in names {
        if let Ok(bytes) = fs::read(from.store().join(name)).map(Zeroizing::new) {
            // If the copy fails, the call reports that a login is needed.
            let _ = write_atomically(&to.store().join(COPIED), b"")
                .and_then(|()| write_atomically(&to.store().join(name), &bytes));
        }
    }
}
