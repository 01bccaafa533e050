//! Turns YAML text into data.

use std::collections::HashMap;
use std::path::Path;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput};
use serde_json::{Map, Value};

use crate::{Error, MAX_FILE_BYTES, encoding};

/// Limits recursion. A real kubeconfig nests about seven levels deep.
const MAX_DEPTH: usize = 64;
/// Limits the estimated memory of the data with its aliases expanded, against an alias bomb.
const MAX_EXPANDED_BYTES: usize = 8 * MAX_FILE_BYTES;
/// The estimated memory of one node, without its text.
const NODE_BYTES: usize = 128;
/// Fields that hold names, which stay text even when they look like `no` or `1e3`.
const NAME_KEYS: [&str; 5] = ["name", "cluster", "user", "namespace", "current-context"];

/// Reads the first document, which is all that kubectl reads.
pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Value, Error> {
    let mut text = encoding::decode(bytes, path)?;
    if !text.ends_with(['\n', '\r']) {
        text.push('\n');
    }
    let mut reader = Reader {
        text: &text,
        path,
        parser: new_parser(&text),
        anchors: HashMap::new(),
        expanded_bytes: 0,
        line: 1,
    };
    loop {
        match reader.next()? {
            (Event::StreamStart | Event::DocumentStart(..), _) => {}
            (Event::StreamEnd, _) => return Ok(Value::Null),
            event => {
                let root = reader.value(event, 0, false)?;
                // Reading one more event reports any stray text after the root as an error.
                reader.next()?;
                return Ok(root);
            }
        }
    }
}

pub(crate) fn new_parser(text: &str) -> Parser<'_, StrInput<'_>> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false })
}

/// The start and end of a span. A parser that reads from a string always knows the byte offsets.
pub(crate) fn offsets(span: Span) -> (usize, usize) {
    (span.start.byte_offset().unwrap_or_default(), span.end.byte_offset().unwrap_or_default())
}

/// Whether an unquoted scalar stands for a value that is left out, which the parser reports as `~`.
pub(crate) fn is_omitted(scalar: &str, span: Span, text: &str) -> bool {
    let (start, end) = offsets(span);
    scalar.is_empty() || scalar == "~" && &text[start..end] != "~"
}

/// The value of unquoted text under YAML 1.1, which kubectl follows.
pub(crate) fn plain_value(text: &str) -> Value {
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

    /// Reads the value that `event` starts. `is_name` is set for a key, and for the value of one of
    /// [`NAME_KEYS`].
    fn value(
        &mut self,
        (event, span): (Event<'a>, Span),
        depth: usize,
        is_name: bool,
    ) -> Result<Value, Error> {
        self.check_depth(depth)?;
        let bytes_before = self.expanded_bytes;
        self.count_bytes(NODE_BYTES)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if is_omitted(&text, span, self.text) => {
                Value::Null
            }
            Event::Scalar(text, style, _, tag) => {
                self.count_bytes(text.len())?;
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match (!is_text).then(|| plain_value(&text)) {
                    Some(value) if value.is_null() || !is_name => value,
                    _ => Value::from(&*text),
                }
            }
            Event::Alias(id) => {
                let Some((value, bytes)) = self.anchors.get(&id).cloned() else {
                    return Err(self.error("an alias refers to itself"));
                };
                self.check_depth(depth + depth_of(&value))?;
                self.count_bytes(bytes)?;
                value
            }
            Event::SequenceStart(..) => self.sequence(depth + 1)?,
            Event::MappingStart(..) => self.mapping(depth + 1)?,
            _ => return Err(self.error("expected a value")),
        };
        if let Some(id) = anchor {
            let bytes = self.expanded_bytes - bytes_before;
            self.count_bytes(bytes)?;
            self.anchors.insert(id, (value.clone(), bytes));
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::Array(items)),
                event => items.push(self.value(event, depth, false)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Error> {
        let mut fields = Map::new();
        loop {
            let event = self.next()?;
            let is_merge = match &event.0 {
                Event::MappingEnd => return Ok(Value::Object(fields)),
                Event::Scalar(text, ScalarStyle::Plain, ..) => text == "<<",
                _ => false,
            };
            let key = match self.value(event, depth, true)? {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(self.error("a key must be text")),
                other => other.to_string(),
            };
            let event = self.next()?;
            match self.value(event, depth, NAME_KEYS.contains(&key.as_str()))? {
                // As in kubectl, merged fields override those written above them.
                Value::Object(shared) if is_merge => fields.extend(shared),
                Value::Array(list) if is_merge => {
                    let mappings = list.iter().rev().filter_map(Value::as_object);
                    fields.extend(mappings.flat_map(Map::clone));
                }
                value => drop(fields.insert(key, value)),
            }
        }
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

    fn check_depth(&self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(self.error(&format!("values are nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    fn error(&self, cause: &str) -> Error {
        Error::Syntax { path: self.path.to_owned(), line: self.line, cause: cause.to_owned() }
    }
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}
