//! The undo record: the entries that `convert` replaced, with their secrets, kept for `restore`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use kubecred_daemon::{FileLock, file_error, write_atomically};
use kubecred_kubeconfig::{EntrySource, FileList, Section, Transaction};
use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::client;

const FORMAT: u32 = 1;
const FILE_NAME: &str = "converted.json";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct UndoRecord {
    path: PathBuf,
    /// Oldest first. An entry that was converted twice appears twice.
    pub changes: Vec<EntryChange>,
    _lock: Option<FileLock>,
}

/// One change to one kubeconfig entry. It is stored, so its serialised names never change.
#[derive(Serialize, Deserialize)]
pub struct EntryChange {
    /// The [`canonical_path`] of the kubeconfig file.
    pub file: PathBuf,
    pub section: Section,
    pub name: String,
    /// `None` if the entry was added.
    pub before: Option<EntrySource>,
    pub after: Value,
}

#[derive(Serialize, Deserialize)]
struct RecordFile<T> {
    format: u32,
    #[serde(rename = "steps")]
    changes: T,
}

impl UndoRecord {
    /// Reads the record without locking or creating anything.
    pub fn read_only() -> Result<Self> {
        Self::read(client::existing_paths().store().join(FILE_NAME), None)
    }

    /// Reads the record, and keeps it locked until the result is dropped.
    pub fn lock() -> Result<Self> {
        let path = client::prepared_paths()?.store().join(FILE_NAME);
        let (lock_path, started) = (path.with_extension("lock"), Instant::now());
        while started.elapsed() < LOCK_TIMEOUT {
            let lock = FileLock::try_acquire(&lock_path);
            match lock.map_err(|error| file_error("lock", &lock_path, &error))? {
                Some(lock) => return Self::read(path, Some(lock)),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Error::transient("another `convert` or `restore` is running").hint("try again"))
    }

    fn read(path: PathBuf, lock: Option<FileLock>) -> Result<Self> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path, changes: Vec::new(), _lock: lock });
            }
            result => Zeroizing::new(result.map_err(|error| file_error("read", &path, &error))?),
        };
        let Ok(RecordFile { format: FORMAT, changes }) = serde_json::from_slice(&bytes) else {
            let file = path.display();
            let message = format!("the undo record {file} is damaged or from a newer kubecred");
            return Err(Error::permanent(message)
                .hint("upgrade kubecred, or move that file away to start a new record"));
        };
        Ok(Self { path, changes, _lock: lock })
    }

    /// After a failed save, drops the changes from index `first` on that are not in the kubeconfig.
    pub fn drop_unsaved(&mut self, first: usize, files: &FileList) {
        let Ok(on_disk) = Transaction::dry_run(files) else { return };
        let mut recent = self.changes.split_off(first);
        recent.retain(|change| on_disk.get(change.section, &change.name) == Some(&change.after));
        self.changes.extend(recent);
        // `restore` skips a surplus change, and the error to report is the kubeconfig's.
        let _ = self.save();
    }

    /// Writes the record, or deletes its file if no change is left.
    pub fn save(&self) -> Result<()> {
        let write = || {
            if self.changes.is_empty() {
                return if self.path.exists() { fs::remove_file(&self.path) } else { Ok(()) };
            }
            let bytes = serde_json::to_vec(&RecordFile { format: FORMAT, changes: &self.changes })?;
            write_atomically(&self.path, &Zeroizing::new(bytes))
        };
        write().map_err(|error| file_error("write", &self.path, &error))
    }
}

/// The path with links resolved, or unchanged if the file does not exist.
pub fn canonical_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
