//! YAML with the position of every part, so that an edit can leave all other bytes alone.
//!
//! Positions are byte offsets into text that ends in a line break.

mod parse;
mod redact;
mod render;
mod splice;

pub(crate) use parse::parse;
pub(crate) use redact::redact;
pub(crate) use splice::{Item, Splicer};

pub(crate) struct Node {
    pub start: usize,
    pub end: usize,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Scalar {
        text: String,
        anchored: bool,
    },
    Mapping(Collection),
    Sequence(Collection),
    /// An alias, or a value that is left out.
    Other,
}

pub(crate) struct Collection {
    /// Written in brackets, not by indentation.
    pub flow: bool,
    pub children: Vec<Child>,
}

/// A field of a mapping or an item of a sequence.
pub(crate) struct Child {
    /// Where its key, dash or bare value begins.
    pub start: usize,
    /// Just past its colon or dash.
    pub lead: usize,
    pub key: Option<String>,
    /// Its key is an unquoted `<<`, which copies in the fields of other mappings.
    pub merges: bool,
    pub node: Node,
}

impl Node {
    pub(crate) fn collection(&self) -> Option<&Collection> {
        match &self.shape {
            Shape::Mapping(collection) | Shape::Sequence(collection) => Some(collection),
            Shape::Scalar { .. } | Shape::Other => None,
        }
    }

    /// Of repeated keys, the last one counts.
    pub(crate) fn field(&self, key: &str) -> Option<&Self> {
        let children = &self.collection()?.children;
        children
            .iter()
            .filter(|child| !child.merges)
            .rfind(|child| child.key.as_deref() == Some(key))
            .map(|child| &child.node)
    }
}

impl Collection {
    /// Where a child's own text ends. Outside brackets, that takes in the rest of its last line and
    /// the comments indented under it, but not the last line break.
    pub(crate) fn extent(&self, child: &Child, text: &str) -> usize {
        if self.flow {
            return child.node.end;
        }
        let own_column = column(text, child.start);
        let mut end = line_end(text, child.node.end);
        loop {
            let line = next_line(text, end);
            let content = skip_blanks(text, line);
            if content - line <= own_column || !text[content..].starts_with('#') {
                return end;
            }
            end = line_end(text, content);
        }
    }
}

pub(crate) fn line_ending(text: &str) -> &'static str {
    match &text[line_end(text, 0)..] {
        rest if rest.starts_with("\r\n") => "\r\n",
        rest if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

pub(crate) fn column(text: &str, at: usize) -> usize {
    at - text[..at].rfind(['\r', '\n']).map_or(0, |line_break| line_break + 1)
}

/// The blanks before `at`, if nothing else precedes it on its line.
fn indentation(text: &str, at: usize) -> Option<&str> {
    let before = text[..at].trim_end_matches([' ', '\t']);
    (before.is_empty() || before.ends_with(['\r', '\n'])).then(|| &text[before.len()..at])
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |offset| at + offset)
}

fn next_line(text: &str, at: usize) -> usize {
    let end = line_end(text, at);
    text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

fn skip_blanks(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_start_matches([' ', '\t']).len()
}

/// The next position that is not white space or a comment.
fn next_token(text: &str, mut at: usize) -> usize {
    loop {
        at = skip_blanks(text, at);
        if !text[at..].starts_with(['#', '\r', '\n']) {
            return at;
        }
        at = next_line(text, at);
    }
}
