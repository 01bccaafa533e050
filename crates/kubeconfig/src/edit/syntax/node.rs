//! The syntax tree, in which every node knows its position in the text.

use super::text::{column, line_end, next_line, skip_blanks};

pub(crate) struct Node {
    pub start: usize,
    pub end: usize,
    pub kind: NodeKind,
}

pub(crate) enum NodeKind {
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
    /// Written in YAML's flow style, with brackets, and not in block style.
    pub flow: bool,
    pub children: Vec<Child>,
}

/// A field of a mapping or an item of a sequence.
pub(crate) struct Child {
    /// Where its key, dash or bare value begins.
    pub start: usize,
    /// Just past its colon or dash.
    pub value_start: usize,
    pub key: Option<String>,
    /// Its key is an unquoted `<<`, which copies in the fields of other mappings.
    pub is_merge: bool,
    pub node: Node,
}

impl Node {
    pub(crate) fn collection(&self) -> Option<&Collection> {
        match &self.kind {
            NodeKind::Mapping(collection) | NodeKind::Sequence(collection) => Some(collection),
            NodeKind::Scalar { .. } | NodeKind::Other => None,
        }
    }

    /// The value of `key`. If the key is repeated, the last value wins.
    pub(crate) fn field(&self, key: &str) -> Option<&Self> {
        let children = &self.collection()?.children;
        children
            .iter()
            .filter(|child| !child.is_merge)
            .rfind(|child| child.key.as_deref() == Some(key))
            .map(|child| &child.node)
    }
}

impl Collection {
    /// Where a child's own text ends. In block style, that includes the rest of its last line and
    /// the comments indented under it, but not the last line break.
    pub(crate) fn child_end(&self, child: &Child, text: &str) -> usize {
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
