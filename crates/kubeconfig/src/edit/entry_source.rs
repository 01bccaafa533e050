//! A saved copy of one entry's YAML text, from which the entry can be restored byte for byte.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parsed_file::ParsedFile;
use super::syntax::{self, Collection};
use crate::Section;

/// An entry's exact text and its data. It holds the entry's secrets, so store it as a secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntrySource {
    section: Section,
    entry: Map<String, Value>,
    text: String,
    /// `None` if the entry has no text of its own, as in a list that is an alias.
    layout: Option<Layout>,
}

/// How the list around an entry is written. The text fits only a list of the same layout.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    Block { column: usize },
    Flow,
    Json,
}

/// The line endings that a file uses. Finding them reads the whole file, so it is done once.
pub(super) struct LineEndings {
    first: &'static str,
    has_crlf: bool,
    has_lf: bool,
}

impl LineEndings {
    pub(super) fn of(text: &str) -> Self {
        Self {
            first: syntax::line_ending(text),
            has_crlf: text.contains("\r\n"),
            has_lf: text.split_inclusive('\n').any(|line| !line.ends_with("\r\n")),
        }
    }
}

impl EntrySource {
    pub fn section(&self) -> Section {
        self.section
    }

    pub fn name(&self) -> &str {
        self.entry.get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// The entry's value, as [`Transaction::get`](crate::Transaction::get) gave it.
    pub fn value(&self) -> &Value {
        self.entry.get(self.section.body_key()).unwrap_or(&Value::Null)
    }

    /// The entry as written, from its dash or brace, with its comments.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn entry(&self) -> Value {
        Value::Object(self.entry.clone())
    }

    pub(super) fn capture(file: &ParsedFile, section: Section, position: usize) -> Option<Self> {
        let entry = file.document.entries(section).get(position)?.as_object()?.clone();
        let (text, layout) = list(file, section)
            .and_then(|(list, layout)| {
                let child = list.children.get(position)?;
                let text = file.text.get(child.start..list.child_end(child, &file.text))?;
                Some((text.to_owned(), Some(layout)))
            })
            .unwrap_or_default();
        Some(Self { section, entry, text, layout })
    }

    /// The text with the line endings of `file`, if it fits there.
    pub(super) fn text_for(&self, file: &ParsedFile, endings: &LineEndings) -> Option<String> {
        let (_, layout) = list(file, self.section)?;
        if self.layout != Some(layout) {
            return None;
        }
        let (saved_ending, file_ending) = (syntax::line_ending(&self.text), endings.first);
        // If the file mixes line endings, the entry keeps the ones that it was saved with.
        let still_used =
            saved_ending == "\r\n" && endings.has_crlf || saved_ending == "\n" && endings.has_lf;
        Some(if saved_ending == file_ending || still_used {
            self.text.clone()
        } else {
            self.text.replace(saved_ending, file_ending)
        })
    }
}

impl fmt::Debug for EntrySource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("EntrySource"))
            .field("section", &self.section)
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

fn list(file: &ParsedFile, section: Section) -> Option<(&Collection, Layout)> {
    let list = file.root().field(section.list_key())?.collection()?;
    let layout = if file.root().collection()?.flow {
        Layout::Json
    } else if list.flow {
        Layout::Flow
    } else {
        Layout::Block { column: syntax::column(&file.text, list.children.first()?.start) }
    };
    Some((list, layout))
}
