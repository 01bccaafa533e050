//! One file, and the data that it should come to hold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::EntrySource;
use crate::document::{CURRENT_CONTEXT, Document, entry_name};
use crate::yaml::{self, Item, Splicer};
use crate::{Error, Kubeconfig, Section, encoding};

pub(super) struct Draft {
    pub document: Document,
    /// The file itself, at the end of any symbolic links.
    pub target: PathBuf,
    /// `None` if the file does not exist.
    pub original: Option<Vec<u8>>,
    pub current_context: Option<String>,
    lists: [List; 3],
}

/// New content, checked to hold the intended data.
pub(super) struct Revision {
    pub bytes: Vec<u8>,
    pub document: Document,
}

/// The first slots match the file's entries one for one. Added entries follow.
struct List {
    slots: Vec<Slot>,
    positions: HashMap<String, usize>,
}

pub(super) struct Slot {
    /// The whole list item, with its name.
    pub entry: Value,
    removed: bool,
    /// The text to write, if the entry was restored.
    source: Option<EntrySource>,
}

impl Draft {
    pub(super) fn read(path: &Path, target: PathBuf) -> Result<Self, Error> {
        let original = encoding::read_if_present(path)?;
        let document = Document::parse(original.as_deref().unwrap_or_default(), path)?;
        let lists = Section::ALL.map(|section| {
            let entries = document.entries(section);
            List {
                slots: entries.iter().cloned().map(Slot::new).collect(),
                positions: entries.iter().map(|entry| entry_name(entry).into()).zip(0..).collect(),
            }
        });
        let current_context = document.current_context().map(str::to_owned);
        Ok(Self { document, target, original, current_context, lists })
    }

    pub(super) fn path(&self) -> &Path {
        &self.document.path
    }

    pub(super) fn entries(&self, section: Section) -> impl Iterator<Item = &Value> {
        let slots = &self.lists[section as usize].slots;
        slots.iter().filter(|slot| !slot.removed).map(|slot| &slot.entry)
    }

    pub(super) fn slot(&self, section: Section, name: &str) -> Option<&Slot> {
        let list = &self.lists[section as usize];
        Some(&list.slots[*list.positions.get(name)?]).filter(|slot| !slot.removed)
    }

    pub(super) fn slot_mut(&mut self, section: Section, name: &str) -> Option<&mut Slot> {
        let list = &mut self.lists[section as usize];
        Some(&mut list.slots[*list.positions.get(name)?]).filter(|slot| !slot.removed)
    }

    /// A name that was removed in this transaction gets its old place back.
    pub(super) fn slot_or_new(&mut self, section: Section, name: &str) -> &mut Slot {
        let List { slots, positions } = &mut self.lists[section as usize];
        let position = *positions.entry(name.to_owned()).or_insert_with(|| {
            slots.push(Slot::new(json!({ "name": name })));
            slots.len() - 1
        });
        slots[position].removed = false;
        &mut slots[position]
    }

    pub(super) fn remove(&mut self, section: Section, name: &str) -> bool {
        self.slot_mut(section, name).map(|slot| slot.removed = true).is_some()
    }

    pub(super) fn rename(&mut self, section: Section, old: &str, new: &str) {
        let List { slots, positions } = &mut self.lists[section as usize];
        if let Some(position) = positions.remove(old) {
            slots[position].edit()["name"] = new.into();
            positions.insert(new.to_owned(), position);
        }
    }

    pub(super) fn source(&self, section: Section, name: &str) -> Option<EntrySource> {
        let position = *self.lists[section as usize].positions.get(name)?;
        EntrySource::capture(&self.document, section, position)
    }

    /// The file's new content, or `None` if no byte changes.
    pub(super) fn revise(&self) -> Result<Option<Revision>, Error> {
        let changed = self.changed_fields();
        let restores =
            self.lists.iter().flat_map(|list| &list.slots).any(|slot| slot.source.is_some());
        if changed.is_empty() && !restores {
            return Ok(None);
        }
        let mut intended = self.document.value.as_object().cloned().unwrap_or_default();
        if intended.is_empty() {
            intended.extend([("apiVersion".into(), "v1".into()), ("kind".into(), "Config".into())]);
        }
        intended.extend(changed);
        let revision = match self.splice(&intended, true) {
            // Saved text may use an anchor that has since gone.
            Err(_) if restores => self.splice(&intended, false),
            result => result,
        }?;
        // kubectl refuses a whole file for one field of the wrong type.
        Kubeconfig::default().merge_document(&revision.document)?;
        Ok((Some(&revision.bytes) != self.original.as_ref()).then_some(revision))
    }

    fn changed_fields(&self) -> Map<String, Value> {
        let mut changed = Map::new();
        for section in Section::ALL {
            if !self.entries(section).eq(self.document.entries(section)) {
                changed.insert(section.list_key().into(), self.entries(section).cloned().collect());
            }
        }
        let current = self.current_context.as_deref();
        if current != self.document.current_context() {
            changed.insert(CURRENT_CONTEXT.into(), current.unwrap_or_default().into());
        }
        changed
    }

    fn splice(&self, intended: &Map<String, Value>, use_sources: bool) -> Result<Revision, Error> {
        let old = &self.document;
        let refusal = || {
            Error::not_saved(
                &old.path,
                "cannot be edited without changing other data in it; if its entries share values \
                 through YAML anchors (`&name`, `*name`), write those values out and try again",
            )
        };
        let lists = Section::ALL.map(|section| {
            let slots = self.lists[section as usize].slots.iter();
            (section.list_key(), slots.map(|slot| slot.item(old, use_sources)).collect())
        });
        let text = Splicer::rewrite(&old.text, &old.root, &old.value, intended, &lists);
        let text = text.ok_or_else(refusal)?;
        let unwanted = if old.lacks_final_newline { yaml::line_ending(&old.text) } else { "" };
        let bytes = old.encoding.encode(text.strip_suffix(unwanted).unwrap_or(&text));
        match Document::parse(&bytes, &old.path) {
            Ok(document) if document.value.as_object() == Some(intended) => {
                Ok(Revision { bytes, document })
            }
            Err(Error::TooLarge { .. }) => Err(Error::not_saved(
                &old.path,
                "would grow past the size limit; spread its entries over several files",
            )),
            _ => Err(refusal()),
        }
    }
}

impl Slot {
    fn new(entry: Value) -> Self {
        Self { entry, removed: false, source: None }
    }

    pub(super) fn edit(&mut self) -> &mut Value {
        self.source = None;
        &mut self.entry
    }

    pub(super) fn restore(&mut self, source: &EntrySource) {
        self.entry = source.entry();
        self.source = Some(source.clone());
    }

    fn item(&self, document: &Document, use_source: bool) -> Item<'_> {
        if self.removed {
            return Item::Removed;
        }
        let source = self.source.as_ref().filter(|_| use_source);
        source
            .and_then(|source| source.text_for(document))
            .map_or(Item::Value(&self.entry), Item::Text)
    }
}
