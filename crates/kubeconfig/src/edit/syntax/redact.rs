//! Hides secrets in a file's text, keeping its line count, so that it can be shown in a diff.

use super::node::{Node, NodeKind};

const REDACTED: &str = "REDACTED";
/// A field, flag or label whose name holds one of these is taken to carry a secret.
const SECRET_WORDS: [&str; 6] = ["token", "password", "secret", "key-data", "api-key", "apikey"];
/// A run of this many letters and digits in a comment is taken for part of a key or token.
const MIN_SECRET_LENGTH: usize = 32;

pub(crate) fn redact(text: &str, root: &Node) -> String {
    let mut redactor = Redactor { text, output: String::with_capacity(text.len()), copied: 0 };
    redactor.node(root, false);
    redactor.between_scalars(text.len());
    redactor.output
}

struct Redactor<'a> {
    text: &'a str,
    output: String,
    /// The offset in `text` up to which `output` is complete.
    copied: usize,
}

impl Redactor<'_> {
    fn node(&mut self, node: &Node, is_secret: bool) {
        match &node.kind {
            // An anchored value may be a secret where an alias repeats it.
            NodeKind::Scalar { text, anchored } => {
                self.scalar(node, is_secret || *anchored || contains_secret(text));
            }
            NodeKind::Mapping(fields) => {
                for child in &fields.children {
                    let key = child.key.as_deref().unwrap_or_default();
                    // `value` holds an exec plugin's environment variable, which may be a secret.
                    self.node(&child.node, is_secret || key == "value" || is_secret_name(key));
                }
            }
            NodeKind::Sequence(list) => {
                let mut follows_flag = false;
                for child in &list.children {
                    self.node(&child.node, is_secret || follows_flag);
                    follows_flag = matches!(&child.node.kind, NodeKind::Scalar { text, .. }
                        if text.starts_with('-') && !text.contains('=') && is_secret_name(text));
                }
            }
            NodeKind::Other => {}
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
            self.push_redacted(line, line.len() - line.trim_start().len());
        }
    }

    /// Copies keys, punctuation and comments. Comments are redacted too: they may hold old tokens.
    fn between_scalars(&mut self, end: usize) {
        for line in self.text[self.copied..end].split_inclusive(['\r', '\n']) {
            let secret =
                line.find('#').and_then(|hash| Some(hash + secret_in_comment(&line[hash..])?));
            self.push_redacted(line, secret.unwrap_or(line.len()));
        }
        self.copied = end;
    }

    fn push_redacted(&mut self, line: &str, from: usize) {
        let (shown, rest) = line.split_at(from);
        let hidden = rest.trim_end_matches(['\r', '\n']);
        self.output.extend([
            shown,
            if hidden.is_empty() { "" } else { REDACTED },
            &rest[hidden.len()..],
        ]);
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with("file")
}

/// Whether `text` is like `--client-secret=x` or `http://user:password@proxy`.
fn contains_secret(text: &str) -> bool {
    let is_assignment = text.contains('=')
        && text.rsplit('=').skip(1).any(|before| {
            // Base64 ends in `=` too, but has no short name before it.
            before.rsplit(' ').next().is_some_and(|name| name.len() < 100 && is_secret_name(name))
        });
    is_assignment || text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}

/// Where the part of a comment that may be secret begins.
fn secret_in_comment(comment: &str) -> Option<usize> {
    let mut offset = 0;
    let mut follows_label = false;
    for word in comment.split_inclusive(' ') {
        let mut runs =
            word.split(|character: char| !character.is_ascii_alphanumeric() && character != '+');
        if follows_label || contains_secret(word) || runs.any(|run| run.len() >= MIN_SECRET_LENGTH)
        {
            return Some(offset);
        }
        follows_label = word.trim_end().ends_with(':') && is_secret_name(word) || word == "value: ";
        offset += word.len();
    }
    None
}
