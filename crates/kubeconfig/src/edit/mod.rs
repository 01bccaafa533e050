//! Changing kubeconfig files.
//!
//! Edits change only data in memory. The new YAML text is produced when the transaction is
//! previewed or committed.

mod diff;
mod disk;
mod draft;
mod entry_source;
mod in_place;
mod locked_file;
mod parsed_file;
mod syntax;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use diff::FileChange;
use disk::{Locks, StagedFile};
use draft::{Draft, DraftEntry};
pub use entry_source::EntrySource;
pub use locked_file::LockedFile;
use serde_json::{Map, Value};

use crate::document::entry_name;
use crate::{Error, FileList, Kubeconfig, Section};

/// A set of changes to the files of a kubeconfig, saved by [`commit`](Self::commit).
///
/// An entry's value is the mapping under its `cluster`, `user` or `context` key, and a field's path
/// starts there: `["exec", "command"]`. An entry is changed in the first file that defines it.
///
/// kubectl cannot change these files while a transaction is open, and a killed process leaves its
/// locks behind. So finish prompts and network requests before beginning one.
pub struct Transaction {
    files: FileList,
    drafts: Vec<Draft>,
    /// The index of the draft that new entries are added to.
    destination: usize,
    /// `None` in a dry run.
    locks: Option<Locks>,
}

impl Transaction {
    /// Takes kubectl's locks, waiting up to two seconds for them, and reads the files.
    pub fn begin(files: &FileList) -> Result<Self, Error> {
        Self::open(files, Some(Locks::acquire_all(files)?))
    }

    /// Reads the files without locking or creating anything, for [`changes`](Self::changes).
    pub fn dry_run(files: &FileList) -> Result<Self, Error> {
        Self::open(files, None)
    }

    fn open(files: &FileList, locks: Option<Locks>) -> Result<Self, Error> {
        let (mut drafts, mut destination) = (Vec::new(), 0);
        let (mut seen, destination_path) = (HashSet::new(), files.destination());
        for path in files.paths() {
            if path == destination_path {
                destination = drafts.len();
            } else if !path.exists() {
                continue;
            }
            let target = disk::canonical_path(path)?;
            if seen.insert(target.clone()) {
                drafts.push(Draft::read(path, target)?);
            }
        }
        Ok(Self { files: files.clone(), drafts, destination, locks })
    }

    /// The typed view, with the changes so far. It is built anew on each call.
    pub fn view(&self) -> Result<Kubeconfig, Error> {
        let mut config = Kubeconfig::empty(self.files.describe());
        for draft in &self.drafts {
            for section in Section::ALL {
                for entry in draft.values(section) {
                    config.merge_entry(section, entry, draft.path())?;
                }
            }
            config.files.extend(draft.original.is_some().then(|| draft.path().to_owned()));
        }
        config.current_context = self.current_context().map(str::to_owned);
        Ok(config)
    }

    /// The names in a section, in the order of the files.
    pub fn names(&self, section: Section) -> Vec<String> {
        let mut seen = HashSet::new();
        let entries = self.drafts.iter().flat_map(|draft| draft.values(section));
        entries.map(entry_name).filter(|name| seen.insert(*name)).map(str::to_owned).collect()
    }

    /// An entry's value as written, with unknown fields, secrets and unresolved paths.
    pub fn get(&self, section: Section, name: &str) -> Option<&Value> {
        Some(&self.defining_draft(section, name)?.entry(section, name)?.value[section.body_key()])
    }

    /// The file that defines an entry.
    pub fn file_of(&self, section: Section, name: &str) -> Option<&Path> {
        self.defining_draft(section, name).map(Draft::path)
    }

    /// Adds an entry to [`FileList::destination`]. Fails if any file has the name.
    pub fn add(&mut self, section: Section, name: &str, value: Value) -> Result<(), Error> {
        if let Some(path) = self.file_of(section, name) {
            return Err(Error::AlreadyExists { path: path.into(), section, name: name.into() });
        }
        self.set(section, name, value)
    }

    /// Adds an entry to the file that defines `neighbour`, so that this file still works alone.
    pub fn add_beside(
        &mut self,
        section: Section,
        neighbour: &str,
        name: &str,
        value: Value,
    ) -> Result<(), Error> {
        let owner = self.draft_for_new_name(section, neighbour, name)?;
        let usual = std::mem::replace(&mut self.destination, owner);
        let added = self.set(section, name, value);
        self.destination = usual;
        added
    }

    /// Renames an entry in place. Contexts that refer to it are not updated.
    pub fn rename(&mut self, section: Section, old: &str, new: &str) -> Result<(), Error> {
        let owner = self.draft_for_new_name(section, old, new)?;
        self.drafts[owner].rename(section, old, new);
        Ok(())
    }

    /// Adds an entry or replaces its value. Fields that stay the same keep their text.
    pub fn set(&mut self, section: Section, name: &str, value: Value) -> Result<(), Error> {
        if name.is_empty() {
            return Err(bad_edit(section, name, "an entry needs a name"));
        }
        if !value.is_object() {
            return Err(bad_edit(section, name, "its value must be a set of fields"));
        }
        self.entry_or_insert(section, name).edit()[section.body_key()] = value;
        Ok(())
    }

