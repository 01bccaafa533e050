//! The undo record: the entries that `convert` replaced, with their secrets, kept for `restore`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kubecred_daemon::UndoFile;
use kubecred_kubeconfig::{EntrySource, FileList, Section, Transaction};
use kubecred_protocol::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::{client, output};

const FORMAT: u32 = 1;

pub struct UndoRecord {
    file: UndoFile,
    /// Oldest first. An entry that was converted twice appears twice.
    pub changes: Vec<EntryChange>,
}

/// One change to one kubeconfig entry. It is stored, so its serialised names never change.
#[derive(Clone, Serialize, Deserialize)]
pub struct EntryChange {
    /// The [`canonical_path`] of the kubeconfig file.
    pub file: PathBuf,
    pub section: Section,
    pub name: String,
    /// `None` if the entry was added.
    pub before: Option<EntrySource>,
    pub after: Value,
    /// Whether kubecred has since deleted the token in `before` at Rancher.
    #[serde(default, rename = "token-deleted", skip_serializing_if = "std::ops::Not::not")]
    pub is_token_deleted: bool,
}

#[derive(Serialize, Deserialize)]
struct RecordFile<T> {
    format: u32,
    #[serde(rename = "steps")]
    changes: T,
}

impl EntryChange {
    /// The token that the old entry held.
    pub fn old_token(&self) -> Option<&str> {
        let before = self.before.as_ref().filter(|_| self.section == Section::Users)?;
        before.value()["token"].as_str().map(str::trim).filter(|token| !token.is_empty())
    }
}

impl UndoRecord {
    /// Reads the record without locking or creating anything.
    pub fn read_only() -> Result<Self> {
        Self::read(UndoFile::unlocked(&client::existing_paths()))
    }

    /// Reads the record, and keeps it locked until the result is dropped.
    pub fn lock() -> Result<Self> {
        Self::read(UndoFile::lock(&client::prepared_paths()?)?)
    }

    fn read(mut file: UndoFile) -> Result<Self> {
        let Some(bytes) = file.read()? else { return Ok(Self { file, changes: Vec::new() }) };
        let Ok(RecordFile { format: FORMAT, changes }) = serde_json::from_slice(&bytes) else {
            return Err(file.unreadable("is damaged or from a newer kubecred"));
        };
        Ok(Self { file, changes })
    }

    /// Makes later saves seal the record wherever the store would be sealed.
    pub fn seal_like_store(&mut self) -> Result<()> {
        self.file.seal_like_store()
    }

    /// After a failed save, drops the changes from index `first` on that are not in the kubeconfig.
    pub fn drop_unsaved(&mut self, first: usize, files: &FileList) {
        let Ok(on_disk) = Transaction::dry_run(files) else { return };
        let mut recent = self.changes.split_off(first);
        recent.retain(|change| on_disk.get(change.section, &change.name) == Some(&change.after));
        self.changes.extend(recent);
        // Ignore this error: the caller reports the kubeconfig's, and `restore` skips changes that
        // were never applied.
        let _ = self.save();
    }

    /// Writes the record, or deletes its file if no change is left.
    pub fn save(&self) -> Result<()> {
        if self.changes.is_empty() {
            return self.file.remove();
        }
        let bytes = serde_json::to_vec(&RecordFile { format: FORMAT, changes: &self.changes });
        let bytes = bytes.map_err(|error| Error::permanent(error.to_string()))?;
        self.file.write(Zeroizing::new(bytes))
    }

    /// Drops the old users that hold a token, and the changes that moved contexts away from them.
    /// Returns the number of those users.
    fn drop_tokens(&mut self) -> usize {
        let users = self.changes.extract_if(.., |change| change.old_token().is_some());
        let users: HashSet<_> = users.map(|change| (change.file, change.name)).collect();
        let names: HashSet<_> = users.iter().map(|(_, name)| name.as_str()).collect();
        let had_dropped_user = |change: &mut EntryChange| {
            let before = change.before.as_ref().filter(|_| change.section == Section::Contexts);
            before.and_then(|it| it.value()["user"].as_str()).is_some_and(|it| names.contains(it))
        };
        let contexts = self.changes.extract_if(.., had_dropped_user);
        let added: HashSet<_> = contexts
            .filter_map(|change| change.after["user"].as_str().map(str::to_owned))
            .collect();
        self.changes.retain(|change| change.before.is_some() || !added.contains(&change.name));
        users.len()
    }
}

/// Seals a plain record. Where that is impossible, deletes the tokens from it.
pub fn seal_or_drop_tokens() -> Result<()> {
    let is_plain = || UndoFile::unlocked(&client::existing_paths()).is_plain();
    if !is_plain() {
        return Ok(());
    }
    let mut record = UndoRecord::lock()?;
    if record.seal_like_store().and_then(|()| record.save()).is_ok() && !is_plain() {
        return Ok(());
    }
    drop(record);
    let mut record = UndoRecord::lock()?;
    let count = record.drop_tokens();
    if count > 0 {
        record.save()?;
        output::message(&format!(
            "Deleted the unsealed copy of {} that `kubeconfig convert` had replaced. Those entries \
             can no longer be restored, and their tokens were not revoked.",
            output::count(count, "token")
        ));
    }
    Ok(())
}

/// Marks the old entries that hold one of these Rancher tokens, so that `restore` can warn of them.
/// A failure is not reported, since the tokens are deleted all the same.
pub fn note_deleted_tokens(ids: &[impl AsRef<str>]) {
    let mark = |record: &mut UndoRecord| {
        let mut has_changed = false;
        for change in &mut record.changes {
            let id = change.old_token().and_then(|token| token.split(':').next());
            if ids.iter().any(|deleted| Some(deleted.as_ref()) == id) {
                (change.is_token_deleted, has_changed) = (true, true);
            }
        }
        has_changed
    };
    if UndoRecord::read_only().is_ok_and(|mut record| mark(&mut record))
        && let Ok(mut record) = UndoRecord::lock()
        && mark(&mut record)
    {
        let _ = record.save();
    }
}

/// The path with links resolved, or unchanged if the file does not exist.
pub fn canonical_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
