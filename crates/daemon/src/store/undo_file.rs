//! The file that holds the undo record of `kubeconfig convert`.
//!
//! The record has the tokens of the replaced entries, so it is sealed wherever the store is. This
//! crate does not look inside it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kubecred_os::{FileLock, write_atomically};
use kubecred_protocol::{Error, Paths, Result, file_error};
use zeroize::Zeroizing;

use super::format::{Versioned, read_bytes, write_versioned};
use super::keyring::end_keyring_pause;
use super::seal::{Sealed, SealingKey};
use super::sealer::Sealer;

const NAME: &str = "converted.json";
const LOCK_NAME: &str = "converted.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// How a sealed record starts. A plain one has `steps` in place of `contents`.
const SEALED_START: &[u8] = br#"{"format":1,"contents":"#;

pub struct UndoFile {
    folder: PathBuf,
    /// `None` writes a plain file.
    sealer: Option<Sealer>,
    _lock: Option<FileLock>,
}

impl UndoFile {
    /// For reading only.
    pub fn unlocked(paths: &Paths) -> Self {
        Self::in_folder(&paths.store(), None)
    }

    pub(super) fn in_folder(folder: &Path, lock: Option<FileLock>) -> Self {
        Self { folder: folder.into(), sealer: None, _lock: lock }
    }

    /// Keeps the file locked until the result is dropped. A locked keyring may show its dialog.
    pub fn lock(paths: &Paths) -> Result<Self> {
        end_keyring_pause(paths);
        Self::lock_within(&paths.store(), LOCK_TIMEOUT)?.ok_or_else(|| {
            Error::transient("another `convert` or `restore` is running").hint("try again")
        })
    }

    fn lock_within(folder: &Path, timeout: Duration) -> Result<Option<Self>> {
        let path = folder.join(LOCK_NAME);
        let lock =
            FileLock::acquire(&path, timeout).map_err(|error| file_error("lock", &path, &error))?;
        Ok(lock.map(|lock| Self::in_folder(folder, Some(lock))))
    }

    /// Whether there is a record, and it is not sealed.
    pub fn is_plain(&self) -> bool {
        let mut start = [0; SEALED_START.len()];
        let read = File::open(self.path()).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start != SEALED_START
    }

    /// `None` if there is no record. A record that was sealed is written back sealed.
    pub fn read(&mut self) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let Some(bytes) = read_bytes(&self.path())? else { return Ok(None) };
        if !bytes.starts_with(SEALED_START) {
            return Ok(Some(bytes));
        }
        let sealed = serde_json::from_slice::<Versioned<Sealed>>(&bytes);
        let sealed = sealed.map_err(|_| self.unreadable("is damaged"))?.contents;
        let key = SealingKey::find(&self.folder, &sealed.key_id)
            .map_err(|error| {
                error.context("cannot open the undo record").hint("unlock the keyring")
            })?
            .ok_or_else(|| self.unreadable("is sealed with a key that is not in the keyring"))?;
        let plain = key.open(&sealed).ok_or_else(|| self.unreadable("is damaged"))?;
        self.sealer = Some(Sealer::with_key(&self.folder, key));
        Ok(Some(plain))
    }

    /// The error for a record that cannot be used.
    pub fn unreadable(&self, problem: &str) -> Error {
        Error::permanent(format!("the undo record {} {problem}", self.path().display()))
            .hint("upgrade kubecred, or move that file away to start a new record")
    }

    /// Makes later writes seal the record wherever the store would be sealed. A locked keyring may
    /// show its dialog.
    pub fn seal_like_store(&mut self) -> Result<()> {
        if self.sealer.is_none() {
            self.sealer = Some(Sealer::new(&self.folder)?);
        }
        Ok(())
    }

    pub fn write(&self, bytes: Zeroizing<Vec<u8>>) -> Result<()> {
        let key = match &self.sealer {
            Some(sealer) => sealer.key()?,
            None => None,
        };
        self.write_with(key.as_deref(), bytes)
    }

    fn write_with(&self, key: Option<&SealingKey>, bytes: Zeroizing<Vec<u8>>) -> Result<()> {
        let path = self.path();
        let written = match key {
            Some(key) => key.seal(bytes).and_then(|sealed| write_versioned(&path, &sealed)),
            None => write_atomically(&path, &bytes),
        };
        written.map_err(|error| file_error("write", &path, &error))
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_file(self.path()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(file_error("delete", &self.path(), &error))
            }
            _ => Ok(()),
        }
    }

    /// Seals a plain record in this folder, unless a command is using it.
    pub(super) fn seal(folder: &Path, key: &SealingKey) -> Result<()> {
        if Self::in_folder(folder, None).is_plain()
            && let Some(file) = Self::lock_within(folder, Duration::ZERO)?.filter(Self::is_plain)
            && let Some(bytes) = read_bytes(&file.path())?
        {
            file.write_with(Some(key), bytes)?;
        }
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.folder.join(NAME)
    }
}
