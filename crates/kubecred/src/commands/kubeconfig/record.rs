//! What `convert` replaced, kept for `restore`. It holds the old entries' secrets.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use kubecred_daemon::{Lock, file_problem, write_atomically};
use kubecred_kubeconfig::{EntrySource, FileList, Section, Transaction};
use kubecred_protocol::Problem;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::client;

const FORMAT: u32 = 1;
const FILE: &str = "converted.json";
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Record {
    pub path: PathBuf,
    /// Oldest first. An entry that was converted twice has two.
    pub steps: Vec<Step>,
    _lock: Option<Lock>,
}

/// One change to one entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// As [`real_path`] gives it.
    pub file: PathBuf,
    pub section: Section,
    pub name: String,
    /// `None` if the entry was added.
    pub before: Option<EntrySource>,
    pub after: Value,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    steps: T,
}

impl Record {
    /// Reads it without locking or creating anything.
    pub fn peek() -> Result<Self, Problem> {
        Self::read(client::existing_places().store().join(FILE), None)
    }

    /// Reads it, and keeps other commands out until the result is dropped.
    pub fn lock() -> Result<Self, Problem> {
        let path = client::prepared_places()?.store().join(FILE);
        let (lock_path, began) = (path.with_extension("lock"), Instant::now());
        while began.elapsed() < LOCK_PATIENCE {
            match Lock::try_take(&lock_path).map_err(|it| file_problem("lock", &lock_path, &it))? {
                Some(lock) => return Self::read(path, Some(lock)),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Problem::passing("another `convert` or `restore` is running").hint("try again"))
    }

    fn read(path: PathBuf, lock: Option<Lock>) -> Result<Self, Problem> {
        let steps = match fs::read(&path).map(Zeroizing::new) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(file_problem("read", &path, &error)),
            Ok(bytes) => match serde_json::from_slice(&bytes) {
                Ok(Versioned { format: FORMAT, steps }) => steps,
                _ => {
                    return Err(Problem::lasting(format!(
                        "the record of conversions, {}, is damaged or from a newer kubecred",
                        path.display()
                    ))
                    .hint("upgrade kubecred, or move that file away to start a new record"));
                }
            },
        };
        Ok(Self { path, steps, _lock: lock })
    }

    /// After a failed save, forgets the steps from `first` on that did not reach their file.
    pub fn drop_unsaved(&mut self, first: usize, files: &FileList) {
        let Ok(now) = Transaction::dry_run(files) else { return };
        let mut recent = self.steps.split_off(first);
        recent.retain(|step| now.get(step.section, &step.name) == Some(&step.after));
        self.steps.extend(recent);
        // A step too many is harmless, and the failed save is what the user must hear of.
        let _ = self.save();
    }

    /// With no steps left, the file goes.
    pub fn save(&self) -> Result<(), Problem> {
        let write = || {
            if self.steps.is_empty() {
                return if self.path.exists() { fs::remove_file(&self.path) } else { Ok(()) };
            }
            let bytes = serde_json::to_vec(&Versioned { format: FORMAT, steps: &self.steps })?;
            write_atomically(&self.path, &Zeroizing::new(bytes))
        };
        write().map_err(|error| file_problem("write", &self.path, &error))
    }
}

/// The same for a file however it was named.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
