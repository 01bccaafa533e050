//! Turns the parser's events into data and positions.

use std::collections::HashMap;
use std::path::Path;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, StructureStyle};
use serde_json::{Map, Value};

use super::node::{Child, Collection, Node, NodeKind};
use super::text::next_token;
use crate::{Error, MAX_FILE_BYTES};

/// Limits recursion. A real kubeconfig nests about seven levels deep.
const MAX_DEPTH: usize = 64;
/// Limits the estimated memory of the data with its aliases expanded, against an alias bomb.
const MAX_EXPANDED_BYTES: usize = 8 * MAX_FILE_BYTES;
/// The estimated memory of one node, without its text.
const NODE_BYTES: usize = 128;
/// Fields that hold names, which stay text even when they look like `no` or `1e3`.
const NAME_KEYS: [&str; 5] = ["name", "cluster", "user", "namespace", "current-context"];

/// Reads the first document, which is all that kubectl reads.
pub(crate) fn parse(text: &str, path: &Path) -> Result<(Node, Value), Error> {
    let options = granit_parser::options! { emit_comments: false };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader =
        Reader { text, path, parser, anchors: HashMap::new(), expanded_bytes: 0, line: 1 };
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(..), _) => {}
            (Event::StreamEnd, _) => return Ok((empty_node(0), Value::Null)),
            event => {
                let root =
                    reader.node(event, NodeContext { value_start: 0, depth: 0, is_name: false })?;
                // Reading one more event reports any stray text after the root as an error.
                reader.next()?;
                return Ok(root);
            }
        }
    }
}

/// The value of unquoted text under YAML 1.1, which kubectl follows.
pub(super) fn plain_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        _ => text.parse().map_or_else(|_| text.into(), Value::Number),
    }
}

struct Reader<'a> {
    text: &'a str,
    path: &'a Path,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's value, and its estimated size in bytes.
    anchors: HashMap<usize, (Value, usize)>,
    expanded_bytes: usize,
    line: usize,
}

