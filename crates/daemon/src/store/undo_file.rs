//! Reading and writing the undo record of `kubeconfig convert`, for the commands that use it.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use kubecred_os::FileLock;
use kubecred_protocol::{Error, Paths, Result, file_error};
use zeroize::Zeroizing;

use super::caller::end_keyring_pause;
use super::format::{Versioned, read_bytes};
use super::seal::{Sealed, SealingKey};
use super::sealer::Sealer;
use super::undo_sealing::{self, NAME, SEALED_START};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct UndoFile {
    folder: PathBuf,
    /// `None` writes a plain file.
    sealer: Option<Sealer>,
    _lock: Option<FileLock>,
}

impl UndoFile {
    /// For reading only.
    pub fn unlocked(paths: &Paths) -> Self {
        Self { folder: paths.store(), sealer: None, _lock: None }
    }

    /// Keeps the file locked until the result is dropped. A locked keyring may show its dialog.
    pub fn lock(paths: &Paths) -> Result<Self> {
        end_keyring_pause(paths);
        let lock = undo_sealing::lock(&paths.store(), LOCK_TIMEOUT)?.ok_or_else(|| {
            Error::transient("another `convert` or `restore` is running").hint("try again")
        })?;
        Ok(Self { folder: paths.store(), sealer: None, _lock: Some(lock) })
    }

    /// Whether there is a record, and it is not sealed.
    pub fn is_plain(&self) -> bool {
        undo_sealing::is_plain(&self.folder)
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
        undo_sealing::write(&self.folder, key.as_deref(), bytes)
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_file(self.path()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(file_error("delete", &self.path(), &error))
            }
            _ => Ok(()),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(NAME)
    }
}
