//! What outlives the daemon. docs/architecture.md describes the format.
//!
//! A store that cannot be read is set aside, never overwritten. One that cannot be read *now*,
//! because the keyring is locked, is left where it is.

mod seal;

use std::env;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use kubecred_lifecycle::Snapshot;
use kubecred_protocol::{FailureStatus, Key, Moment, Places, Problem, StoreKind, variables};
use kubecred_sources::Policy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{Lock, file_problem};
use seal::{Seal, Sealed};

const FORMAT: u32 = 1;
const PLAIN: &str = "store.json";
const SEALED: &str = "store.sealed";
/// Marks a store that began as a copy.
const COPIED: &str = "copied";
const DRAFT_PREFIX: &str = ".draft";

#[derive(Serialize, Deserialize)]
pub struct Contents {
    /// Salts the keys that cover passwords.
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
    seal: Option<Seal>,
    lock: Option<Lock>,
    notes: Vec<String>,
}

impl Store {
    pub fn in_memory(lock: Option<Lock>) -> Self {
        let notes = vec!["logins are held in memory only, and end with this process".into()];
        Self { folder: None, seal: None, lock, notes }
    }

    /// Returns the store and what it held, oldest first.
    pub fn open(places: &Places, lock: Lock) -> Result<(Self, Vec<Contents>), Problem> {
        let asked = StoreKind::parse(env::var(variables::STORE).ok().as_deref())?;
        if asked == Some(StoreKind::Memory) {
            return Ok((Self::in_memory(Some(lock)), Vec::new()));
        }
        let (folder, may_be_plain) = (places.store(), Policy::load()?.unsealed_store);
        remove_drafts(&folder);
        let mut store =
            Self { folder: Some(folder.clone()), seal: None, lock: Some(lock), notes: Vec::new() };
        let mut stored = Vec::new();
        let why_plain = match asked {
            Some(StoreKind::File) => Some("KUBECRED_STORE is file".to_owned()),
            _ => match store.open_sealed(&folder.join(SEALED), &mut stored) {
                Ok(()) => None,
                Err(problem) if asked.is_some() || folder.join(SEALED).exists() => {
                    return Err(problem);
                }
                Err(problem) => Some(problem.message),
            },
        };
        if let Some(why) = why_plain {
            if !may_be_plain {
                return Err(Problem::lasting(format!(
                    "this machine's policy forbids an unsealed store, and {why}"
                ))
                .hint("use a keyring, or set KUBECRED_STORE=memory"));
            }
            store.notes.push(format!(
                "the store is a plain file that only you can read, not sealed: {why}"
            ));
        }
        stored.extend(store.read::<Contents>(&folder.join(PLAIN))?);
        stored.sort_by_key(|contents| contents.lifecycle.taken_at);
        Ok((store, stored))
    }

