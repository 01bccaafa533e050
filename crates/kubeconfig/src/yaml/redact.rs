//! Hides secrets in a file's text, line for line, so that it can be shown.

use super::{Node, Shape};

const HIDDEN: &str = "REDACTED";
/// A field, flag or label whose name holds one of these is taken to carry a secret.
const SECRET_WORDS: [&str; 6] = ["token", "password", "secret", "key-data", "api-key", "apikey"];
/// Longer than any word, and as short as a line of a key or the secret part of a token.
const SECRET_RUN: usize = 32;

pub(crate) fn redact(text: &str, root: &Node) -> String {
    let mut redactor = Redactor { text, output: String::with_capacity(text.len()), copied: 0 };
    redactor.node(root, false);
    redactor.between_scalars(text.len());
    redactor.output
}

struct Redactor<'a> {
    text: &'a str,
    output: String,
    copied: usize,
}

impl Redactor<'_> {
    fn node(&mut self, node: &Node, is_secret: bool) {
        match &node.shape {
            // An anchored value may be a secret wherever its alias stands.
            Shape::Scalar { text, anchored } => {
                self.scalar(node, is_secret || *anchored || carries_secret(text));
            }
            Shape::Mapping(fields) => {
                for child in &fields.children {
                    let key = child.key.as_deref().unwrap_or_default();
                    // `value` is that of an exec plugin's variable.
                    self.node(&child.node, is_secret || key == "value" || names_secret(key));
                }
            }
            Shape::Sequence(list) => {
                let mut follows_flag = false;
                for child in &list.children {
                    self.node(&child.node, is_secret || follows_flag);
                    follows_flag = matches!(&child.node.shape, Shape::Scalar { text, .. }
                        if text.starts_with('-') && !text.contains('=') && names_secret(text));
                }
            }
            Shape::Other => {}
        }
    }

    fn scalar(&mut self, node: &Node, hide: bool) {
        self.between_scalars(node.start.max(self.copied));
        let end = node.end.max(self.copied);
        let source = &self.text[self.copied..end];
        self.copied = end;
        if !hide {
            return self.output.push_str(source);
        }
        for line in source.split_inclusive(['\r', '\n']) {
            self.push_hiding(line, line.len() - line.trim_start().len());
        }
    }

    /// Copies keys, punctuation and comments. People comment out their old tokens.
    fn between_scalars(&mut self, end: usize) {
        for line in self.text[self.copied..end].split_inclusive(['\r', '\n']) {
            let secret =
                line.find('#').and_then(|hash| Some(hash + secret_in_comment(&line[hash..])?));
            self.push_hiding(line, secret.unwrap_or(line.len()));
        }
        self.copied = end;
    }

    fn push_hiding(&mut self, line: &str, from: usize) {
        let (shown, rest) = line.split_at(from);
        let hidden = rest.trim_end_matches(['\r', '\n']);
        self.output.extend([
            shown,
            if hidden.is_empty() { "" } else { HIDDEN },
            &rest[hidden.len()..],
        ]);
    }
}

fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("file")
}

/// Whether this is like `--client-secret=x` or `http://user:password@proxy`.
fn carries_secret(text: &str) -> bool {
    let is_assignment = text.contains('=')
        && text.rsplit('=').skip(1).any(|before| {
            // Base64 ends in `=` too, but has no short name before it.
            before.rsplit(' ').next().is_some_and(|name| name.len() < 100 && names_secret(name))
        });
    is_assignment || text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}

/// Where the part of a comment that may be secret begins.
fn secret_in_comment(comment: &str) -> Option<usize> {
    let mut offset = 0;
    let mut follows_label = false;
    for word in comment.split_inclusive(' ') {
        let mut runs = word.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '+');
        if follows_label || carries_secret(word) || runs.any(|run| run.len() >= SECRET_RUN) {
            return Some(offset);
        }
        follows_label = word.trim_end().ends_with(':') && names_secret(word) || word == "value: ";
        offset += word.len();
    }
    None
}
