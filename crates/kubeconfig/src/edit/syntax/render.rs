//! Renders new values as YAML, with the indentation and line endings of the existing file.

use std::fmt::Write;

use serde_json::Value;

use super::node::{Node, NodeKind};
use super::text::{column, indentation, line_ending};
use crate::yaml::plain_value;

pub(super) struct Style {
    pub line_ending: &'static str,
    /// One level of indentation.
    indent_unit: String,
    /// How far a list's dashes are indented from its key.
    list_indent: String,
}

impl Style {
    /// Detects the file's style. Where the file has no example, kubectl's style is used.
    pub(super) fn detect(text: &str, root: &Node) -> Self {
        let indent_unit = match root.collection() {
            Some(fields) if fields.flow => {
                let first = fields.children.first();
                first.and_then(|child| indentation(text, child.start)).unwrap_or("").to_owned()
            }
            _ => " ".repeat(nested_indent(text, root, false).unwrap_or(2)),
        };
        let list_indent = " ".repeat(nested_indent(text, root, true).unwrap_or(0));
        Self { line_ending: line_ending(text), indent_unit, list_indent }
    }

    /// A field or list item laid out by indentation. The caller indents its first line.
    pub(super) fn block_child(&self, key: Option<&str>, value: &Value, indent: &str) -> String {
        match key {
            Some(key) if is_nested(value) => {
                format!("{}:{}", block_key(key), self.block_below(value, indent))
            }
            Some(key) => format!("{}: {}", block_key(key), self.flow(value, None)),
            None => format!("- {}", self.block(value, &format!("{indent}  "))),
        }
    }

    /// A nested value on the lines below a key at `indent`, starting with a line break.
    pub(super) fn block_below(&self, value: &Value, indent: &str) -> String {
        let indent_unit = if value.is_array() { &self.list_indent } else { &self.indent_unit };
        let indent = format!("{indent}{indent_unit}");
        format!("{}{indent}{}", self.line_ending, self.block(value, &indent))
    }

    pub(super) fn block(&self, value: &Value, indent: &str) -> String {
        if !is_nested(value) {
            return self.flow(value, None);
        }
        let lines = children(value).map(|(key, value)| self.block_child(key, value, indent));
        lines.collect::<Vec<_>>().join(&format!("{}{indent}", self.line_ending))
    }

    pub(super) fn flow_child(
        &self,
        key: Option<&str>,
        value: &Value,
        indent: Option<&str>,
    ) -> String {
        let key = key.map(|key| quote(key) + ": ").unwrap_or_default();
        key + &self.flow(value, indent)
    }

    /// Text that is both JSON and YAML: spread over lines from `indent`, or else on one line.
    pub(super) fn flow(&self, value: &Value, indent: Option<&str>) -> String {
        let (open, close) = match value {
            Value::String(text) => return quote(text),
            Value::Array(_) if is_nested(value) => ('[', ']'),
            Value::Object(_) if is_nested(value) => ('{', '}'),
            other => return other.to_string(),
        };
        let inner = indent.map(|indent| format!("{indent}{}", self.indent_unit));
        let inner = inner.as_deref();
        let parts: Vec<_> =
            children(value).map(|(key, value)| self.flow_child(key, value, inner)).collect();
        let line = |indent: Option<&str>| indent.map(|indent| [self.line_ending, indent].concat());
        let (first, last) = (line(inner).unwrap_or_default(), line(indent).unwrap_or_default());
        format!("{open}{first}{}{last}{close}", parts.join(&self.flow_separator(inner)))
    }

    pub(super) fn flow_separator(&self, indent: Option<&str>) -> String {
        indent.map_or_else(|| ", ".to_owned(), |indent| format!(",{}{indent}", self.line_ending))
    }
}

/// Whether `value` is a non-empty list or mapping.
pub(super) fn is_nested(value: &Value) -> bool {
    children(value).next().is_some()
}

fn children(value: &Value) -> impl Iterator<Item = (Option<&str>, &Value)> {
    let fields = value.as_object().into_iter().flatten();
    let items = value.as_array().into_iter().flatten();
    fields.map(|(key, value)| (Some(key.as_str()), value)).chain(items.map(|value| (None, value)))
}

/// How far the first nested list, or the first nested mapping, is indented from its key.
fn nested_indent(text: &str, node: &Node, of_list: bool) -> Option<usize> {
    node.collection().filter(|parent| !parent.flow)?.children.iter().find_map(|child| {
        let nested = child.node.collection().filter(|nested| !nested.flow)?;
        if child.key.is_some() && matches!(child.node.kind, NodeKind::Sequence(_)) == of_list {
            column(text, nested.children.first()?.start).checked_sub(column(text, child.start))
        } else {
            nested_indent(text, &child.node, of_list)
        }
    })
}

fn block_key(key: &str) -> String {
    let is_word = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_./".contains(character));
    if is_word && plain_value(key).is_string() { key.to_owned() } else { quote(key) }
}

/// Escapes more than JSON needs, since YAML 1.1 forbids or folds several other characters.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(quoted, "\\u{:04x}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
