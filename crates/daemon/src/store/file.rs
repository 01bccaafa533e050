//! Reading and writing the store's file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use kubecred_os::{remove_temporary_files, write_atomically};
use kubecred_protocol::{Component, LoginEnd, Paths, Result, StoreKind, Timestamp, file_error};
use tokio::sync::Notify;

use super::format::{Contents, PLAIN, SEALED, write_versioned};
use super::reading::{StoreFiles, has_store};
use super::sealer::{Sealer, requested_store};
use super::{login_ends, sealed_store, undo_sealing};
use crate::store_lock::StoreLock;

/// The file with a warning that the next command must show the user.
pub const WARNING: &str = "warning";
const MEMORY_NOTE: &str = "logins are held in memory only, and end with this process";

pub struct Store {
    /// Has the folder, and says how its files are written. `None` keeps everything in memory.
    pub sealer: Option<Sealer>,
    /// Signalled by each request, which is a chance to find the keyring unlocked.
    pub request_arrived: Notify,
    lock: Option<StoreLock>,
    notes: Vec<String>,
    /// Whether the logins are in memory because the user's folder cannot be written.
    is_read_only: bool,
    /// The ids of the logins that were loaded from a read-only store, which still needs them.
    pub shared_logins: Vec<String>,
    /// Whether [`WARNING`] existed when it was last looked for.
    had_warning: AtomicBool,
}

impl Store {
    pub fn in_memory(lock: Option<StoreLock>) -> Self {
        Self {
            sealer: None,
            request_arrived: Notify::new(),
            lock,
            notes: vec![MEMORY_NOTE.into()],
            is_read_only: false,
            shared_logins: Vec::new(),
            had_warning: AtomicBool::new(false),
        }
    }

    /// Returns the store and its contents, oldest first. `is_daemon` is false for a command that
    /// works without one.
    pub fn open(paths: &Paths, lock: StoreLock, is_daemon: bool) -> Result<(Self, Vec<Contents>)> {
        let mut store = Self::in_memory(Some(lock));
        let mut stored =
            store.load(paths, is_daemon).map_err(|error| error.component(Component::Store))?;
        stored.sort_by_key(|contents| contents.lifecycle.taken_at);
        Ok((store, stored))
    }

    fn load(&mut self, paths: &Paths, is_daemon: bool) -> Result<Vec<Contents>> {
        if requested_store()? == Some(StoreKind::Memory) {
            return Ok(Vec::new());
        }
        // With no daemon, a job's calls can share their tokens only through the temporary folder.
        if paths.is_temporary() && (is_daemon || read_only_store(paths).is_some()) {
            self.load_into_memory(paths, is_daemon)
        } else {
            self.load_own_folder(&paths.store())
        }
    }

    fn load_own_folder(&mut self, folder: &Path) -> Result<Vec<Contents>> {
        remove_temporary_files(folder);
        let files = StoreFiles::read(folder, folder)?;
        self.notes.clear();
        for (path, reason) in &files.unreadable {
            self.rename_unreadable(path, reason)?;
        }
        self.sealer = Some(match files.key {
            Some(key) => Sealer::with_key(folder, key),
            None => Sealer::for_store(folder)?,
        });
        self.had_warning = folder.join(WARNING).exists().into();
        Ok(files.contents)
    }