    /// Removes an entry, and returns whether it existed. If a later file defines the same name, that
    /// definition takes effect.
    pub fn remove(&mut self, section: Section, name: &str) -> bool {
        self.drafts.iter_mut().any(|draft| draft.remove(section, name))
    }

    /// Sets one field of an existing entry, creating the mappings that lead to it.
    pub fn set_field(
        &mut self,
        section: Section,
        name: &str,
        path: &[&str],
        value: Value,
    ) -> Result<(), Error> {
        let mut field = &mut self.existing_entry(section, name)?.edit()[section.body_key()];
        for key in path {
            if !field.is_object() && !field.is_null() {
                return Err(bad_edit(section, name, "the field's parent is not a set of fields"));
            }
            field = &mut field[*key];
        }
        *field = value;
        Ok(())
    }

    /// Removes one field of an existing entry, and returns its value if it was there.
    pub fn remove_field(
        &mut self,
        section: Section,
        name: &str,
        path: &[&str],
    ) -> Result<Option<Value>, Error> {
        let body = self.existing_entry(section, name)?.edit().get_mut(section.body_key());
        let Some((key, parents)) = path.split_last() else { return Ok(None) };
        let parent = body.and_then(|body| parents.iter().try_fold(body, Value::get_mut));
        Ok(parent.and_then(Value::as_object_mut).and_then(|fields| Map::remove(fields, *key)))
    }

    pub fn current_context(&self) -> Option<&str> {
        self.drafts.iter().find_map(|draft| draft.current_context.as_deref())
    }

    /// Writes to [`FileList::destination`], as `kubectl config use-context` does.
    pub fn set_current_context(&mut self, name: &str) {
        if name.is_empty() {
            self.unset_current_context();
        } else if self.current_context() != Some(name) {
            self.drafts[self.destination].current_context = Some(name.to_owned());
        }
    }

    /// Clears `current-context` in every file, so that kubectl does not fall back to a later file's.
    pub fn unset_current_context(&mut self) {
        for draft in &mut self.drafts {
            draft.current_context = None;
        }
    }

    /// An entry as it was when the transaction began, for a later [`restore`](Self::restore).
    pub fn source(&self, section: Section, name: &str) -> Option<EntrySource> {
        self.drafts.iter().find_map(|draft| draft.source(section, name))
    }

    /// Puts an entry back, byte for byte. If the file has since changed so that the text no longer
    /// fits, the same data is written in the file's new style. A removed entry is added again.
    pub fn restore(&mut self, source: &EntrySource) {
        self.entry_or_insert(source.section(), source.name()).restore(source);
    }

    /// What [`commit`](Self::commit) would change, file by file.
    pub fn changes(&self) -> Result<Vec<FileChange>, Error> {
        let mut changes = Vec::new();
        for draft in &self.drafts {
            if let Some(rendered) = draft.render()? {
                changes.push(FileChange::between(draft, &rendered.parsed));
            }
        }
        Ok(changes)
    }

    /// Saves the files that changed, and returns their paths. None is replaced until all have been
    /// checked and written out.
    pub fn commit(self) -> Result<Vec<PathBuf>, Error> {
        let locks = self.locks.as_ref().ok_or(Error::DryRun)?;
        let (mut staged, mut paths) = (Vec::new(), Vec::new());
        for draft in &self.drafts {
            if let Some(rendered) = draft.render()? {
                locks.ensure_locked(&draft.target)?;
                staged.push(StagedFile::write(
                    &draft.target,
                    draft.original.as_deref(),
                    &rendered.bytes,
                )?);
                paths.push(draft.path().to_owned());
            }
        }
        staged.into_iter().try_for_each(StagedFile::replace_target)?;
        Ok(paths)
    }

    fn defining_draft(&self, section: Section, name: &str) -> Option<&Draft> {
        self.drafts.iter().find(|draft| draft.entry(section, name).is_some())
    }

    /// The index of the draft that defines `known`. Fails if any file already has the name `new`.
    fn draft_for_new_name(&self, section: Section, known: &str, new: &str) -> Result<usize, Error> {
        if let Some(path) = self.file_of(section, new) {
            return Err(Error::AlreadyExists { path: path.into(), section, name: new.into() });
        }
        let owner = self.drafts.iter().position(|draft| draft.entry(section, known).is_some());
        owner.ok_or_else(|| Error::NotFound {
            section,
            name: known.to_owned(),
            searched: self.files.describe(),
        })
    }

    fn existing_entry(&mut self, section: Section, name: &str) -> Result<&mut DraftEntry, Error> {
        let entry = self.drafts.iter_mut().find_map(|draft| draft.entry_mut(section, name));
        entry.ok_or_else(|| Error::NotFound {
            section,
            name: name.to_owned(),
            searched: self.files.describe(),
        })
    }

    fn entry_or_insert(&mut self, section: Section, name: &str) -> &mut DraftEntry {
        let owner = self.drafts.iter().position(|draft| draft.entry(section, name).is_some());
        self.drafts[owner.unwrap_or(self.destination)].entry_or_insert(section, name)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transaction").field("files", &self.files).finish_non_exhaustive()
    }
}

fn bad_edit(section: Section, name: &str, problem: &'static str) -> Error {
    Error::BadEdit { section, name: name.to_owned(), problem }
}