    fn open_sealed(&mut self, path: &Path, stored: &mut Vec<Contents>) -> Result<(), Problem> {
        if let Some(sealed) = self.read::<Sealed>(path)? {
            let seal = Seal::find(&sealed.key_id)?;
            let plain = seal.as_ref().and_then(|seal| seal.open(&sealed));
            match plain.and_then(|plain| serde_json::from_slice(&plain).ok()) {
                Some(contents) => {
                    stored.push(contents);
                    self.seal = seal;
                    return Ok(());
                }
                None if seal.is_none() => self.set_aside(path, "its key is not in the keyring")?,
                None => self.set_aside(path, "it is damaged")?,
            }
        }
        self.seal = Some(Seal::create()?);
        Ok(())
    }

    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<T>, Problem> {
        let bytes = match fs::read(path) {
            Ok(bytes) => Zeroizing::new(bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(file_problem("read", path, &error)),
        };
        if let Ok(Versioned { format: FORMAT, contents }) = serde_json::from_slice(&bytes) {
            return Ok(Some(contents));
        }
        let format = serde_json::from_slice::<serde_json::Value>(&bytes)
            .ok()
            .and_then(|it| it["format"].as_u64());
        let is_newer = format.is_some_and(|format| format > FORMAT.into());
        self.set_aside(path, if is_newer { "a newer kubecred wrote it" } else { "it is damaged" })?;
        Ok(None)
    }

    fn set_aside(&mut self, path: &Path, why: &str) -> Result<(), Problem> {
        let aside = path.with_added_extension(format!("unreadable-{}", Moment::now().0));
        fs::rename(path, &aside).map_err(|error| file_problem("set aside", path, &error))?;
        let note =
            format!("the store could not be read, as {why}; it is kept as {}", aside.display());
        tracing::error!("{note}");
        self.notes.push(note);
        Ok(())
    }

    pub fn save(&self, contents: &Contents) -> Result<(), Problem> {
        let (Some(folder), Some(path)) = (&self.folder, self.path()) else { return Ok(()) };
        let write = || {
            if self.is_lost() {
                return Err(io::Error::other("its folder was removed"));
            }
            match &self.seal {
                Some(seal) => {
                    let sealed = seal.close(Zeroizing::new(serde_json::to_vec(contents)?))?;
                    write_versioned(&path, &sealed)?;
                }
                None => write_versioned(&path, contents)?,
            }
            if self.has_unsealed_copy() {
                fs::remove_file(folder.join(PLAIN))?;
            }
            Ok(())
        };
        write().map_err(|error| file_problem("save", &path, &error))
    }

    /// Whether a plain store from before there was a keyring is still to be replaced.
    pub fn has_unsealed_copy(&self) -> bool {
        self.seal.is_some() && self.folder.as_ref().is_some_and(|it| it.join(PLAIN).exists())
    }

    /// Whether a store in a read-only home has the same logins, and cannot learn of successors.
    pub fn is_copy(&self) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.join(COPIED).exists())
    }

    pub fn kind(&self) -> StoreKind {
        match (&self.folder, &self.seal) {
            (None, _) => StoreKind::Memory,
            (Some(_), None) => StoreKind::File,
            (Some(_), Some(_)) => StoreKind::Keyring,
        }
    }

    pub fn path(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(if self.seal.is_some() { SEALED } else { PLAIN }))
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether another process could own the store by now.
    pub fn is_lost(&self) -> bool {
        self.lock.as_ref().is_some_and(Lock::is_lost)
    }

    pub fn sign_as_daemon(&self) {
        self.lock.iter().for_each(Lock::sign_as_daemon);
    }

    pub fn release(&self) {
        self.lock.iter().for_each(Lock::release);
    }
}

/// Streamed, because thousands of leases are megabytes of text.
fn write_versioned(path: &Path, contents: &impl Serialize) -> io::Result<()> {
    replace(path, |file| {
        let mut writer = BufWriter::new(file);
        serde_json::to_writer(&mut writer, &Versioned { format: FORMAT, contents })?;
        writer.flush()
    })
}

/// Replaces a private file so that a crash leaves the old one or the new one, whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, |file| file.write_all(bytes))
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let private = |path: &Path| {
        kubecred_protocol::sys::private_file(path, File::options().write(true).create_new(true))
    };
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, private)?;
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    // Windows cannot open a folder, and journals the rename by itself.
    File::open(folder).map_or(Ok(()), |folder| folder.sync_all())
}

/// A process that was killed while saving leaves a draft with secrets in it.
fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Starts a temporary store from one in a read-only home, unless it has been started already.
pub fn copy_store(from: &Places, to: &Places) {
    let names = [PLAIN, SEALED];
    if names.iter().any(|name| to.store().join(name).exists()) {
        return;
    }
    for name in names {
        if let Ok(bytes) = fs::read(from.store().join(name)).map(Zeroizing::new) {
            // Without the copy the call says that a login is needed, which is then true.
            let _ = write_atomically(&to.store().join(COPIED), b"")
                .and_then(|()| write_atomically(&to.store().join(name), &bytes));
        }
    }
}
