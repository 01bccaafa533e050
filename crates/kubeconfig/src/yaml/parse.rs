//! Turns the parser's events into data and positions.

use std::collections::HashMap;
use std::path::Path;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, StructureStyle};
use serde_json::{Map, Value};

use super::{Child, Collection, Node, Shape, next_token};
use crate::{Error, MAX_FILE_BYTES};

/// A kubeconfig nests about seven deep.
const MAX_DEPTH: usize = 64;
/// Roughly the memory that the data may take with its aliases expanded.
const MAX_WEIGHT: usize = 8 * MAX_FILE_BYTES;
const NODE_WEIGHT: usize = 128;
/// Fields that hold names, which stay text even when they look like `no` or `1e3`.
const NAME_KEYS: [&str; 5] = ["name", "cluster", "user", "namespace", "current-context"];

/// Reads the first document, which is all that kubectl reads.
pub(crate) fn parse(text: &str, path: &Path) -> Result<(Node, Value), Error> {
    let options = granit_parser::options! { emit_comments: false };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { text, path, parser, anchors: HashMap::new(), weight: 0, line: 1 };
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(..), _) => {}
            (Event::StreamEnd, _) => return Ok((absent(0), Value::Null)),
            event => {
                let root = reader.node(event, Place { lead: 0, depth: 0, is_name: false })?;
                // Stray text after the root is reported in place of the document's end.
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
    /// Each anchor's value and weight.
    anchors: HashMap<usize, (Value, usize)>,
    weight: usize,
    line: usize,
}

#[derive(Clone, Copy)]
struct Place {
    lead: usize,
    depth: usize,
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

    fn node(&mut self, event: (Event<'a>, Span), place: Place) -> Result<(Node, Value), Error> {
        let (event, span) = event;
        if place.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let weight_before = self.weight;
        self.spend(NODE_WEIGHT)?;
        let anchor = event.anchor_id();
        let (start, end) = (offset(span.start), offset(span.end));
        let (node, value) = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if text.is_empty() || text == "~" && &self.text[start..end] != "~" =>
            {
                (absent(place.lead), Value::Null)
            }
            Event::Scalar(text, style, _, tag) => {
                self.spend(text.len())?;
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = match (!is_text).then(|| plain_value(&text)) {
                    Some(value) if value.is_null() || !place.is_name => value,
                    _ => Value::from(&*text),
                };
                // A block scalar's span runs on over the blank lines after it.
                let end = self.text[..end].trim_end_matches([' ', '\t', '\r', '\n']).len();
                let shape = Shape::Scalar { text: text.into_owned(), anchored: anchor.is_some() };
                (Node { start: start.min(end), end, shape }, value)
            }
            Event::Alias(id) => {
                let Some((value, weight)) = self.anchors.get(&id).cloned() else {
                    return Err(self.error("an alias refers to itself"));
                };
                if place.depth + depth(&value) > MAX_DEPTH {
                    return Err(self.too_deep());
                }
                self.spend(weight)?;
                (Node { start, end, shape: Shape::Other }, value)
            }
            Event::SequenceStart(style, ..) => self.sequence(start, style, place)?,
            Event::MappingStart(style, ..) => self.mapping(start, style, place)?,
            _ => return Err(self.error("expected a value")),
        };
        if let Some(id) = anchor {
            let weight = self.weight - weight_before;
            self.spend(weight)?;
            self.anchors.insert(id, (value.clone(), weight));
        }
        Ok((node, value))
    }

    fn sequence(
        &mut self,
        start: usize,
        style: StructureStyle,
        place: Place,
    ) -> Result<(Node, Value), Error> {
        let flow = style == StructureStyle::Flow;
        let (mut children, mut items) = (Vec::new(), Vec::new());
        let mut cursor = if flow { self.past(start, '[') } else { place.lead };
        loop {
            let event = self.next()?;
            if matches!(event.0, Event::SequenceEnd) {
                let end = if flow { self.past(self.past(cursor, ','), ']') } else { cursor };
                let shape = Shape::Sequence(Collection { flow, children });
                return Ok((Node { start, end, shape }, Value::Array(items)));
            }
            let (start, lead) = if flow {
                let start = next_token(self.text, self.past(cursor, ','));
                (start, start)
            } else {
                let dash = self.skip_properties(cursor);
                (dash, self.past(dash, '-'))
            };
            let place = Place { lead, depth: place.depth + 1, is_name: false };
            let (node, value) = self.node(event, place)?;
            cursor = node.end;
            children.push(Child { start, lead, key: None, merges: false, node });
            items.push(value);
        }
    }

    fn mapping(
        &mut self,
        start: usize,
        style: StructureStyle,
        place: Place,
    ) -> Result<(Node, Value), Error> {
        let flow = style == StructureStyle::Flow;
        let (mut children, mut fields) = (Vec::new(), Map::new());
        let mut cursor = if flow { self.past(start, '{') } else { start };
        // A lone pair in a list, `[a: b]`, has no braces of its own.
        let braced = cursor > start;
        loop {
            let event = self.next()?;
            if matches!(event.0, Event::MappingEnd) {
                let end = if braced { self.past(self.past(cursor, ','), '}') } else { cursor };
                let shape = Shape::Mapping(Collection { flow, children });
                return Ok((Node { start, end, shape }, Value::Object(fields)));
            }
            let depth = place.depth + 1;
            let (key_node, key) = self.node(event, Place { lead: cursor, depth, is_name: true })?;
            let key = match key {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(self.error("a key must be text")),
                other => other.to_string(),
            };
            let lead = self.past(key_node.end, ':');
            let merges = &self.text[key_node.start..key_node.end] == "<<";
            let is_name = NAME_KEYS.contains(&key.as_str());
            let event = self.next()?;
            let (node, value) = self.node(event, Place { lead, depth, is_name })?;
            match value {
                // As in kubectl, merged fields override those written above them.
                Value::Object(shared) if merges => fields.extend(shared),
                Value::Array(list) if merges => {
                    let mappings = list.iter().rev().filter_map(Value::as_object);
                    fields.extend(mappings.flat_map(Map::clone));
                }
                value => drop(fields.insert(key.clone(), value)),
            }
            cursor = node.end;
            children.push(Child { start: key_node.start, lead, key: Some(key), merges, node });
        }
    }

    /// Just past `punctuation` if that comes next, or else `at`.
    fn past(&self, at: usize, punctuation: char) -> usize {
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

    fn spend(&mut self, weight: usize) -> Result<(), Error> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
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

fn absent(at: usize) -> Node {
    Node { start: at, end: at, shape: Shape::Other }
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
