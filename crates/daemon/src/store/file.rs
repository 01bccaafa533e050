//! Reading and writing the store's file.

use std::env;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use kubecred_lifecycle::Snapshot;
use kubecred_protocol::{
    Component, Error, FailureStatus, Key, Paths, Result, StoreKind, Timestamp, variables,
};
use kubecred_sources::Policy;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::seal::{Sealed, SealingKey};
use crate::files::{file_error, remove_temporary_files, replace_file, write_atomically};
use crate::store_lock::StoreLock;

const FORMAT: u32 = 1;
const PLAIN: &str = "store.json";
const SEALED: &str = "store.sealed";
/// An empty file that marks a store made by [`copy_store`].
const COPIED: &str = "copied";

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// The salt of the slow hash for keys that are derived from a password.
    pub salt: Key,
    pub lifecycle: Snapshot,
    pub failures: Vec<FailureStatus>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    contents: T,
}

pub struct Store {
    /// `None` keeps everything in memory.
    folder: Option<PathBuf>,
    key: Option<SealingKey>,
    lock: Option<StoreLock>,
    notes: Vec<String>,
}

impl Store {
    pub fn in_memory(lock: Option<StoreLock>) -> Self {
        let notes = vec!["logins are held in memory only, and end with this process".into()];
        Self { folder: None, key: None, lock, notes }
    }

    /// Returns the store and its contents, oldest first. There are two sets of contents if a plain
    /// store was written while the keyring was not available.
    pub fn open(paths: &Paths, lock: StoreLock) -> Result<(Self, Vec<Contents>)> {
        Self::open_folder(&paths.store(), lock).map_err(|error| error.component(Component::Store))
    }

    fn open_folder(folder: &Path, lock: StoreLock) -> Result<(Self, Vec<Contents>)> {
        let requested = StoreKind::parse(env::var(variables::STORE).ok().as_deref())?;
        if requested == Some(StoreKind::Memory) {
            return Ok((Self::in_memory(Some(lock)), Vec::new()));
        }
        let policy = Policy::load()?;
        remove_temporary_files(folder);
        let mut store =
            Self { folder: Some(folder.into()), key: None, lock: Some(lock), notes: Vec::new() };
        let (mut stored, sealed_path) = (Vec::new(), folder.join(SEALED));
        let why_unsealed = match requested {
            Some(StoreKind::File) => Some("KUBECRED_STORE is file".to_owned()),
            _ => match store.open_sealed(&sealed_path, &mut stored) {
                Ok(()) => None,
                Err(error) if requested.is_some() || sealed_path.exists() => return Err(error),
                Err(error) => Some(error.message),
            },
        };
        if let Some(why) = why_unsealed {
            if !policy.unsealed_store {
                let message = format!("this machine's policy forbids an unsealed store, and {why}");
                return Err(
                    Error::permanent(message).hint("use a keyring, or set KUBECRED_STORE=memory")
                );
            }
            store.notes.push(format!(
                "the store is a plain file that only you can read, not sealed: {why}"
            ));
        }
        stored.extend(store.read::<Contents>(&folder.join(PLAIN))?);
        stored.sort_by_key(|contents| contents.lifecycle.taken_at);
        Ok((store, stored))
    }

    /// Adds the sealed file's contents to `stored`, and finds or creates the sealing key.
    fn open_sealed(&mut self, path: &Path, stored: &mut Vec<Contents>) -> Result<()> {
        if let Some(sealed) = self.read::<Sealed>(path)? {
            let key = SealingKey::find(&sealed.key_id)?;
            let plain = key.as_ref().and_then(|key| key.open(&sealed));
            match plain.and_then(|plain| serde_json::from_slice(&plain).ok()) {
                Some(contents) => {
                    stored.push(contents);
                    self.key = key;
                    return Ok(());
                }
                None if key.is_none() => self.set_aside(path, "its key is not in the keyring")?,
                None => self.set_aside(path, "it is damaged")?,
            }
        }
        self.key = Some(SealingKey::create()?);
        Ok(())
    }

    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<T>> {
        let bytes = match fs::read(path) {
            Ok(bytes) => Zeroizing::new(bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(file_error("read", path, &error)),
        };
        if let Ok(Versioned { format: FORMAT, contents }) = serde_json::from_slice(&bytes) {
            return Ok(Some(contents));
        }
        let any_format = serde_json::from_slice::<Versioned<Option<IgnoredAny>>>(&bytes);
        let is_newer = any_format.is_ok_and(|file| file.format > FORMAT);
        self.set_aside(path, if is_newer { "a newer kubecred wrote it" } else { "it is damaged" })?;
        Ok(None)
    }

    fn set_aside(&mut self, path: &Path, why: &str) -> Result<()> {
        let aside = path.with_added_extension(format!("unreadable-{}", Timestamp::now().0));
        fs::rename(path, &aside).map_err(|error| file_error("set aside", path, &error))?;
        let note =
            format!("the store could not be read, as {why}; it is kept as {}", aside.display());
        tracing::error!("{note}");
        self.notes.push(note);
        Ok(())
    }

    pub fn save(&self, contents: &Contents) -> Result<()> {
        let (Some(folder), Some(path)) = (&self.folder, self.path()) else { return Ok(()) };
        let write = || {
            if self.is_lock_deleted() {
                return Err(io::Error::other("its folder was removed"));
            }
            match &self.key {
                Some(key) => {
                    let sealed = key.seal(Zeroizing::new(serde_json::to_vec(contents)?))?;
                    write_versioned(&path, &sealed)?;
                }
                None => write_versioned(&path, contents)?,
            }
            if self.has_unsealed_copy() {
                fs::remove_file(folder.join(PLAIN))?;
            }
            Ok(())
        };
        write().map_err(|error| file_error("save", &path, &error))
    }

    /// Whether a plain file lies beside the sealed one. The next save deletes it.
    pub fn has_unsealed_copy(&self) -> bool {
        self.key.is_some() && self.folder.as_ref().is_some_and(|it| it.join(PLAIN).exists())
    }

    /// Whether this store was copied from a read-only home. The original has the same logins, and
    /// never learns that they were renewed.
    pub fn is_copy(&self) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.join(COPIED).exists())
    }

    pub fn kind(&self) -> StoreKind {
        match (&self.folder, &self.key) {
            (None, _) => StoreKind::Memory,
            (Some(_), None) => StoreKind::File,
            (Some(_), Some(_)) => StoreKind::Keyring,
        }
    }

    pub fn path(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(if self.key.is_some() { SEALED } else { PLAIN }))
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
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

/// Streamed, because thousands of leases are megabytes of text.
fn write_versioned(path: &Path, contents: &impl Serialize) -> io::Result<()> {
    replace_file(path, |file| {
        let mut writer = BufWriter::new(file);
        serde_json::to_writer(&mut writer, &Versioned { format: FORMAT, contents })?;
        writer.flush()
    })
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
