//! Finds the position of every node in YAML text.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use super::node::{Child, Collection, Node, NodeKind};
use super::text::next_token;
use crate::yaml::{is_omitted, new_parser, offsets, plain_value};

/// The syntax tree of the first document. `yaml::parse` must have accepted the text, which limits
/// its depth.
pub(crate) fn locate(text: &str) -> Node {
    let mut locator = Locator { text, parser: new_parser(text), anchors: HashMap::new() };
    while let Some(event) = locator.next() {
        if !matches!(event.0, Event::StreamStart | Event::DocumentStart(..)) {
            return locator.node(event, 0);
        }
    }
    empty_node(0)
}

struct Locator<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The text of each anchored scalar, which an alias may use as a key.
    anchors: HashMap<usize, String>,
}

impl<'a> Locator<'a> {
    /// `None` at the end of a collection or of the text.
    fn next(&mut self) -> Option<(Event<'a>, Span)> {
        match self.parser.next_event()?.ok()? {
            (Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd, _) => None,
            event => Some(event),
        }
    }

    /// `value_start` is just past the colon or dash before the node.
    fn node(&mut self, (event, span): (Event<'a>, Span), value_start: usize) -> Node {
        let anchor = event.anchor_id();
        let (start, end) = offsets(span);
        match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if is_omitted(&text, span, self.text) => {
                empty_node(value_start)
            }
            Event::Scalar(text, ..) => {
                self.anchors.extend(anchor.map(|id| (id, text.to_string())));
                // A block scalar's span runs on over the blank lines after it.
                let end = self.text[..end].trim_end_matches([' ', '\t', '\r', '\n']).len();
                let kind = NodeKind::Scalar { text: text.into_owned(), anchored: anchor.is_some() };
                Node { start: start.min(end), end, kind }
            }
            Event::SequenceStart(style, ..) => self.sequence(start, style, value_start),
            Event::MappingStart(style, ..) => self.mapping(start, style),
            _ => Node { start, end, kind: NodeKind::Other },
        }
    }

    fn sequence(&mut self, start: usize, style: StructureStyle, value_start: usize) -> Node {
        let flow = style == StructureStyle::Flow;
        let mut children = Vec::new();
        let mut cursor = if flow { self.skip_punctuation(start, '[') } else { value_start };
        while let Some(event) = self.next() {
            let (start, value_start) = if flow {
                let start = next_token(self.text, self.skip_punctuation(cursor, ','));
                (start, start)
            } else {
                let dash = self.skip_properties(cursor);
                (dash, self.skip_punctuation(dash, '-'))
            };
            let node = self.node(event, value_start);
            cursor = node.end;
            children.push(Child { start, value_start, key: None, is_merge: false, node });
        }
        if flow {
            cursor = self.skip_punctuation(self.skip_punctuation(cursor, ','), ']');
        }
        Node { start, end: cursor, kind: NodeKind::Sequence(Collection { flow, children }) }
    }

    fn mapping(&mut self, start: usize, style: StructureStyle) -> Node {
        let flow = style == StructureStyle::Flow;
        let mut children = Vec::new();
        let mut cursor = if flow { self.skip_punctuation(start, '{') } else { start };
        // A lone pair in a list, `[a: b]`, has no braces of its own.
        let braced = cursor > start;
        while let Some(event) = self.next() {
            let key = Some(self.key_name(&event.0));
            let key_node = self.node(event, cursor);
            let value_start = self.skip_punctuation(key_node.end, ':');
            let is_merge = &self.text[key_node.start..key_node.end] == "<<";
            let Some(event) = self.next() else { break };
            let node = self.node(event, value_start);
            cursor = node.end;
            children.push(Child { start: key_node.start, value_start, key, is_merge, node });
        }
        if braced {
            cursor = self.skip_punctuation(self.skip_punctuation(cursor, ','), '}');
        }
        Node { start, end: cursor, kind: NodeKind::Mapping(Collection { flow, children }) }
    }

    /// The name that a key has in the parsed data.
    fn key_name(&self, key: &Event<'_>) -> String {
        let name = match key {
            Event::Scalar(text, ScalarStyle::Plain, ..) if plain_value(text).is_null() => None,
            Event::Scalar(text, ..) => Some(text.to_string()),
            Event::Alias(id) => self.anchors.get(id).cloned(),
            _ => None,
        };
        name.unwrap_or_else(|| "null".into())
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
}

fn empty_node(at: usize) -> Node {
    Node { start: at, end: at, kind: NodeKind::Other }
}