/// What the parser knows about a node from its parent.
#[derive(Clone, Copy)]
struct NodeContext {
    /// Just past the colon or dash before the node.
    value_start: usize,
    depth: usize,
    /// The node is a key, or the value of one of [`NAME_KEYS`].
    is_name: bool,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok((event, span))
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(self.error(&error.info()))
            }
            None => Err(self.error("the file ends too early")),
        }
    }

    fn node(
        &mut self,
        event: (Event<'a>, Span),
        context: NodeContext,
    ) -> Result<(Node, Value), Error> {
        let (event, span) = event;
        if context.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let bytes_before = self.expanded_bytes;
        self.count_bytes(NODE_BYTES)?;
        let anchor = event.anchor_id();
        let (start, end) = (offset(span.start), offset(span.end));
        let (node, value) = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if text.is_empty() || text == "~" && &self.text[start..end] != "~" =>
            {
                (empty_node(context.value_start), Value::Null)
            }
            Event::Scalar(text, style, _, tag) => {
                self.count_bytes(text.len())?;
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = match (!is_text).then(|| plain_value(&text)) {
                    Some(value) if value.is_null() || !context.is_name => value,
                    _ => Value::from(&*text),
                };
                // A block scalar's span runs on over the blank lines after it.
                let end = self.text[..end].trim_end_matches([' ', '\t', '\r', '\n']).len();
                let kind = NodeKind::Scalar { text: text.into_owned(), anchored: anchor.is_some() };
                (Node { start: start.min(end), end, kind }, value)
            }
            Event::Alias(id) => {
                let Some((value, bytes)) = self.anchors.get(&id).cloned() else {
                    return Err(self.error("an alias refers to itself"));
                };
                if context.depth + depth(&value) > MAX_DEPTH {
                    return Err(self.too_deep());
                }
                self.count_bytes(bytes)?;
                (Node { start, end, kind: NodeKind::Other }, value)
            }
            Event::SequenceStart(style, ..) => self.sequence(start, style, context)?,
            Event::MappingStart(style, ..) => self.mapping(start, style, context)?,
            _ => return Err(self.error("expected a value")),
        };
        if let Some(id) = anchor {
            let bytes = self.expanded_bytes - bytes_before;
            self.count_bytes(bytes)?;
            self.anchors.insert(id, (value.clone(), bytes));
        }
        Ok((node, value))
    }

    fn sequence(
        &mut self,
        start: usize,
        style: StructureStyle,
        context: NodeContext,
    ) -> Result<(Node, Value), Error> {
        let flow = style == StructureStyle::Flow;
        let (mut children, mut items) = (Vec::new(), Vec::new());
        let mut cursor = if flow { self.skip_punctuation(start, '[') } else { context.value_start };
        loop {
            let event = self.next()?;
            if matches!(event.0, Event::SequenceEnd) {
                let end = if flow {
                    self.skip_punctuation(self.skip_punctuation(cursor, ','), ']')
                } else {
                    cursor
                };
                let kind = NodeKind::Sequence(Collection { flow, children });
                return Ok((Node { start, end, kind }, Value::Array(items)));
            }
            let (start, value_start) = if flow {
                let start = next_token(self.text, self.skip_punctuation(cursor, ','));
                (start, start)
            } else {
                let dash = self.skip_properties(cursor);
                (dash, self.skip_punctuation(dash, '-'))
            };
            let context = NodeContext { value_start, depth: context.depth + 1, is_name: false };
            let (node, value) = self.node(event, context)?;
            cursor = node.end;
            children.push(Child { start, value_start, key: None, is_merge: false, node });
            items.push(value);
        }
    }

    fn mapping(
        &mut self,
        start: usize,
        style: StructureStyle,
        context: NodeContext,
    ) -> Result<(Node, Value), Error> {
        let flow = style == StructureStyle::Flow;
        let (mut children, mut fields) = (Vec::new(), Map::new());
        let mut cursor = if flow { self.skip_punctuation(start, '{') } else { start };
        // A lone pair in a list, `[a: b]`, has no braces of its own.
        let braced = cursor > start;
        loop {
            let event = self.next()?;
            if matches!(event.0, Event::MappingEnd) {
                let end = if braced {
                    self.skip_punctuation(self.skip_punctuation(cursor, ','), '}')
                } else {
                    cursor
                };
                let kind = NodeKind::Mapping(Collection { flow, children });
                return Ok((Node { start, end, kind }, Value::Object(fields)));
            }
            let depth = context.depth + 1;
            let (key_node, key) =
                self.node(event, NodeContext { value_start: cursor, depth, is_name: true })?;
            let key = match key {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(self.error("a key must be text")),
                other => other.to_string(),
            };
            let value_start = self.skip_punctuation(key_node.end, ':');
            let is_merge = &self.text[key_node.start..key_node.end] == "<<";
            let is_name = NAME_KEYS.contains(&key.as_str());
            let event = self.next()?;
            let (node, value) = self.node(event, NodeContext { value_start, depth, is_name })?;
            match value {
                // As in kubectl, merged fields override those written above them.
                Value::Object(shared) if is_merge => fields.extend(shared),
                Value::Array(list) if is_merge => {
                    let mappings = list.iter().rev().filter_map(Value::as_object);
                    fields.extend(mappings.flat_map(Map::clone));
                }
                value => drop(fields.insert(key.clone(), value)),
            }
            cursor = node.end;
            children.push(Child {
                start: key_node.start,
                value_start,
                key: Some(key),
                is_merge,
                node,
            });
        }
    }

    /// The offset after `punctuation` if that is the next token, or else `at`.
    fn skip_punctuation(&self, at: usize, punctuation: char) -> usize {
        let token = next_token(self.text, at);
        if self.text[token..].starts_with(punctuation) { token + 1 } else { at }
    }

    /// The next token that is not an anchor or a tag.
    fn skip_properties(&self, at: usize) -> usize {
        let mut at = next_token(self.text, at);
        while self.text[at..].starts_with(['&', '!']) {
            let rest = &self.text[at..];
            at = next_token(
                self.text,
                at + rest.find([' ', '\t', '\r', '\n']).unwrap_or(rest.len()),
            );
        }
        at
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<(), Error> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(
                self.error("the file has too many values, counting those that aliases repeat")
            );
        }
        Ok(())
    }

    fn too_deep(&self) -> Error {
        self.error(&format!("values are nested more than {MAX_DEPTH} deep"))
    }

    fn error(&self, cause: &str) -> Error {
        Error::Syntax { path: self.path.to_owned(), line: self.line, cause: cause.to_owned() }
    }
}

fn empty_node(at: usize) -> Node {
    Node { start: at, end: at, kind: NodeKind::Other }
}

/// A parser that reads from a string always knows the byte offset.
fn offset(marker: Marker) -> usize {
    marker.byte_offset().unwrap_or_default()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
