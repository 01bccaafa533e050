//! One file in a transaction: its original text, and its entries with the edits so far.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::entry_source::{EntrySource, LineEndings};
use super::parsed_file::ParsedFile;
use super::syntax::{ListItem, Splicer};
use crate::document::{CURRENT_CONTEXT, entry_name};
use crate::{Error, Kubeconfig, Section, file};

pub(super) struct Draft {
    pub parsed: ParsedFile,
    /// The file's path with symbolic links resolved.
    pub target: PathBuf,
    /// `None` if the file does not exist.
    pub original: Option<Vec<u8>>,
    pub current_context: Option<String>,
    lists: [EntryList; 3],
}

/// A file's new content, which has been parsed again and found to hold the intended data.
pub(super) struct Rendered {
    pub bytes: Vec<u8>,
    pub parsed: ParsedFile,
}

/// One section's entries: the file's own in their order, removed ones included, then added ones.
struct EntryList {
    entries: Vec<DraftEntry>,
    positions: HashMap<String, usize>,
}

pub(super) struct DraftEntry {
    /// The whole list item, with its name.
    pub value: Value,
    removed: bool,
    /// The text to write, if the entry was restored.
    source: Option<EntrySource>,
}

impl Draft {
    pub(super) fn read(path: &Path, target: PathBuf) -> Result<Self, Error> {
        let original = file::read_if_present(path)?;
        let parsed = ParsedFile::parse(original.as_deref().unwrap_or_default(), path)?;
        let lists = Section::ALL.map(|section| {
            let entries = parsed.document.entries(section);
            EntryList {
                entries: entries.iter().cloned().map(DraftEntry::new).collect(),
                positions: entries.iter().map(|entry| entry_name(entry).into()).zip(0..).collect(),
            }
        });
        let current_context = parsed.document.current_context().map(str::to_owned);
        Ok(Self { parsed, target, original, current_context, lists })
    }

    pub(super) fn path(&self) -> &Path {
        &self.parsed.document.path
    }

    pub(super) fn values(&self, section: Section) -> impl Iterator<Item = &Value> {
        let entries = &self.lists[section as usize].entries;
        entries.iter().filter(|entry| !entry.removed).map(|entry| &entry.value)
    }

    pub(super) fn entry(&self, section: Section, name: &str) -> Option<&DraftEntry> {
        let list = &self.lists[section as usize];
        Some(&list.entries[*list.positions.get(name)?]).filter(|entry| !entry.removed)
    }

    pub(super) fn entry_mut(&mut self, section: Section, name: &str) -> Option<&mut DraftEntry> {
        let list = &mut self.lists[section as usize];
        Some(&mut list.entries[*list.positions.get(name)?]).filter(|entry| !entry.removed)
    }

    /// A name that was removed in this transaction gets its old place back.
    pub(super) fn entry_or_insert(&mut self, section: Section, name: &str) -> &mut DraftEntry {
        let EntryList { entries, positions } = &mut self.lists[section as usize];
        let position = *positions.entry(name.to_owned()).or_insert_with(|| {
            entries.push(DraftEntry::new(json!({ "name": name })));
            entries.len() - 1
        });
        entries[position].removed = false;
        &mut entries[position]
    }

    pub(super) fn remove(&mut self, section: Section, name: &str) -> bool {
        self.entry_mut(section, name).map(|entry| entry.removed = true).is_some()
    }

    pub(super) fn rename(&mut self, section: Section, old: &str, new: &str) {
        let EntryList { entries, positions } = &mut self.lists[section as usize];
        if let Some(position) = positions.remove(old) {
            entries[position].edit()["name"] = new.into();
            positions.insert(new.to_owned(), position);
        }
    }

    pub(super) fn source(&self, section: Section, name: &str) -> Option<EntrySource> {
        let position = *self.lists[section as usize].positions.get(name)?;
        EntrySource::capture(&self.parsed, section, position)
    }

    /// The file's new content, or `None` if no byte changes.
    pub(super) fn render(&self) -> Result<Option<Rendered>, Error> {
        let changed = self.changed_fields();
        let has_restored_entries =
            self.lists.iter().flat_map(|list| &list.entries).any(|entry| entry.source.is_some());
        if changed.is_empty() && !has_restored_entries {
            return Ok(None);
        }
        let mut intended = self.parsed.document.value.as_object().cloned().unwrap_or_default();
        if intended.is_empty() {
            intended.extend([("apiVersion".into(), "v1".into()), ("kind".into(), "Config".into())]);
        }
        intended.extend(changed);
        let rendered = match self.splice(&intended, true) {
            // A restored entry's text may use a YAML anchor that no longer exists, so write its data.
            Err(_) if has_restored_entries => self.splice(&intended, false),
            result => result,
        }?;
        // kubectl refuses a whole file for one field of the wrong type.
        Kubeconfig::default().merge_document(&rendered.parsed.document)?;
        Ok((Some(&rendered.bytes) != self.original.as_ref()).then_some(rendered))
    }

    fn changed_fields(&self) -> Map<String, Value> {
        let mut changed = Map::new();
        for section in Section::ALL {
            if !self.values(section).eq(self.parsed.document.entries(section)) {
                changed.insert(section.list_key().into(), self.values(section).cloned().collect());
            }
        }
        let current = self.current_context.as_deref();
        if current != self.parsed.document.current_context() {
            changed.insert(CURRENT_CONTEXT.into(), current.unwrap_or_default().into());
        }
        changed
    }

    fn splice(&self, intended: &Map<String, Value>, use_sources: bool) -> Result<Rendered, Error> {
        let old = &self.parsed;
        let unsafe_edit = || {
            Error::not_saved(
                self.path(),
                "cannot be edited without changing other data in it; if its entries share values \
                 through YAML anchors (`&name`, `*name`), write those values out and try again",
            )
        };
        let endings = LineEndings::of(&old.text);
        let lists = Section::ALL.map(|section| {
            let entries = self.lists[section as usize].entries.iter();
            let items = entries.map(|entry| entry.item(old, &endings, use_sources));
            (section.list_key(), items.collect())
        });
        let text = Splicer::rewrite(&old.text, old.root(), &old.document.value, intended, &lists);
        let text = text.ok_or_else(unsafe_edit)?;
        let bytes = old.encode(&text);
        match ParsedFile::parse(&bytes, self.path()) {
            Ok(parsed) if parsed.document.value.as_object() == Some(intended) => {
                Ok(Rendered { bytes, parsed })
            }
            Err(Error::TooLarge { .. }) => Err(Error::not_saved(
                self.path(),
                "would grow past the size limit; spread its entries over several files",
            )),
            _ => Err(unsafe_edit()),
        }
    }
}

impl DraftEntry {
    fn new(value: Value) -> Self {
        Self { value, removed: false, source: None }
    }

    pub(super) fn edit(&mut self) -> &mut Value {
        self.source = None;
        &mut self.value
    }

    pub(super) fn restore(&mut self, source: &EntrySource) {
        self.value = source.entry();
        self.source = Some(source.clone());
    }

    fn item(&self, parsed: &ParsedFile, endings: &LineEndings, use_source: bool) -> ListItem<'_> {
        if self.removed {
            return ListItem::Removed;
        }
        let source = self.source.as_ref().filter(|_| use_source);
        source
            .and_then(|source| source.text_for(parsed, endings))
            .map_or(ListItem::Value(&self.value), ListItem::Text)
    }
}
