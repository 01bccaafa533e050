//! A file's data together with its text, so that a change can be saved in the file's own form.

use std::path::Path;
use std::sync::OnceLock;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::syntax::{self, Node};
use crate::document::Document;
use crate::{Error, encoding};

pub(super) struct ParsedFile {
    pub document: Document,
    /// Ends in a line break unless empty, so that editing the last line needs no special case.
    pub text: String,
    root: OnceLock<Node>,
    /// The line break that `text` ends in, if the file lacks it.
    added_newline: &'static str,
    /// The encoding that the file's byte-order mark names, if it has one.
    marked_encoding: Option<&'static Encoding>,
}

impl ParsedFile {
    pub(super) fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let document = Document::parse(bytes, path)?;
        let mut text = encoding::decode(bytes, path)?;
        let lacks_final_newline = !text.is_empty() && !text.ends_with(['\n', '\r']);
        let added_newline = if lacks_final_newline { syntax::line_ending(&text) } else { "" };
        text.push_str(added_newline);
        let marked_encoding = Encoding::for_bom(bytes).map(|(charset, _)| charset);
        Ok(Self { document, text, root: OnceLock::new(), added_newline, marked_encoding })
    }

    /// The syntax tree. Building it parses the text a second time, which only a change needs.
    pub(super) fn root(&self) -> &Node {
        self.root.get_or_init(|| syntax::locate(&self.text))
    }

    /// The bytes of an edited text, with this file's encoding and ending.
    pub(super) fn encode(&self, text: &str) -> Vec<u8> {
        let text = text.strip_suffix(self.added_newline).unwrap_or(text);
        let Some(charset) = self.marked_encoding else { return text.into() };
        let text = format!("\u{feff}{text}");
        if charset == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if charset == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}
