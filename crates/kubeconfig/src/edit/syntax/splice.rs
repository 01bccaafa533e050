//! Finds small changes to a file's text that make it hold new data.
//!
//! With shared anchors, a change in one place can alter other values too. So the caller must
//! parse the result and compare it with the intended data.

use std::ops::Range;

use serde_json::{Map, Value};

use super::node::{Child, Collection, Node, NodeKind};
use super::render::{Style, is_nested};
use super::text::{column, indentation, line_end, line_ending, next_line, skip_blanks};

/// The new content of one list item. Items past the list's end are appended.
pub(crate) enum ListItem<'a> {
    Removed,
    Value(&'a Value),
    /// The text of a whole item, with its dash if it has one.
    Text(String),
}

pub(crate) struct Splicer<'a> {
    text: &'a str,
    style: Style,
    /// Ranges of `text` and their replacements. Those with the same start apply in this order.
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Splicer<'a> {
    /// Changes `text` from holding `old` to holding `new`. `lists` says, for top-level lists, which
    /// item became which, so that removing one does not rewrite those after it.
    pub(crate) fn rewrite(
        text: &'a str,
        root: &Node,
        old: &Value,
        new: &Map<String, Value>,
        lists: &[(&str, Vec<ListItem<'_>>)],
    ) -> Option<String> {
        let mut splicer = Self { text, style: Style::detect(text, root), splices: Vec::new() };
        match (root.collection(), old.as_object()) {
            (Some(fields), Some(old)) => splicer.mapping(fields, root, old, new, lists),
            _ => splicer.fill_empty_file(root, new),
        }
        splicer.splices.sort_by_key(|(range, _)| range.start);
        let (mut output, mut copied) = (String::with_capacity(text.len()), 0);
        for (range, replacement) in &splicer.splices {
            output.push_str(text.get(copied..range.start)?);
            output.push_str(replacement);
            copied = range.end;
        }
        Some(output + text.get(copied..)?)
    }

    /// Fills a file that holds only comments, `---` or `null`.
    fn fill_empty_file(&mut self, root: &Node, fields: &Map<String, Value>) {
        let content = self.style.block(&Value::Object(fields.clone()), "") + self.style.line_ending;
        self.splices.push((root.start..root.end, String::new()));
        self.insert(self.text.len(), content);
    }

    fn child(&mut self, parent: &Collection, child: &Child, old: &Value, new: &Value) {
        if old == new {
            return;
        }
        let node = &child.node;
        match (&node.kind, old, new) {
            (NodeKind::Mapping(fields), Value::Object(old), Value::Object(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                self.mapping(fields, node, old, new, &[]);
            }
            (NodeKind::Sequence(list), Value::Array(old), Value::Array(new))
                if !old.is_empty() && !new.is_empty() =>
            {
                let items: Vec<_> = new.iter().map(ListItem::Value).collect();
                self.sequence(list, child, old, &items);
            }
            _ => self.replace(parent, child, new),
        }
    }

    fn replace(&mut self, parent: &Collection, child: &Child, new: &Value) {
        let end = child.node.end;
        let rendered = if parent.flow {
            self.style.flow(new, indentation(self.text, child.start))
        } else if child.key.is_none() {
            self.style.block(new, &" ".repeat(column(self.text, child.start) + 2))
        } else if is_nested(new) {
            // A comment after the old value stays on the key's line.
            let below = self.style.block_below(new, &" ".repeat(column(self.text, child.start)));
            self.splices.push((child.value_start..end, String::new()));
            return self.insert(line_end(self.text, end), below);
        } else {
            self.style.flow(new, None)
        };
        let start = skip_blanks(self.text, child.value_start);
        if start < end && !self.text[start..].starts_with(['#', '\r', '\n']) {
            self.splices.push((start..end, rendered));
        } else {
            self.splices.push((child.value_start..end, format!(" {rendered}")));
        }
    }

    fn mapping(
        &mut self,
        fields: &Collection,
        node: &Node,
        old: &Map<String, Value>,
        new: &Map<String, Value>,
        lists: &[(&str, Vec<ListItem<'_>>)],
    ) {
        let is_written = |key: &str| node.field(key).is_some();
        // A field that comes from a `<<` merge cannot be removed alone. To remove one, the merge is
        // dropped and its other fields are written out.
        let keeps_merge = old.keys().all(|key| new.contains_key(key) || is_written(key));
        let mut kept = Vec::new();
        for child in &fields.children {
            let key = child.key.as_deref().unwrap_or_default();
            kept.push(if child.is_merge { keeps_merge } else { new.contains_key(key) });
            let (Some(old), Some(new)) = (old.get(key), new.get(key)) else { continue };
            if !node.field(key).is_some_and(|last| std::ptr::eq(last, &raw const child.node)) {
                continue;
            }
            match (lists.iter().find(|(name, _)| *name == key), &child.node.kind, old) {
                (Some((_, items)), NodeKind::Sequence(list), Value::Array(old))
                    if !old.is_empty() =>
                {
                    self.sequence(list, child, old, items);
                }
                _ => self.child(fields, child, old, new),
            }
        }
        let indent = self.child_indent(fields);
        let added: Vec<_> = new
            .iter()
            .filter(|(key, value)| {
                !(is_written(key) || keeps_merge && old.get(*key) == Some(value))
            })
            .map(|(key, value)| self.render(fields, Some(key), value, indent.as_deref()))
            .collect();
        self.remove_and_add(fields, node, &kept, &added);
    }

    fn sequence(
        &mut self,
        list: &Collection,
        owner: &Child,
        old: &[Value],
        items: &[ListItem<'_>],
    ) {
        let mut kept = vec![false; old.len()];
        for (((child, old), item), kept) in list.children.iter().zip(old).zip(items).zip(&mut kept)
        {
            *kept = !matches!(item, ListItem::Removed);
            match item {
                ListItem::Removed => {}
                ListItem::Value(new) => self.child(list, child, old, new),
                ListItem::Text(text) => {
                    self.splices
                        .push((child.start..list.child_end(child, self.text), text.clone()));
                }
            }
        }
        let indent = self.child_indent(list);
        let added: Vec<_> = (items.iter().skip(old.len()))
            .filter_map(|item| match item {
                ListItem::Removed => None,
                ListItem::Value(value) => Some(self.render(list, None, value, indent.as_deref())),
                ListItem::Text(text) => Some(text.clone()),
            })
            .collect();
        if !list.flow && added.is_empty() && !kept.contains(&true) {
            self.insert(owner.value_start, " []".to_owned());
        }
        self.remove_and_add(list, &owner.node, &kept, &added);
    }

    fn remove_and_add(
        &mut self,
        parent: &Collection,
        node: &Node,
        kept: &[bool],
        added: &[String],
    ) {
        let indent = self.child_indent(parent);
        if parent.flow {
            let separator = self.style.flow_separator(indent.as_deref());
            return self.remove_and_add_in_flow(parent, node, kept, added, &separator);
        }
        for (child, _) in parent.children.iter().zip(kept).filter(|(_, kept)| !**kept) {
            self.remove_lines(child);
        }
        if let Some(last) = parent.children.last() {
            let end = parent.child_end(last, self.text);
            let (indent, ending) = (indent.unwrap_or_default(), line_ending(&self.text[end..]));
            let lines = added.iter().flat_map(|child| [indent.as_str(), child, ending]).collect();
            self.insert(next_line(self.text, end), lines);
        }
    }

    fn remove_lines(&mut self, child: &Child) {
        let after = skip_blanks(self.text, child.node.end);
        let keeps_comment = child.key.is_some() && self.text[after..].starts_with('#');
        let range = match indentation(self.text, child.start) {
            Some(indent) if !keeps_comment => {
                child.start - indent.len()..next_line(self.text, after)
            }
            _ => child.start..after,
        };
        self.splices.push((range, String::new()));
    }

    fn remove_and_add_in_flow(
        &mut self,
        parent: &Collection,
        node: &Node,
        kept: &[bool],
        added: &[String],
        separator: &str,
    ) {
        let children = &parent.children;
        let Some((last, first)) = children
            .last()
            .zip(children.first())
            .filter(|_| kept.contains(&true) || !added.is_empty())
        else {
            return self.splices.push((node.start + 1..node.end - 1, added.join(separator)));
        };
        let Some(last_kept) = kept.iter().rposition(|kept| *kept) else {
            return self.splices.push((first.start..last.node.end, added.join(separator)));
        };
        for index in (0..last_kept).filter(|index| !kept[*index]) {
            self.splices.push((children[index].start..children[index + 1].start, String::new()));
        }
        let tail = added.iter().flat_map(|child| [separator, child]).collect();
        self.splices.push((children[last_kept].node.end..last.node.end, tail));
    }

    /// The indentation of `parent`'s children, or `None` if they share a line.
    fn child_indent(&self, parent: &Collection) -> Option<String> {
        let start = parent.children.last()?.start;
        if parent.flow {
            indentation(self.text, start).map(str::to_owned)
        } else {
            Some(" ".repeat(column(self.text, start)))
        }
    }

    fn render(
        &self,
        parent: &Collection,
        key: Option<&str>,
        value: &Value,
        indent: Option<&str>,
    ) -> String {
        if parent.flow {
            self.style.flow_child(key, value, indent)
        } else {
            self.style.block_child(key, value, indent.unwrap_or_default())
        }
    }

    fn insert(&mut self, at: usize, text: String) {
        self.splices.push((at..at, text));
    }
}