    /// For a user whose own folder cannot be written. A daemon also takes over, and deletes, any
    /// store that release 0.1.0 or a job left in the temporary folder.
    fn load_into_memory(&mut self, paths: &Paths, is_daemon: bool) -> Result<Vec<Contents>> {
        let temporary = paths.store();
        let original = match read_only_store(paths) {
            Some(folder) => StoreFiles::read(folder, &temporary)?,
            None => StoreFiles::default(),
        };
        let leftover = StoreFiles::read(&temporary, &temporary)?;
        self.is_read_only = true;
        self.notes = vec![format!("kubecred's folder cannot be written, so new {MEMORY_NOTE}")];
        for (path, reason) in original.unreadable.iter().chain(&leftover.unreadable) {
            self.notes.push(format!("{} could not be read, as {reason}", path.display()));
        }
        if is_daemon && leftover.unreadable.is_empty() {
            let _ = fs::remove_file(temporary.join(PLAIN));
            if leftover.key.is_some() {
                let _ = fs::remove_file(temporary.join(SEALED));
            }
        }
        let mut stored = original.contents;
        self.shared_logins = stored
            .iter()
            .flat_map(|contents| contents.lifecycle.login_ids().into_values())
            .collect();
        stored.extend(leftover.contents);
        Ok(stored)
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

    pub fn save(&self, contents: Contents) -> Result<()> {
        let Some(sealer) = &self.sealer else { return Ok(()) };
        let folder = &sealer.folder;
        if self.is_lock_deleted() {
            return Err(file_error("save to", folder, &io::Error::other("it was removed")));
        }
        let plain = folder.join(PLAIN);
        let Some(key) = sealer.key()? else {
            return write_versioned(&plain, &contents)
                .map_err(|error| file_error("save", &plain, &error));
        };
        let path = folder.join(SEALED);
        let write = || {
            sealed_store::write(&path, &key, contents)?;
            if plain.exists() { fs::remove_file(&plain) } else { Ok(()) }
        };
        write().map_err(|error| file_error("save", &path, &error))?;
        // The store is saved even if this fails, and the next save tries again.
        if let Err(error) = undo_sealing::seal_if_plain(folder, &key) {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    /// Does nothing unless the store is on disk.
    pub fn save_login_ends(&self, ends: &[LoginEnd]) {
        if let Some(folder) = self.folder()
            && self.path().is_some_and(|path| path.exists())
        {
            login_ends::write(folder, ends);
        }
    }

    /// Whether the next save will seal a file that is now plain.
    pub fn has_unsealed_copy(&self) -> bool {
        let has_plain_file =
            |folder: &Path| folder.join(PLAIN).exists() || undo_sealing::is_plain(folder);
        self.kind() == StoreKind::Keyring && self.folder().is_some_and(has_plain_file)
    }

    /// Whether no command has yet called `take_store_warning` for a store that was renamed as
    /// unreadable.
    pub fn has_warning(&self) -> bool {
        let exists = || self.folder().is_some_and(|folder| folder.join(WARNING).exists());
        let has_warning = self.had_warning.load(Ordering::Relaxed) && exists();
        self.had_warning.store(has_warning, Ordering::Relaxed);
        has_warning
    }

    /// Fails if a save would probably fail: a file of the store's size cannot be written beside it.
    pub fn check_writable(&self) -> Result<()> {
        let (Some(folder), Some(path)) = (self.folder(), self.path()) else { return Ok(()) };
        let write = || {
            let size = match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(metadata) => metadata.len(),
                Err(_) => 1,
            };
            let mut probe = tempfile::tempfile_in(folder)?;
            io::copy(&mut io::repeat(0).take(size), &mut probe)
        };
        write()
            .map(drop)
            .map_err(|error| file_error("save", &path, &error).component(Component::Store))
    }

    pub fn kind(&self) -> StoreKind {
        match &self.sealer {
            None => StoreKind::Memory,
            Some(sealer) if sealer.why_plain().is_some() => StoreKind::File,
            Some(_) => StoreKind::Keyring,
        }
    }

    /// Whether a caller that asks for a store of this kind may be served. No kind but memory is
    /// possible while the user's folder cannot be written.
    pub fn satisfies(&self, required: StoreKind) -> bool {
        self.is_read_only || self.kind() == required
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.sealer.as_ref()?.folder)
    }

    pub fn path(&self) -> Option<PathBuf> {
        let name = if self.kind() == StoreKind::Keyring { SEALED } else { PLAIN };
        Some(self.folder()?.join(name))
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(why) = self.sealer.as_ref().and_then(Sealer::why_plain) {
            notes.push(format!(
                "logins are saved unencrypted, in a file that only you can read, because {why}"
            ));
        }
        notes.extend_from_slice(&self.notes);
        notes
    }

    /// Whether the lock file is gone, so that another process could own the store by now.
    pub fn is_lock_deleted(&self) -> bool {
        self.lock.as_ref().is_some_and(StoreLock::is_deleted)
    }

    pub fn write_pid_file(&self) {
        if let Some(lock) = &self.lock {
            lock.write_pid_file();
        }
    }

    pub fn unlock(&self) {
        if let Some(lock) = &self.lock {
            lock.release();
        }
    }
}

/// The folder of the user's store, if there is a store that can be read but not written.
pub fn read_only_store(paths: &Paths) -> Option<&Path> {
    paths.read_only_store().filter(|folder| has_store(folder))
}
